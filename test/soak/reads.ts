import pMap from 'p-map';
import { KINDS, pathOf, type Body, type Kind } from './objects.ts';
import { CLUSTER } from './protocol.ts';
import { checkRead } from './read-checkers.ts';
import { Sampler } from './sampler.ts';
import type { Shelved, Standing } from './shelf.ts';
import type { World } from './world.ts';

interface Sample extends Shelved {
  path: string;
  selector: string;
  /** As text, which takes far less memory. */
  truth: string;
}

export const SELECTORS = ['', '', 'labelSelector=!mark&', 'fieldSelector=metadata.name!=web&'];
/** How many of the latest versions a new sample is drawn from. */
const RECENT = 30;

/** Undefined if the server is down. */
export async function latestVersion({ cluster }: World): Promise<number | undefined> {
  const reply = await cluster.request('GET', `${pathOf('Secret')}?limit=1`).catch(() => undefined);
  return reply?.status === 200 ? Number(reply.body.metadata.resourceVersion) : undefined;
}

/** The server's own LIST. Undefined if it is down, or no longer has the version as it was. */
export async function exactList({ cluster, widgets }: World, kind: Kind, version: number, query = ''): Promise<Body> {
  const exact = `${pathOf(kind)}?${query}resourceVersionMatch=Exact&resourceVersion=${version}`;
  const reply = await widgets.ask(kind, version, () => cluster.request('GET', exact));
  return reply?.status === 200 ? reply.body : undefined;
}

/** Takes the server's own exact LISTs while it still has them, and asks Tidemark for the same, then and later. */
export class Reads extends Sampler<Sample> {
  /** Whether the faults in force can leave a gap. */
  mayLose = false;
  /** By kind, the version of the last write that `catchUp` saw recorded. */
  readonly recorded = new Map<Kind, number>();
  /** The reads that were refused in the last `catchUp`. */
  refused: string[] = [];
  #marks = 0;

  async step(): Promise<void> {
    if (!this.world.product.isUp) return;
    if (this.random.chance(0.4)) return this.shelf.readAny();
    const [kind, version] = [this.random.pick(KINDS), await this.recentVersion()];
    const sample = version === undefined ? undefined : await this.sample(kind, version);
    if (sample !== undefined) await this.shelf.read(sample);
  }

  /** Never one from before the last `catchUp`, where earlier faults may have left a gap. */
  async recentVersion(): Promise<number | undefined> {
    const [back, latest] = [this.random.below(RECENT), await latestVersion(this.world)];
    return latest === undefined ? undefined : Math.max(...this.recorded.values(), latest - back);
  }

  async sample(kind: Kind, version: number): Promise<Sample | undefined> {
    const selector = this.random.pick(SELECTORS);
    const truth = await exactList(this.world, kind, version, selector);
    if (truth === undefined) return undefined;
    const shelved = { takenAt: this.world.clock.now(), mayBeLost: this.mayLose };
    return this.shelf.add({ path: pathOf(kind), selector, truth: JSON.stringify(truth), ...shelved });
  }

  /** Writes to the kind's marker, and gives the version. */
  async mark(kind: Kind): Promise<number> {
    const patch = { metadata: { labels: { mark: `${++this.#marks}` } } };
    const { metadata } = await this.world.cluster.ok('PATCH', pathOf(kind, undefined, 'marker'), patch);
    return Number(metadata.resourceVersion);
  }

  /** Writes to each resource, and says whether history shows those writes, and so has passed all before them. */
  async catchUp(): Promise<boolean> {
    const marks = await pMap(KINDS, async (kind) => {
      const version = await this.mark(kind);
      const { status, body } = await this.world.product.request(
        'GET',
        `/clusters/${CLUSTER}/at/${version}${pathOf(kind)}`,
      );
      return { kind, version, status, message: body?.message };
    });
    this.refused = marks
      .filter(({ status }) => status !== 200)
      .map(({ kind, version, status, message }) => `${pathOf(kind)} at ${version} is a ${status}: ${message}`);
    if (this.refused.length > 0) return false;
    for (const { kind, version } of marks) this.recorded.set(kind, version);
    return true;
  }

  protected override async read(sample: Sample, standing: Standing): Promise<void> {
    const { product, tally } = this.world;
    const { path, selector } = sample;
    const truth = JSON.parse(sample.truth);
    const version = truth.metadata.resourceVersion;
    const isPinned = this.random.chance(0.5);
    const limit = this.random.pick([0, 0, 2]);
    const list = `/clusters/${CLUSTER}${isPinned ? `/at/${version}` : ''}${path}?${selector}limit=${limit}`;
    let reply = await product.request(
      'GET',
      isPinned ? list : `${list}&resourceVersionMatch=Exact&resourceVersion=${version}`,
    );
    const items: Body[] = [];
    while (reply.status === 200) {
      items.push(...reply.body.items);
      if (!reply.body.metadata.continue) break;
      reply = await product.request('GET', `${list}&continue=${reply.body.metadata.continue}`);
    }
    if (reply.status === 200) sample.mayBeLost = false;
    tally.judge('P1', checkRead({ truth, status: reply.status, body: { ...reply.body, items }, ...standing }));
  }
}

import { eventsOf, versionOf, type WatchEvent } from './events.ts';
import { KINDS, pathOf, type Kind } from './objects.ts';
import { CLUSTER } from './protocol.ts';
import { checkWatch } from './read-checkers.ts';
import { SELECTORS } from './reads.ts';
import { Follower } from './sampler.ts';
import type { Shelved, Standing } from './shelf.ts';

interface Sample extends Shelved {
  /** With the selector and the version to start from. */
  path: string;
  /** The server's events, as text. */
  truth: string;
}

const SECONDS = 2;
/** Such a watch is left as soon as it has given all that is expected. */
const SECONDS_AT_REST = 60;

/** Watches the server and Tidemark side by side, and later asks Tidemark for the same events again. */
export class Watches extends Follower<Sample> {
  async step(): Promise<void> {
    if (!this.world.product.isUp) return;
    if (this.random.chance(0.4)) return this.shelf.readAny();
    const [kind, version] = [this.random.pick(KINDS), await this.reads.recentVersion()];
    if (version !== undefined) await this.sample(kind, version);
  }

  async sample(kind: Kind, version: number, selector: string = this.random.pick(SELECTORS)): Promise<void> {
    const { cluster, product, widgets, clock } = this.world;
    const path = `${pathOf(kind)}?${selector}resourceVersion=${version}`;
    const [said, events] = await Promise.all([
      widgets.ask(kind, version, () => eventsOf(cluster.client, path, SECONDS)),
      product.watch(`/clusters/${CLUSTER}${path}`, SECONDS),
    ]);
    const truth = said?.filter(({ type }) => type !== 'ERROR') ?? [];
    if (truth.length === 0) return;
    const mayBeLost = this.reads.mayLose;
    const sample = this.shelf.add({ path, truth: JSON.stringify(truth), takenAt: clock.now(), mayBeLost });
    this.#judge(sample, truth, events, { mayBeLost, atRest: false });
  }

  protected override async read(sample: Sample, standing: Standing): Promise<void> {
    const truth: WatchEvent[] = JSON.parse(sample.truth);
    const seconds = standing.atRest ? SECONDS_AT_REST : SECONDS;
    const upTo = Math.max(...truth.map(versionOf));
    const events = await this.world.product.watch(`/clusters/${CLUSTER}${sample.path}`, seconds, upTo);
    this.#judge(sample, truth, events, standing);
  }

  #judge(sample: Sample, truth: WatchEvent[], events: WatchEvent[], standing: Standing): void {
    const verdict = checkWatch({ path: sample.path, truth, events, ...standing });
    if ('fine' in verdict && verdict.fine === 'right') sample.mayBeLost = false;
    this.world.tally.judge('P1 by watch', verdict);
  }
}

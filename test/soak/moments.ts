import { rfc3339 } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';
import { KINDS, pathOf, type Kind } from './objects.ts';
import { CLUSTER } from './protocol.ts';
import { checkMoment } from './read-checkers.ts';
import { exactList, latestVersion } from './reads.ts';
import { Follower } from './sampler.ts';
import type { Shelved, Standing } from './shelf.ts';

interface Moment extends Shelved {
  kind: Kind;
  epoch: number;
  atLeast: number;
  atMost: number;
  /** The server's LISTs as text, by each version that Tidemark has given for this time. */
  truths: Map<number, string | undefined>;
}

/** Notes what is sure about a time, and reads history by that time, then and later. */
export class Moments extends Follower<Moment> {
  async step(): Promise<void> {
    if (this.random.chance(0.4)) return this.shelf.readAny();
    const moment = await this.sample(this.random.pick(KINDS));
    if (moment !== undefined) await this.shelf.read(moment);
  }

  /** Just after `catchUp`, the two bounds leave only one right answer. */
  async sample(kind: Kind): Promise<Moment | undefined> {
    const { clock, epoch } = this.world;
    const [atLeast, takenAt] = [this.reads.recorded.get(kind) ?? 0, clock.now()];
    // A change that is seen in this same millisecond belongs to this time.
    await sleep(2);
    const atMost = await latestVersion(this.world);
    if (atMost === undefined) return undefined;
    const mayBeLost = this.reads.mayLose || clock.isWrong;
    return this.shelf.add({ kind, epoch, takenAt, atLeast, atMost, mayBeLost, truths: new Map() });
  }

  protected override async read(moment: Moment, standing: Standing): Promise<void> {
    const { product, clock, tally, epoch } = this.world;
    const { kind, truths } = moment;
    const { steps } = clock;
    const path = `/at/${rfc3339(moment.takenAt)}${pathOf(kind)}`;
    const reply = await product.request('GET', `/clusters/${CLUSTER}${path}`);
    // Until a heartbeat has followed a step of the clock, the product cannot know of it.
    if (clock.isWrong || clock.steps !== steps) return;
    const version = Number(reply.body?.metadata?.resourceVersion);
    if (reply.status === 200) {
      moment.mayBeLost = false;
      if (moment.epoch === epoch && !truths.has(version))
        truths.set(version, JSON.stringify(await exactList(this.world, kind, version)));
    }
    const truth = JSON.parse(truths.get(version) ?? 'null') ?? undefined;
    tally.judge('P1 by time', checkMoment({ ...moment, ...reply, ...standing, path, truth }));
  }
}

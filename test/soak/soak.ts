import { SECOND } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';
import { discover } from '../../lib/kube/discovery.ts';
import { seeded, type Random } from '../support/random.ts';
import { Bundles } from './bundles.ts';
import { checkBlind, checkOutcome, checkSize, checkStatus } from './checkers.ts';
import { drawFault, FAULTS, type FaultKind } from './faults.ts';
import { Hands } from './hands.ts';
import { leap } from './jumps.ts';
import { Moments } from './moments.ts';
import { KINDS, REDACTION_RULE } from './objects.ts';
import { CLUSTER } from './protocol.ts';
import { Purges } from './purges.ts';
import { Reads } from './reads.ts';
import { checkNothingLeft } from './relay/checkers.ts';
import { RELAY_FAULTS } from './relay/faults.ts';
import { isSettled, observeBlind, observeRest, probeQuiet, type Blindfold, type Rest } from './rest.ts';
import { probeDiff, probeRace } from './revisions.ts';
import { Watches } from './watches.ts';
import { RECOVERY, within } from './within.ts';
import type { World } from './world.ts';

const MEAN_PAUSE_MS = 220;
const FAULTS_PER_APPLY = 5;
const DIFFS_PER_ROUND = 4;
const READERS = 3;

/** The workload, and the parts that a round is made of. */
export class Soak {
  readonly world: World;
  readonly bundles: Bundles;
  readonly hands: Hands;
  readonly reads: Reads;
  readonly moments: Moments;
  readonly watches: Watches;
  readonly #random: Random;
  readonly purges: Purges;

  /** The seed fixes each actor's choices. How they interleave is up to the machine. */
  constructor(world: World, seed: number) {
    this.world = world;
    this.purges = new Purges(world);
    this.#random = seeded(seed);
    this.bundles = new Bundles(world, seeded(seed + 0.1));
    this.hands = new Hands(world, this.bundles, seeded(seed + 0.2));
    this.reads = new Reads(world, seeded(seed + 0.3));
    this.moments = new Moments(world, this.reads, seeded(seed + 0.4));
    this.watches = new Watches(world, this.reads, seeded(seed + 0.5));
  }

  drawFault(mayLose: boolean): FaultKind {
    return drawFault(this.world.relay ? [...FAULTS, ...RELAY_FAULTS] : FAULTS, this.#random, mayLose);
  }

  async begin(): Promise<void> {
    await this.catchUp();
    const redact = { add: [REDACTION_RULE] };
    const { status } = await this.world.product.request('PUT', `/v1/clusters/${CLUSTER}`, { redact });
    if (status !== 200) throw new Error(`cannot set the redaction rule: ${status}`);
    await this.bundles.applyAll();
    await this.rest();
  }

  async blind(how: Blindfold): Promise<string[]> {
    const states = await observeBlind(this.world, this.hands, how);
    this.world.tally.count('faults', how);
    this.world.tally.judge('P7', checkBlind(how, states));
    return states;
  }

  /** Runs the workload for as long as `next` gives faults, and until they are over. */
  async storm(next: () => FaultKind | undefined, mayLose: boolean): Promise<void> {
    const { world, bundles, hands, reads, moments, watches } = this;
    const over = new AbortController();
    const errors: unknown[] = [];
    const guarded = (task: Promise<unknown>): Promise<unknown> => task.catch((error: unknown) => errors.push(error));
    async function repeat(everyMs: number, step: () => Promise<void>): Promise<void> {
      // On a slow machine the work gives way, or history would not catch up in the time that it is allowed.
      for (; !over.signal.aborted; await sleep(everyMs, over.signal)) if (!world.product.isBehind) await step();
    }
    reads.mayLose = mayLose;
    let allowance = FAULTS_PER_APPLY;
    const actors = [
      repeat(100, () => bundles.step().then(() => void (allowance = FAULTS_PER_APPLY))),
      repeat(80, () => hands.step()),
      repeat(500, () => world.checkWrites()),
      repeat(10 * SECOND, () => this.purges.step()),
      repeat(300, () => moments.step()),
      repeat(100, () => watches.step()),
      // Stamps are written in a sync, and the product is seldom up for a whole period.
      repeat(4 * SECOND, () => world.product.order({ sync: true }).then(() => undefined)),
      ...Array.from({ length: READERS }, () => repeat(200, () => reads.step())),
    ].map(guarded);

    const held = new Set<FaultKind['holds']>();
    const strikes: Promise<unknown>[] = [];
    const strike = async (kind: FaultKind, random: Random): Promise<void> => {
      if (kind.holds !== undefined && held.has(kind.holds)) return;
      held.add(kind.holds);
      if (await kind.strike(world, random)) world.tally.count('faults', kind.name);
      held.delete(kind.holds);
    };
    for (let kind; errors.length === 0 && (kind = next()); await sleep(this.#random.below(2 * MEAN_PAUSE_MS))) {
      const striking = guarded(strike(kind, seeded(this.#random.below(2 ** 32))));
      strikes.push(striking);
      // On a slow machine, or while something restarts, faults would pile up and leave no work to strike.
      allowance--;
      if (kind.holds === 'server') await striking;
      await within(RECOVERY, async () => errors.length > 0 || (world.product.isUp && allowance > 0));
    }
    await Promise.all(strikes);
    over.abort();
    await Promise.all(actors);
    if (errors.length > 0) throw errors[0];
  }

  /** Waits for Tidemark to recover, for at most `patienceMs`, and judges what there is then. */
  async rest(patienceMs: number = RECOVERY): Promise<Rest> {
    const { world, bundles } = this;
    const { tally } = world;
    await this.catchUp();
    let rest = await observeRest(world, bundles);
    const settled = await within(
      patienceMs,
      async () => isSettled(rest) || isSettled((rest = await observeRest(world, bundles))),
    );
    for (const verdict of rest.bundles) tally.judge('P5', verdict);
    for (const object of rest.objects) {
      tally.judge('P4', checkSize(object));
      tally.judge('P5', checkOutcome(object));
      if (object.wanted !== undefined) tally.judge('P7', checkStatus(object));
    }
    await this.settle('new');
    await this.purges.judgeErased();
    if (settled) tally.judge('P2', await probeQuiet(world, this.hands));
    await world.checkWrites();
    await world.users.judge(world);
    return rest;
  }

  /** After `rest`: revisions whose every write can be foretold, since nothing else is going on. */
  async revise(): Promise<void> {
    const { world, bundles, hands } = this;
    world.tally.judge('P3', await probeRace(world, bundles, hands));
    for (let n = 0; n < DIFFS_PER_ROUND; n++) world.tally.judge('P8', await probeDiff(world, bundles));
    await world.checkWrites();
  }

  /** At rest: reads the samples that were not yet read at rest, and perhaps earlier ones. */
  async settle(which: 'new' | 'some' | 'all'): Promise<void> {
    for (const { shelf } of [this.reads, this.moments, this.watches]) await shelf.settle(which);
  }

  /** At rest: a day passes. What is within the retention must still be right, and what is long past it a 410. */
  async passDay(): Promise<void> {
    await leap(this.world);
    await this.catchUp();
    await this.settle('some');
    this.reads.mayLose = false;
    // Nothing has been written since history caught up, so these times have only one right answer.
    for (const kind of KINDS) await this.moments.sample(kind);
    // A gap starts at the last news that was recorded. Unless history passes these times now, the next one may hold them.
    await this.catchUp();
    await this.judgeRelayItems('after a day');
  }

  /** What a killed worker leaves goes after an hour. The patience is only for requests that are under way. */
  async judgeRelayItems(when: 'at rest' | 'after a day', patienceMs: number = 30 * SECOND): Promise<void> {
    const { relay, table, tally } = this.world;
    if (relay === undefined) return;
    let items = 0;
    await within(patienceMs, async () => (items = (await table.measure()).items['relay'] ?? 0) === 0);
    tally.judge('relay', checkNothingLeft(items, when));
  }

  async catchUp(patienceMs: number = RECOVERY): Promise<void> {
    const { reads, world } = this;
    if (await within(patienceMs, () => reads.catchUp())) return;
    const { resources, failed } = await discover(world.cluster.client);
    const unlisted = KINDS.filter((kind) => !resources.some((resource) => resource.kind === kind));
    const discovery = `the server's discovery: ${JSON.stringify({ unlisted, failed: [...failed] })}`;
    const known = [...reads.refused, discovery, ...(await world.product.explain())];
    throw new Error(['P5: history does not catch up', ...known].join('\n  '));
  }
}

// The order of a soak of rollouts. Each round is a sweep of kills at counted writes, and then a storm of random faults.
import { SECOND } from '../../../lib/common/time.ts';
import { sleep } from '../../../lib/common/wait.ts';
import { seeded, type Random } from '../../support/random.ts';
import { FAULTS, type FaultKind } from '../faults.ts';
import type { KillPlan, MessageFault } from '../protocol.ts';
import type { Limits } from '../run.ts';
import type { World } from '../world.ts';
import type { Fleet } from './fleet.ts';
import { Lane, type Story } from './lane.ts';
import { CLUSTERS, FLAWS, type Flaw, type Wish } from './releases.ts';

const HOWS: KillPlan['how'][] = ['killed before', 'killed after', 'overtaken at'];
const GOOD: Story = { wish: { soakMs: 500 }, edits: true };
const BAD: Story = { wish: { flaw: 'wave 0 fails', rollsBack: true }, edits: true };
const FAULTS_AT_ONCE = 4;

const onMessage = (message: MessageFault): FaultKind => ({
  name: `message: ${message}`,
  weight: 12,
  strike: ({ product }, random) => product.order({ message, delayMs: random.below(3 * SECOND) }),
});

/** After a gap in history a hook may rightly fail, so no fault here leaves one. These use only the product and proxies. */
const ROLLOUT_FAULTS = [
  ...FAULTS.filter(({ loses, holds }) => !loses && holds !== 'pause'),
  ...(['duplicated', 'late', 'lost', 'given to two workers at once'] as const).map(onMessage),
];

export async function runRollouts(
  fleet: Fleet,
  { seed, every }: { seed: number; every: number },
  { faults, signal, keepGoing }: Limits,
  tell: (news: string) => void,
): Promise<void> {
  const { tally } = fleet;
  const random = seeded(seed);
  const hasMore = (): boolean =>
    tally.total('faults') < faults && !signal.aborted && (keepGoing || tally.violations.length === 0);
  const lanes: (Lane | undefined)[] = [];
  let made = 0;
  async function play(at: number, story: Story): Promise<void> {
    const lane = (lanes[at] ??= new Lane(fleet, `shop-${++made}`, seeded(seed + made / 1000)));
    if (lane.releases.length === 0) await lane.begin();
    // A good release is the bundle's install. A bad one needs something to go back to.
    if (lane.finished === undefined && story.wish.flaw !== undefined) await lane.play({ wish: { isPlain: true } });
    // What a bundle should hold after a violation is unknown, so a new one takes its place.
    if (!(await lane.play(story))) lanes[at] = undefined;
  }

  for (let round = 1, first = 1; hasMore(); round++) {
    const before = tally.total('faults');
    const sweep = HOWS.flatMap((how) =>
      [GOOD, BAD].map((story) => ({ ...story, kills: { how, first, every, seed: random.below(2 ** 32) } })),
    );
    await Promise.all(sweep.map((story, at) => play(at, story)));
    tell(`round ${round} has struck at write ${first}, and at every ${every} from there`);
    // A sweep that struck nothing began past a rollout's last write.
    first = tally.total('faults') === before ? 1 : (first % every) + 1;
    if (!hasMore()) break;
    const stories = sweep.map(() => drawStory(random));
    await storm(fleet, random, hasMore, Promise.all(stories.map((story, at) => play(at, story))));
    tell(`round ${round} is over`);
  }
}

function drawStory(random: Random): Story {
  const draw = (): Wish => {
    const flaw = random.chance(0.5) ? random.pick(Object.keys(FLAWS) as Flaw[]) : undefined;
    // Prod is judged at rest by the last release that finished, so it must not be left halfway.
    const rollsBack = random.chance(0.7) || flaw === 'it fails only in prod';
    return { flaw, rollsBack, manual: random.chance(0.4), soakMs: random.pick([0, 500, 2000]) };
  };
  const [wish, earlier] = [draw(), draw()];
  // Before a bad release, one that might finish would leave it open where a rollback goes. So that is never promoted.
  if (wish.flaw !== undefined) earlier.manual = true;
  const replaces = random.chance(0.4) ? { wish: earlier, afterWrites: random.below(24) } : undefined;
  const kills = { how: random.pick(HOWS), first: 1 + random.below(30), every: 30, seed: random.below(2 ** 32) };
  return { wish, replaces, edits: random.chance(0.7), kills };
}

/** Strikes with a few faults at a time, for as long as the work lasts. */
export async function storm(
  fleet: Fleet,
  random: Random,
  hasMore: () => boolean,
  work: Promise<unknown>,
): Promise<void> {
  const over = new AbortController();
  const ended = Promise.allSettled([work]).then(() => over.abort());
  const weighted = ROLLOUT_FAULTS.flatMap((kind) => Array<FaultKind>(kind.weight * 2).fill(kind));
  async function strike(kind: FaultKind): Promise<void> {
    const { product, twin, toTable, clusters, tally } = fleet;
    const world = { product, twin, toTable, toCluster: clusters[random.pick(CLUSTERS)].proxy } satisfies Partial<World>;
    if (await kind.strike(world as unknown as World, seeded(random.below(2 ** 32)))) tally.count('faults', kind.name);
  }
  while (!over.signal.aborted && hasMore()) {
    const drawn = Array.from({ length: FAULTS_AT_ONCE }, () => random.pick(weighted));
    const kinds = drawn.filter(
      ({ holds }, i) => holds === undefined || drawn.findIndex((one) => one.holds === holds) === i,
    );
    const startedAt = Date.now();
    await fleet.alone(() => Promise.all(kinds.map(strike)));
    // On a slow machine restarts would leave the work no time.
    await sleep(kinds.some(({ holds }) => holds === 'product') ? Date.now() - startedAt : 100, over.signal);
  }
  await ended;
  await work;
}

// The order of a whole run: rounds of faults, and then a calm in which memory can be measured.
import { messageOf } from '../../lib/common/errors.ts';
import { SECOND } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';
import type { FaultKind } from './faults.ts';
import { JUMPS } from './jumps.ts';
import { Levels } from './levels.ts';
import { startNotifications } from './notifications.ts';
import { BLINDFOLDS, isSettled, RELAY_BLINDFOLD } from './rest.ts';
import { restoreEtcd } from './restore.ts';
import type { Soak } from './soak.ts';
import { endStamps, startStamps } from './stamps.ts';
import { judgeBucketUse, upgrade } from './upgrade.ts';

export interface Limits {
  faults: number;
  /** No fault begins after this aborts. The round's checks still run. */
  signal: AbortSignal;
  /** Without it, the run ends with the first round that has a violation. */
  keepGoing: boolean;
  faultsPerRound?: number;
}

const FAULTS_PER_ROUND = 100;
const MOST_BROKEN_ROUNDS_IN_A_ROW = 3;
const CALM_DAYS = 14;
const CALM: FaultKind = {
  name: 'none',
  weight: 0,
  holds: 'server',
  strike: () => sleep(3 * SECOND).then(() => false),
};

export async function run(soak: Soak, limits: Limits, tell: (news: string) => void): Promise<void> {
  const { tally } = soak.world;
  const mayGoOn = (): boolean => limits.keepGoing || tally.violations.length === 0;
  const levels = new Levels(soak.world);
  await soak.begin();
  let broken = 0;
  for (let number = 1; tally.total('faults') < limits.faults && !limits.signal.aborted && mayGoOn(); number++) {
    try {
      await round(soak, number, limits);
      tell(`round ${number} is over, with ${await levels.measure(false)}`);
      broken = 0;
    } catch (error) {
      if (!limits.keepGoing || ++broken === MOST_BROKEN_ROUNDS_IN_A_ROW) throw error;
      tally.judge('run', { wrong: `round ${number} broke off: ${messageOf(error)}` });
      await soak.rest();
    }
    if (number === 1) await upgrade(soak.world).then(() => soak.catchUp());
  }
  if (!mayGoOn()) return;
  levels.judge();
  await soak.catchUp();
  await soak.settle('all');
  await calm(soak, tell);
  // A run that was stopped before its first round has had no upgrade.
  if (tally.total('faults') > 0) judgeBucketUse(soak.world);
}

async function round(soak: Soak, number: number, limits: Limits): Promise<void> {
  const { faults, signal, faultsPerRound = FAULTS_PER_ROUND } = limits;
  const { world } = soak;
  // In the other rounds nothing may be lost, so there a 410 is a violation.
  const mayLose = number % 2 === 1;
  const goal = Math.min(faults, number * faultsPerRound);
  // The last blindfold takes five times as long as the others.
  await soak.blind(BLINDFOLDS[number % 10 === 3 ? 3 : number % 3] ?? BLINDFOLDS[0]);
  if (world.relay && number % 4 === 1) {
    // Until the last blindfold has worn off, the drift would be seen late, or the status be Unknown already.
    await soak.rest();
    await soak.blind(RELAY_BLINDFOLD);
  }
  await startStamps(world);
  const endNotifications = await startNotifications(world);
  if (!mayLose) await soak.storm(once(JUMPS[number % 4 === 2 ? 0 : 1]), false);
  const hasMore = (): boolean => world.tally.total('faults') < goal && !signal.aborted;
  await soak.storm(() => (hasMore() ? soak.drawFault(mayLose) : undefined), mayLose);
  await soak.catchUp();
  await endStamps(world);
  await endNotifications();
  // Otherwise each of these would wait in vain, and report the same violation again.
  if (isSettled(await soak.rest())) {
    await soak.revise();
    if (number % 6 === 4) await restoreEtcd(soak);
  }
  await soak.passDay();
}

/** The same work on each of some days, with no fault. A kill would hide a leak in the product's process. */
async function calm(soak: Soak, tell: (news: string) => void): Promise<void> {
  const levels = new Levels(soak.world);
  for (let day = 1; day <= CALM_DAYS; day++) {
    await soak.storm(once(CALM), false);
    await soak.rest();
    await soak.judgeRelayItems('at rest');
    await soak.passDay();
    tell(`calm day ${day} is over, with ${await levels.measure(true)}`);
  }
  levels.judge();
}

export function once(kind: FaultKind): () => FaultKind | undefined {
  const waiting = [kind];
  return () => waiting.shift();
}

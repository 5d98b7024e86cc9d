// Runs random work under random faults, and checks each of Tidemark's guarantees. See docs/faults.md.
import { randomInt } from 'node:crypto';
import { program } from 'commander';
import * as v from 'valibot';
import { EXIT, note, print, printLines } from '../lib/cli/output.ts';
import { untilInterrupted } from '../lib/cli/signals.ts';
import { messageOf } from '../lib/common/errors.ts';
import { DAY, formatDuration, parseDuration, rfc3339 } from '../lib/common/time.ts';
import { validate } from '../lib/common/validate.ts';
import { findBinaries } from '../lib/local/sandbox/binaries.ts';
import { startFleet } from '../test/soak/rollouts/fleet.ts';
import { runRollouts } from '../test/soak/rollouts/run.ts';
import { run } from '../test/soak/run.ts';
import { Soak } from '../test/soak/soak.ts';
import { startWorld } from '../test/soak/world.ts';

const Count = v.pipe(v.string(), v.regex(/^[1-9]\d{0,8}$/, 'must be a whole number above 0'), v.transform(Number));
const Duration = v.pipe(v.string(), v.transform(parseDuration), v.maxValue(DAY, 'must be at most 1d'));
const MOST_SHOWN = 20;

/** Returns true if every guarantee held. */
async function soak(): Promise<boolean> {
  const values = program
    .name('npm run soak --')
    .option('--seed <number>', 'fixes the choices (default: random)')
    .option('--for <duration>', 'when to stop (default: 10m, or 1d with --faults)')
    .option('--faults <number>', 'stop after this many')
    .option('--round <number>', 'the faults in a round (default: 100)')
    .option('--keep-going', 'go on after a violation')
    .option('--relay', 'reach the cluster through the relay, and strike that too')
    .option('--rollouts', 'soak rollouts through two clusters, in place of the other work')
    .option('--every <number>', 'with --rollouts: the writes from one kill to the next (default: 8)')
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? EXIT.fine : EXIT.error))
    .parse()
    .opts<{
      seed?: string;
      for?: string;
      faults?: string;
      round?: string;
      keepGoing?: boolean;
      relay?: boolean;
      rollouts?: boolean;
      every?: string;
    }>();
  const seed = validate(Count, values.seed ?? String(randomInt(1, 1e9)), '--seed');
  const faults = values.faults === undefined ? Infinity : validate(Count, values.faults, '--faults');
  const forMs = validate(Duration, values.for ?? (faults === Infinity ? '10m' : '1d'), '--for');
  const every = validate(Count, values.every ?? '8', '--every');
  if (values.every !== undefined && !values.rollouts) throw new Error('--every needs --rollouts');
  const faultsPerRound = values.round === undefined ? undefined : validate(Count, values.round, '--round');
  if (values.round !== undefined && values.rollouts) throw new Error('--round cannot be used with --rollouts');
  if (values.relay && values.rollouts) throw new Error('--relay cannot be used with --rollouts');

  note(`seed ${seed}`);
  const binaries = await findBinaries(['kube-apiserver', 'etcd', 'kubectl'], note);
  const signal = AbortSignal.any([untilInterrupted(), AbortSignal.timeout(forMs)]);
  const startedAt = Date.now();
  const world = await (values.rollouts
    ? startFleet(binaries)
    : startWorld(binaries, { isRelayed: values.relay, isBeforeUpgrade: true }));
  const { tally } = world;
  const progress = (): string => `${tally.total('faults')} faults in ${formatDuration(Date.now() - startedAt)}`;
  tally.onViolation = (violation) => note(`VIOLATION at ${rfc3339(Date.now())}, after ${progress()}: ${violation}`);
  try {
    const limits = { faults, faultsPerRound, signal, keepGoing: values.keepGoing ?? false };
    const tell = (news: string): void => note(`${progress()}: ${news}`);
    if ('clusters' in world) await runRollouts(world, { seed, every }, limits, tell);
    else await run(new Soak(world, seed), limits, tell);
  } catch (error) {
    tally.judge('run', { wrong: `it could not go on: ${messageOf(error)}` });
  } finally {
    await world.stop();
  }
  printLines(tally.report());
  for (const violation of tally.violations.slice(0, MOST_SHOWN)) print(violation, 'red');
  print(`violations: ${tally.violations.length}, with ${progress()} and --seed ${seed}`);
  return tally.violations.length === 0;
}

try {
  process.exit((await soak()) ? 0 : 1);
} catch (error) {
  note(`soak: ${messageOf(error)}`);
  process.exit(EXIT.error);
}

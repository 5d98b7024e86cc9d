// Pure checkers for rollouts. Each `log` is what both API servers saw of one bundle, in order of time.
import { isDeepStrictEqual } from 'node:util';
import type { Verdict } from '../checkers.ts';
import type { Body } from '../objects.ts';
import { CLUSTERS, FLAWS, HOOKS, REGIONS, type ClusterName, type Release } from './releases.ts';
import { describeSeen, type Seen } from './seen.ts';

type Phase = keyof typeof HOOKS;

/** What must be healthy, in turn. A hook has its phase in its name. */
const ORDER = ['pre migrate', 'pre smoke', 'db', 'web', 'post notify', 'post smoke'];
const isHook = (name: string): boolean => Object.values(HOOKS).some((names) => names.some((one) => one === name));

/** The place of a write or report in ORDER. `smoke` runs in both phases, and is a post hook once `web` is written. */
function stepOf(seen: Seen, log: readonly Seen[]): string {
  const { name, cluster, release, at } = seen;
  if (name !== 'smoke')
    return isHook(name) ? `${name === 'migrate' ? 'pre' : 'post'} ${name}` : name === 'web' ? name : 'db';
  const web = log.find((one) => one.name === 'web' && one.cluster === cluster && one.release === release);
  return `${web !== undefined && web.at < at ? 'post' : 'pre'} smoke`;
}

/** When each step was first reported healthy at the release, before a time. It is Infinity for one that was not. */
function healthyAt(
  steps: string[],
  log: readonly Seen[],
  cluster: ClusterName,
  release: string,
  before: number,
): number[] {
  const reports = log.filter(
    (one) => one.did === 'healthy' && one.cluster === cluster && one.release === release && one.at < before,
  );
  return steps.map((step) => reports.find((one) => stepOf(one, log) === step)?.at ?? Infinity);
}

function firstUnhealthy(...args: Parameters<typeof healthyAt>): string | undefined {
  return args[0][healthyAt(...args).indexOf(Infinity)];
}

/** A write of a release's content to prod. `passed` gives the time between two moments, on Tidemark's clock. */
export function checkStage(
  write: Seen,
  release: Release,
  log: readonly Seen[],
  passed: (from: number, to: number) => number,
): Verdict {
  const wrong = (why: string): Verdict => ({ wrong: `${describeSeen(write)}, ${why}` });
  const { name, flaw, manual, promotedAt = Infinity, soakMs = 0 } = release;
  if (flaw !== undefined && FLAWS[flaw].cluster === 'canary') return wrong(`which is bad: ${flaw}`);
  const lacking = firstUnhealthy(ORDER, log, 'canary', name, write.at);
  if (lacking !== undefined) return wrong(`before ${lacking} was healthy in the canary`);
  if (manual && write.at < promotedAt) return wrong('before it was promoted');
  const soaked = passed(Math.max(...healthyAt(ORDER, log, 'canary', name, write.at)), write.at);
  return soaked < soakMs ? wrong(`after ${Math.round(soaked)} ms of its soak`) : { fine: 'writes to the second stage' };
}

/** A write of a release's content comes after all that is earlier in ORDER was healthy in that cluster. */
export function checkWave(write: Seen, { name }: Release, log: readonly Seen[]): Verdict {
  const lacking = firstUnhealthy(ORDER.slice(0, ORDER.indexOf(stepOf(write, log))), log, write.cluster, name, write.at);
  if (lacking === undefined) return { fine: 'writes in order of health' };
  return { wrong: `${describeSeen(write)}, before ${lacking} was healthy` };
}

/**
 * `only-release-6` may go once the cluster has another release, and is healthy at it. After a rollback the health that
 * the release had the first time does not count, unless the object never left it.
 */
export function checkPrune(deletion: Seen, releases: readonly Release[], log: readonly Seen[]): Verdict {
  const wrong = (why: string): Verdict => ({ wrong: `${describeSeen(deletion)}, ${why}` });
  const before = log.filter(({ cluster, at }) => cluster === deletion.cluster && at < deletion.at);
  const writesOf = (name: string): Seen[] => before.filter((one) => one.name === name && one.by === 'tidemark');
  const current = releases.find(({ name }) => name === writesOf('settings').at(-1)?.release);
  if (current === undefined || !deletion.name.startsWith('only-') || deletion.name === `only-${current.name}`) {
    return wrong('which its release names');
  }
  if (current.isPlain) return { fine: 'prunes without a rollout' };
  const lacking =
    ['db', 'web'].find((name) => {
      const leftAt = writesOf(name).findLast(({ release }) => release !== current.name)?.at ?? 0;
      const since = before.filter(({ at }) => at > leftAt);
      return firstUnhealthy([name], since, deletion.cluster, current.name, deletion.at) !== undefined;
    }) ?? firstUnhealthy(ORDER, before, deletion.cluster, current.name, deletion.at);
  return lacking === undefined
    ? { fine: 'prunes after health' }
    : wrong(`before ${lacking} was healthy at ${current.name}`);
}

export function checkHooks({ name: release }: Release, hasFinished: boolean, log: readonly Seen[]): Verdict[] {
  const creations = log.filter((one) => one.did === 'create' && one.release === release);
  return CLUSTERS.flatMap((cluster) =>
    (['pre', 'post'] satisfies Phase[]).flatMap((phase) =>
      HOOKS[phase].map((hook): Verdict => {
        const step = `${phase} ${hook}`;
        const { length } = creations.filter((one) => one.cluster === cluster && stepOf(one, log) === step);
        if (length === 1) return { fine: 'created once' };
        if (length === 0 && !hasFinished) return { fine: 'not reached' };
        return { wrong: `${cluster}: ${step} of ${release} was created ${length} times` };
      }),
    ),
  );
}

/**
 * A second rollback to the same content would write nothing, so this goes by the list of revisions. `isLast` says that
 * no apply came after the release, which could have come before its rollback.
 */
export function checkEnd(release: Release, isLast: boolean, revisions: readonly Body[]): Verdict {
  const made = revisions.find(({ message }) => message === release.name);
  const wrong = (why: string): Verdict => ({ wrong: `${release.name} ${why}` });
  if (made === undefined) return wrong('has no revision');
  const next = revisions.findLast(({ number, action }) => number > made.number && action === 'apply');
  const rollbacks = revisions.filter(
    ({ number }) => number > made.number && number < (next?.number ?? Infinity),
  ).length;
  const { phase, failure } = made.rollout;
  if (phase === 'Failed' && release.flaw === undefined) return wrong(`is good, and failed: ${failure.reason}`);
  if (phase === 'Finished' && release.flaw !== undefined) return wrong(`finished, though ${release.flaw}`);
  const due = Number(phase === 'Failed' && release.rollsBack === true);
  if (rollbacks > due || (isLast && rollbacks < due))
    return wrong(`is ${phase}, and was rolled back ${rollbacks} times`);
  if (phase === 'Finished') return { fine: 'finished, with none' };
  if (rollbacks === 1) return { fine: 'failed, and rolled back once' };
  if (phase === 'Failed') return { fine: 'failed, and halted' };
  return isLast ? wrong(`is stuck: ${phase}`) : { fine: 'replaced, with none' };
}

/** A cluster's ConfigMaps and Deployments: the release of each, and for a ConfigMap the region. */
export type Holdings = Record<string, string>;

export function checkHoldings(cluster: ClusterName, release: string, found: Holdings): Verdict {
  const data = `${release} ${REGIONS[cluster]}`;
  const wanted = { settings: data, [`only-${release}`]: data, db: release, web: release };
  if (isDeepStrictEqual(found, wanted)) return { fine: 'clusters that hold their release' };
  return { wrong: `${cluster} should hold ${release}, and holds ${JSON.stringify(found)}` };
}

// The report at the end of a watch, as pure functions.
import { listSome, plural } from '../../common/text.ts';
import type { RevisionInfo } from '../../contract/bundles.ts';
import { describeStage, type RolloutInfo } from '../../contract/rollouts.ts';
import type { BundleStatus, ClusterStatus } from '../../contract/status.ts';
import { describeObject } from '../../manifests/manifests.ts';
import { failureLines } from './failure-text.ts';
import {
  colourOf,
  describeBundleHealth,
  describeClusterHealth,
  hasHealth,
  NO_HEALTH,
  unjudgedLines,
} from './health-text.ts';
import { indented, line, type Line } from './lines.ts';
import { describeOwnRevision, howToPromote, rolloutLines } from './rollout-text.ts';
import { isWritten, type Watched } from './watch.ts';

export function isSuccess({ outcome }: Watched): boolean {
  return outcome === 'Finished' || outcome === 'AwaitingPromotion' || outcome === 'Healthy';
}

export function describeReplacement(number: number, { status }: Watched): string | undefined {
  if (status === undefined) return "A deletion, or a revision beyond this token's scope, has replaced it since";
  if (status.revision === number) return undefined;
  return `Revision ${status.revision}, by ${status.author}, has replaced it since`;
}

export function watchedLines(revision: RevisionInfo, watched: Watched, now: number): Line[] {
  const { bundle, number } = revision;
  const { outcome, rollout, status } = watched;
  const own = status?.revision === number ? status : undefined;
  const reached = own?.clusters.filter((cluster) => cluster.revision === number) ?? [];
  const stages = own && rollout ? rolloutLines(rollout, own.clusters, now) : [];
  const see = `see "tidemark status ${bundle}".`;
  const replacement = describeReplacement(number, watched);
  const replaced = replacement === undefined ? [] : [line(`${replacement}: ${see}`, 'yellow')];
  switch (outcome) {
    case 'Finished':
      return [...resultLines(reached), line(`${bundle}: revision ${number} is rolled out`, 'green'), ...replaced];
    case 'AwaitingPromotion':
      return [...resultLines(reached), ...stages, line(howToPromote(bundle))];
    case 'Healthy':
    case 'Unhealthy':
      if (own === undefined || !hasHealth(own)) return [line(NO_HEALTH, 'yellow')];
      return [
        ...resultLines(reached),
        line(
          `${bundle}: revision ${number} is ${own.state} and ${describeBundleHealth(own)}`,
          outcome === 'Healthy' ? 'green' : 'red',
        ),
      ];
    case 'Failed':
      if (rollout === undefined) return [];
      return [...failureLines(rollout), line(''), ...(aftermathLines(revision, rollout, status) ?? replaced)];
    case 'Replaced': {
      const where = rollout && rollout.phase !== 'Finished' ? `got as far as ${describeStage(rollout)}` : undefined;
      return [line(`${bundle}: revision ${number} ${where ?? 'was not seen healthy'}`, 'red'), ...replaced];
    }
    case 'TimedOut':
      return [...stages, line(`Stopped waiting. The work goes on: ${see}`, 'yellow')];
    case 'Stalled':
      return [...stages, line('Stopped waiting, since the server is long overdue: see "tidemark doctor".', 'red')];
  }
}

function resultLines(clusters: readonly ClusterStatus[]): Line[] {
  const linesOf = (status: ClusterStatus): Line[] => {
    const { cluster, state, objects, dropped, pruned: { count = 0, first = [] } = {} } = status;
    const notes = [
      ...objects.flatMap((one) =>
        one.state !== 'InSync' && one.reason ? `${describeObject(one)}: ${one.state}: ${one.reason}` : [],
      ),
      ...objects.flatMap((one) => (one.warnings ?? []).map((text) => `${describeObject(one)}: Warning: ${text}`)),
      ...first.map((one) => `${describeObject(one)} was deleted`),
      ...(count > first.length ? [`and ${count - first.length} more`] : []),
      ...dropped.map((one) => `${describeObject(one)} is no longer in the bundle, and is still there: ${one.reason}`),
    ];
    const summary = `${cluster}: ${state}, ${plural(objects.length, 'object')}, ${describeClusterHealth(status)}`;
    return [line(summary, colourOf(status)), ...indented(notes.map((text) => line(text)))];
  };
  return [...clusters.flatMap(linesOf), ...unjudgedLines(clusters)];
}

/** Says what became of each cluster. Returns undefined if someone has made another revision meanwhile. */
function aftermathLines(
  { bundle, number, options }: RevisionInfo,
  rollout: RolloutInfo,
  status: BundleStatus | undefined,
): Line[] | undefined {
  const isRolledBack = status?.rolledBack?.revision === number;
  if (status === undefined || (status.revision !== number && !isRolledBack)) return undefined;
  const restores = rollout.failure?.restores;
  const reached = new Set(rollout.stages.slice(0, rollout.stage).flatMap(({ clusters }) => clusters));
  const fateOf = (one: ClusterStatus): string => {
    if (!reached.has(one.cluster)) {
      const has = isRolledBack ? '' : `, and has ${describeOwnRevision(one)}`;
      return `never got revision ${number}${has}${one.revision === 0 ? '' : `: ${describeClusterHealth(one)}`}`;
    }
    if (!isRolledBack) return `halted with what it got of revision ${number}: ${describeClusterHealth(one)}`;
    if (isWritten(one) && !one.blocked) return `rolled back: ${describeClusterHealth(one)}`;
    return `not rolled back yet${one.reason === undefined ? '' : `: ${one.reason}`}`;
  };
  const fates = new Map<string, string[]>();
  for (const one of status.clusters) fates.set(fateOf(one), [...(fates.get(fateOf(one)) ?? []), one.cluster]);
  const left = (status.leftBehind ?? []).map(({ cluster }) => cluster).filter((name) => reached.has(name));
  if (left.length > 0) fates.set(`keeps what it got, since revision ${restores} does not target it`, left);

  const summary = isRolledBack
    ? `Rolled back to revision ${restores}, as revision ${status.revision}.`
    : restores !== undefined
      ? `The rollback to revision ${restores} has not been made yet: see "tidemark status ${bundle}".`
      : options.rollout?.rollbackOnFailure
        ? 'The rollout has halted, and there is no finished revision to go back to. Apply a mended one.'
        : `The rollout has halted. Apply a mended revision${number > 1 ? `, or run "tidemark rollback ${bundle}"` : ''}.`;
  return [
    line(summary, 'bold'),
    ...indented([...fates].map(([fate, names]) => line(`${listSome(names, 100)}: ${fate}`))),
  ];
}

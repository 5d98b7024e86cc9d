// What the command says of a rollout, as pure functions.
import { listSome } from '../../common/text.ts';
import { formatDuration, rfc3339 } from '../../common/time.ts';
import type { RevisionInfo } from '../../contract/bundles.ts';
import {
  describeHoldup,
  describeStage,
  type RolloutFailure,
  type RolloutInfo,
  type Stage,
} from '../../contract/rollouts.ts';
import type { ClusterStatus } from '../../contract/status.ts';
import { describeObject } from '../../manifests/manifests.ts';
import type { Colour } from '../output.ts';
import { colourOf, describeClusterHealth } from './health-text.ts';
import { indented, line, type Line } from './lines.ts';

const MOST_NAMES = 10;

function nameOfStage(stages: Stage[], stage: number): string {
  return stages.length === 1 ? 'one stage' : describeStage({ stage, stages });
}

/** Names every cluster of every stage. */
export function stageLines(stages: Stage[]): Line[] {
  return stages.map(({ clusters }, i) => line(`${nameOfStage(stages, i + 1)}: ${clusters.join(', ')}`));
}

export function howToPromote(bundle: string): string {
  return `To go on to the next stage, run "tidemark promote ${bundle}".`;
}

/** Without `now`, the text stays the same for as long as the phase does. */
export function describePhase(rollout: RolloutInfo, now?: number): string {
  const { phase, soakEndsAt = 0, endedAt = 0 } = rollout;
  const stage = describeStage(rollout);
  switch (phase) {
    case 'Progressing':
      return rollout.stages.length === 1 ? 'is under way' : `is at ${stage}`;
    case 'Soaking':
      if (now === undefined) return `is soaking at ${stage}, until ${rfc3339(soakEndsAt)}`;
      return `is soaking at ${stage}${soakEndsAt > now ? `, for another ${formatDuration(soakEndsAt - now)}` : ''}`;
    case 'AwaitingPromotion':
      return `has passed ${stage}, and awaits promotion`;
    case 'Finished':
      return `finished at ${rfc3339(endedAt)}`;
    case 'Failed':
      return `failed at ${stage}`;
  }
}

export function describeOwnRevision({ revision }: ClusterStatus): string {
  return revision === 0 ? 'no revision yet' : `revision ${revision}`;
}

/** Says where one cluster stands, and what it waits for. */
export function clusterLine(status: ClusterStatus): Line {
  const { cluster, rollout, revision } = status;
  if (rollout === undefined) return line(`${cluster}: ${describeClusterHealth(status)}`, colourOf(status));
  const { state, step, holdups, stage } = rollout;
  if (state === 'Done') return line(`${cluster}: done, ${describeClusterHealth(status)}`, colourOf(status));
  if (state === 'Waiting') {
    const awaited = stage === undefined ? 'the rollout to finish' : `stage ${stage}`;
    return line(`${cluster}: waits for ${awaited}, ${revision === 0 ? 'with' : 'at'} ${describeOwnRevision(status)}`);
  }
  const where = state === 'Halted' ? `halted${step === undefined ? '' : ` at ${step}`}` : step;
  const [first, ...others] = holdups.map(describeHoldup);
  const why = first && `${first}${others.length === 0 ? '' : `; and ${others.length} more`}`;
  const isBad = state === 'Halted' || holdups.some(({ health }) => health === 'Degraded');
  return line([cluster, where, why].filter(Boolean).join(': '), isBad ? 'red' : 'yellow');
}

export function holdsStage({ rollout }: ClusterStatus): boolean {
  return rollout?.state === 'Rolling' || rollout?.state === 'Halted';
}

const PHASES: Record<RolloutInfo['phase'], [string, Colour]> = {
  Progressing: ['under way', 'yellow'],
  Soaking: ['soaking', 'yellow'],
  AwaitingPromotion: ['passed', 'green'],
  Finished: ['passed', 'green'],
  Failed: ['failed', 'red'],
};

/** One line for a stage. `clusters` may hold only some of its members, as it does for `status --cluster`. */
export function stageLine(rollout: RolloutInfo, stage: number, clusters: readonly ClusterStatus[]): Line {
  const names = rollout.stages[stage - 1]?.clusters ?? [];
  const start = `${nameOfStage(rollout.stages, stage)}: `;
  if (stage > rollout.stage) return line(`${start}not started: ${listSome(names, MOST_NAMES)}`, 'dim');
  const [word, colour] = PHASES[stage < rollout.stage ? 'Finished' : rollout.phase];
  const members = clusters.filter((one) => one.rollout?.stage === stage);
  const done = members.filter((one) => one.rollout?.state === 'Done').length;
  const count = word === 'under way' && members.length === names.length ? `, ${done} of ${names.length} done` : '';
  return line(`${start}${word}${count}: ${listSome(names, MOST_NAMES)}`, colour);
}

/** The rollout stage by stage. Under each stage are the clusters that hold it. */
export function rolloutLines(rollout: RolloutInfo, clusters: readonly ClusterStatus[], now: number): Line[] {
  const holdersOf = (stage: number): Line[] =>
    clusters.filter((one) => holdsStage(one) && one.rollout?.stage === stage).map(clusterLine);
  const stages = rollout.stages.flatMap((_, i) => [stageLine(rollout, i + 1, clusters), ...indented(holdersOf(i + 1))]);
  const late = clusters.filter((one) => one.rollout?.state === 'Waiting' && one.rollout.stage === undefined);
  return [
    line(`The rollout of revision ${rollout.revision} ${describePhase(rollout, now)}`, 'bold'),
    ...indented([...stages, ...late.map(clusterLine)]),
  ];
}

/** The whole reason is too long for a table. */
function describeCause({ cluster, holdups: [first], timedOut, reason }: RolloutFailure): string {
  if (cluster === undefined) return reason;
  return `${first?.object ? `${describeObject(first.object)} in ` : ''}${cluster} ${timedOut ? 'was not healthy in time' : 'was Degraded'}`;
}

/** What became of a revision's rollout. One that was replaced keeps the phase that it had then. */
export function describeOutcome({ rollout, undoes }: RevisionInfo, isCurrent: boolean): string {
  const origin = undoes === undefined ? [] : [`automatic, undoes ${undoes}`];
  if (rollout === undefined) return origin.join();
  const outcome =
    rollout.failure !== undefined
      ? `${describePhase(rollout)}: ${describeCause(rollout.failure)}`
      : rollout.phase === 'Finished'
        ? 'finished'
        : isCurrent
          ? describePhase(rollout).replace(/^(is|has) /, '')
          : `replaced at ${describeStage(rollout)}`;
  return [...origin, outcome].join('; ');
}

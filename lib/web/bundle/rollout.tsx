import type { VNode } from 'preact';
import { formatDuration, SECOND } from '../../common/time.ts';
import type { Holdup, RolloutInfo, RolloutPhase } from '../../contract/rollouts.ts';
import type { ClusterStatus } from '../../contract/status.ts';
import { Badge, badgeOf, type BadgeLook } from '../fleet/badge.tsx';
import { localTime, sentence } from '../format.ts';
import { useNow } from '../freshness.tsx';
import type { PageState } from '../view.ts';
import { TimelineLink } from './links.tsx';
import { Cut } from './lists.tsx';

const PHASES: Record<RolloutPhase | 'NotStarted' | 'Passed' | 'Replaced', BadgeLook> = {
  NotStarted: ['Not started', 'plain', 'wait'],
  Progressing: ['Under way', 'warn', 'wait'],
  Soaking: ['Soaking', 'warn', 'wait'],
  AwaitingPromotion: ['Awaits promotion', 'warn', 'pause'],
  Passed: ['Passed', 'good', 'good'],
  Finished: ['Finished', 'good', 'good'],
  Failed: ['Failed', 'bad', 'close'],
  Replaced: ['Replaced', 'plain', 'later'],
};
const WORST_FIRST = ['Halted', 'Rolling', 'Waiting', 'Done'];

export function PhaseBadge({ phase }: { phase: keyof typeof PHASES }): VNode {
  return badgeOf(PHASES[phase]);
}

export function Stages({ rollout, clusters }: { rollout: RolloutInfo; clusters: readonly ClusterStatus[] }): VNode {
  const rank = (one: ClusterStatus): number => WORST_FIRST.indexOf(one.rollout?.state ?? 'Done');
  const inStage = (stage: number | undefined): ClusterStatus[] =>
    clusters.filter((one) => one.rollout && one.rollout.stage === stage).toSorted((a, b) => rank(a) - rank(b));
  const joined = inStage(undefined);
  return (
    <>
      <p role="status" class="phase">
        {describeRollout(rollout)}
      </p>
      <ol class="stages">
        {rollout.stages.map((_, i) => (
          <StageCard rollout={rollout} stage={i + 1} members={inStage(i + 1)} />
        ))}
        {joined.length > 0 && (
          <li class="card">
            <h3>Joined since it began</h3>
            <Members members={joined} />
          </li>
        )}
      </ol>
    </>
  );
}

function describeRollout({ revision, phase, stage, stages, stageStartedAt, endedAt = 0 }: RolloutInfo): string {
  const at = `stage ${stage} of ${stages.length}`;
  const news: Record<RolloutPhase, string> = {
    Progressing: `has been at ${at} since ${localTime(stageStartedAt)}`,
    Soaking: `is healthy at ${at}, and must stay so until its soak ends`,
    AwaitingPromotion: `has passed ${at}, and goes on when it is promoted`,
    Finished: `finished at ${localTime(endedAt)}`,
    Failed: `failed at ${at}. Each cluster keeps what it has until you apply again or roll back`,
  };
  return `Revision ${revision} ${news[phase]}.`;
}

function StageCard({
  rollout,
  stage,
  members,
}: {
  rollout: RolloutInfo;
  stage: number;
  members: ClusterStatus[];
}): VNode {
  const { stages, soakEndsAt } = rollout;
  const isCurrent = stage === rollout.stage && rollout.phase !== 'Finished';
  const phase = isCurrent ? rollout.phase : stage > rollout.stage ? 'NotStarted' : 'Passed';
  const done = members.filter((one) => one.rollout?.state === 'Done').length;
  return (
    <li class={phase === 'Failed' ? 'card halted' : 'card'} aria-current={isCurrent ? 'step' : undefined}>
      <div class="line">
        <h3>Stage {stage}</h3>
        {stages.length > 1 && <span class="tag">{stages[stage - 1]?.selector ?? 'the rest'}</span>}
        <span class="end">
          <PhaseBadge phase={phase} />
        </span>
      </div>
      <p class="muted">
        {members.length === 0 ? 'It has no cluster left' : `${done} of ${members.length} done`}
        {phase === 'Soaking' && soakEndsAt !== undefined && <SoakLeft until={soakEndsAt} />}
      </p>
      <Members members={members} />
    </li>
  );
}

function SoakLeft({ until }: { until: number }): VNode {
  const seconds = Math.ceil((until - useNow()) / SECOND);
  return <>{seconds > 0 ? ` · soaks for another ${formatDuration(seconds * SECOND)}` : ' · the soak is ending'}</>;
}

function Members({ members }: { members: readonly ClusterStatus[] }): VNode {
  return (
    <Cut class="ruled" items={members} most={5} noun="cluster">
      {(member) => (
        <li key={member.cluster}>
          <p class="line">
            <strong>{member.cluster}</strong>
            <span class="muted">{describeStanding(member)}</span>
            {member.revision > 0 && (
              <span class="end">
                <Badge state={member.health} />
              </span>
            )}
          </p>
          <Holdups holdups={member.rollout?.holdups ?? []} at={{ cluster: member.cluster, since: '1h' }} />
        </li>
      )}
    </Cut>
  );
}

function describeStanding({ rollout, revision }: ClusterStatus): string {
  const { state, step, stage } = rollout ?? {};
  if (state === 'Done') return 'Done';
  if (state !== 'Waiting') return `${state === 'Halted' ? 'Halted' : 'Waits'}${step ? ` at ${step}` : ''}`;
  const has = revision === 0 ? 'Has no revision' : `Keeps revision ${revision}`;
  return stage === undefined ? `${has} until the rollout finishes` : has;
}

export function Holdups({ holdups, at }: { holdups: readonly Holdup[]; at: PageState }): VNode {
  return (
    <Cut class="holdups" items={holdups} most={3} noun="object">
      {({ object, health, reason }) => (
        <li>
          {object ? (
            <>
              <TimelineLink object={object} at={at} /> is {health}: {reason}
            </>
          ) : (
            sentence(reason)
          )}
        </li>
      )}
    </Cut>
  );
}

// What the command says of a failed rollout, as pure functions.
import { rfc3339 } from '../../common/time.ts';
import { describeHoldup, describeStage, type RolloutInfo } from '../../contract/rollouts.ts';
import { evidenceLines } from './evidence-text.ts';
import { indented, line, type Line } from './lines.ts';

/** The failure and its evidence. It is empty for a rollout that has not failed. */
export function failureLines(rollout: RolloutInfo): Line[] {
  const { failure, revision, endedAt = 0 } = rollout;
  if (failure === undefined) return [];
  const others = failure.holdups.map(describeHoldup).filter((text) => !failure.reason.endsWith(text));
  return [
    line(`Revision ${revision} failed at ${describeStage(rollout)}, at ${rfc3339(endedAt)}:`, 'bold'),
    ...indented([failure.reason, ...others].map((text) => line(text, 'red'))),
    ...(failure.cluster && failure.evidence ? evidenceLines(failure.cluster, failure.evidence) : []),
  ];
}

import type { JsonObject } from '../kube/json.ts';
import type { Health } from './health.ts';
import { degraded, healthy, progressing, unjudged } from './reasons.ts';
import { describeCondition, olderGeneration, type StatusCondition } from './status.ts';
import { meaningOf, meaningOfType } from './words.ts';

/** These speak for the whole object. Any other, such as `DatabaseReady`, speaks for a part. */
const SUMMARY = /^(ready|available|healthy|succeeded|successful|completed?|synced|reconciled|programmed)$/i;
/** These are true early on, or say nothing about success. */
const EARLY = /(running|created|active|exists)$/i;
const ASIDE = /^Last[A-Z]|(Paused|Suspended)$/;

/** Returns what each condition says about the object. Many say nothing. */
export function judgeConditions(object: JsonObject, conditions: StatusCondition[]): Health[] {
  const isTrue = (type: string): boolean => conditions.some((each) => each.type === type && each.status === 'True');
  const hasSummary = isTrue('Ready') || isTrue('Available');
  const answers = conditions.flatMap((condition) => {
    const older = olderGeneration(object, condition.observedGeneration);
    if (older !== undefined) return SUMMARY.test(condition.type) ? older : [];
    return judgeCondition(condition, hasSummary) ?? [];
  });
  // By convention `Reconciling` means that the controller is still trying, and `Stalled` that it has given up.
  if (!isTrue('Reconciling') || isTrue('Stalled')) return answers;
  return answers.map((answer) => (answer.state === 'Degraded' ? progressing(answer.reason) : answer));
}

function judgeCondition(condition: StatusCondition, hasSummary: boolean): Health | undefined {
  const { type, status } = condition;
  const text = describeCondition(condition);
  const why = meaningOf(condition.reason);
  const unmet = why === 'failed' && status !== 'Unknown' ? degraded(text) : progressing(text);
  const meaning = meaningOfType(type);
  // A pause would hold a gate for ever, and `LastBackupFailed` is no fault of this revision.
  if (ASIDE.test(type)) return status === 'True' && meaning !== 'good' ? unjudged(text) : undefined;

  if (meaning === 'good') {
    if (status === 'True') return why === 'failed' ? unjudged(text) : EARLY.test(type) ? undefined : healthy(text);
    if (SUMMARY.test(type)) return unmet;
    // A part may be unused or idle. The controller knows which, so its summary is trusted over the part.
    if (hasSummary || EARLY.test(type)) return why === 'failed' || why === 'busy' ? unjudged(text) : undefined;
    return unmet;
  }
  if (status !== 'True') {
    if (why !== 'failed' || meaning === 'failed' || meaning === 'lacking') return undefined;
    return type === 'Progressing' && status === 'False' ? degraded(text) : unjudged(text);
  }
  if (meaning === 'failed') return degraded(text);
  if (meaning === 'lacking') return unmet;
  // As on a Deployment, `Progressing` may stay true after the end, with a reason such as `NewReplicaSetAvailable`.
  if (meaning === 'busy') return type === 'Progressing' && why === 'good' ? undefined : progressing(text);
  return undefined;
}

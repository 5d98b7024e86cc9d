import { HOUR, MINUTE, SECOND } from '../common/time.ts';
import { backoff } from '../common/wait.ts';
import { digest } from '../kube/digest.ts';
import { getIn, type Json, type JsonObject } from '../kube/json.ts';
import { isSecret } from '../kube/resource.ts';
import { isBefore } from '../kube/version.ts';
import { withoutServerFields } from '../patch/prepare.ts';
import { uidOf, versionOf, type Attempt } from './state.ts';
import type { Findings } from './last-applied.ts';
import type { Rejection } from './errors.ts';
import { mayBeCustom } from './schemas.ts';
import type { Outcome } from './types.ts';

/** Whether history is recent enough to plan from: it has seen our last write, and no later one is in doubt. */
export function historyIsCurrent({ input: { live, epoch }, memory: { intent, written } }: Attempt): boolean {
  if (live.kind === 'unknown' || intent) return false;
  return written?.epoch !== String(epoch) || !isBefore(live.version, written.version);
}

/** A digest of all that an outcome depends on. Status is left out, so that its churn does not cause a retry. */
function situation(attempt: Attempt, live: JsonObject | undefined): string {
  return situationOf(attempt, live, live && (isSecret(live) ? versionOf(live) : withoutServerFields(live)));
}

function situationOf({ input, manifestDigest, nulls }: Attempt, live: JsonObject | undefined, content?: Json): string {
  const { epoch, ignore, force } = input;
  // These digests are stored, so an observer's mode keeps the name that it has always had.
  const mode = input.mode === 'dry-run' && !input.observe ? 'diff' : input.mode;
  const object = live ? [uidOf(live), content ?? null] : null;
  return digest([nulls || manifestDigest, JSON.stringify(ignore), String(epoch), mode, force, object]);
}

/** Whether history's copy cannot be compared with the manifest: it is redacted, or in another apiVersion. */
export function isOpaque({ input: { manifest } }: Attempt, recorded: JsonObject): boolean {
  return isSecret(manifest) || recorded.apiVersion !== manifest.apiVersion;
}

/** Unlike the resourceVersion, this stays the same when only the status changes, as an autoscaler's does all day. */
function contentOf(recorded: JsonObject): Json {
  return [withoutServerFields(recorded), getIn(recorded, 'metadata', 'deletionTimestamp') ?? null];
}

export function recallFailure(attempt: Attempt, live: JsonObject | undefined): Outcome | undefined {
  const { failure } = attempt.memory;
  if (!failure || failure.retryAt <= attempt.input.now || failure.situation !== situation(attempt, live))
    return undefined;
  return { kind: 'failed', message: failure.message, code: failure.code, retryAt: failure.retryAt };
}

export function rememberFailure(attempt: Attempt, live: JsonObject | undefined, { code, message }: Rejection): Outcome {
  // After a 5xx the write may still have happened.
  if (code < 500) attempt.withdrawIntent();
  const { failure } = attempt.memory;
  const current = situation(attempt, live);
  const count = failure?.situation === current ? failure.count : 0;
  // An invalid object stays invalid, unless its CRD is about to change. A missing namespace or a webhook comes back.
  const invalid = [400, 413, 422].includes(code);
  const first = invalid && !mayBeCustom(attempt.input.resource) ? 5 * MINUTE : 2 * SECOND;
  const retryAt = attempt.input.now + Math.round(backoff(count, first, invalid ? HOUR : MINUTE));
  if (!attempt.dryRun) {
    attempt.memory = { ...attempt.memory, failure: { situation: current, count: count + 1, code, message, retryAt } };
  }
  return { kind: 'failed', message, code, retryAt };
}

/** The outcome for an opaque object that was in sync, if history shows that it has not changed since. */
export function recallInSync(attempt: Attempt, recorded: JsonObject): Outcome | undefined {
  const { inSync, settled } = attempt.memory;
  if (inSync === undefined || !isOpaque(attempt, recorded) || (attempt.input.asked && settled)) return undefined;
  const matches = (content: Json): boolean => inSync.situation === situationOf(attempt, recorded, content);
  if (!matches(versionOf(recorded)) && !matches(contentOf(recorded))) return undefined;
  return { kind: 'unchanged', version: versionOf(recorded), ...inSync.findings };
}

export async function rememberInSync(attempt: Attempt, live: JsonObject, findings: Findings): Promise<void> {
  const recorded = attempt.input.live.kind === 'found' ? attempt.input.live.object : undefined;
  if (!isOpaque(attempt, recorded ?? live)) return;
  const caughtUp = recorded && !isSecret(live) && versionOf(recorded) === versionOf(live);
  const current = situationOf(attempt, live, caughtUp ? contentOf(recorded) : versionOf(live));
  const inSync = (await attempt.isAutoscaled()) ? undefined : { situation: current, findings };
  attempt.memory = { ...attempt.memory, inSync };
}

// Two outcomes are kept in the last-applied state, so that a check need not ask the cluster again:
// - A failure, until its backoff ends.
// - That an object is in sync, where history's copy cannot show it: a redacted copy, or one in another apiVersion.
// Each is kept with a hash of what it depended on, and no longer counts once that hash differs.
import { HOUR, MINUTE, SECOND } from '../common/time.ts';
import { backoff } from '../common/wait.ts';
import { digest } from '../kube/digest.ts';
import { getIn, type Json, type JsonObject } from '../kube/json.ts';
import { hasPurgedValues } from '../kube/purged-values.ts';
import { isRedacted, isSensitive } from '../kube/sensitive.ts';
import { isBefore } from '../kube/version.ts';
import { withoutServerFields } from '../patch/prepare.ts';
import type { RejectedRequest } from './errors.ts';
import type { FieldsLeftAlone } from './last-applied.ts';
import { mayBeCustom } from './schemas.ts';
import { uidOf, versionOf, type ApplyState } from './state.ts';
import type { Outcome } from './types.ts';

/** Whether history is recent enough to plan from: it has seen our last write, and no later write may have happened. */
export function isHistoryCurrent({
  input: { recorded, epoch },
  lastApplied: { intent, written },
}: ApplyState): boolean {
  if (recorded.kind === 'unknown' || intent) return false;
  return written?.epoch !== String(epoch) || !isBefore(recorded.version, written.version);
}

/** Whether history's copy cannot be compared with the manifest, because it is redacted or in another apiVersion. */
export function isOpaque({ input: { manifest } }: ApplyState, recorded: JsonObject): boolean {
  return isSensitive(manifest) || recorded.apiVersion !== manifest.apiVersion || isRedacted(recorded);
}

/** `content` stands for the object's state: its resourceVersion, or the part of it that matters. */
function inputHashOf(state: ApplyState, live: JsonObject | undefined, content?: Json): string {
  const { input, manifestDigest, nulls } = state;
  const { epoch, ignore, takeOver, strict, recreate, createOnly } = input;
  // An observer's stored hashes say `dry-run`, and must go on matching. A diff is hashed as `diff` to stay distinct.
  const mode = input.mode === 'dry-run' && !input.observe ? 'diff' : input.mode;
  const object = live ? [uidOf(live), content ?? null] : null;
  // These count only when one is used, so that the hashes that were stored before they existed go on matching.
  const options = strict || recreate || createOnly ? [!!strict, recreate?.consent ?? null, !!createOnly] : [];
  return digest([nulls || manifestDigest, JSON.stringify(ignore), String(epoch), mode, takeOver, object, ...options]);
}

/** The object's status is left out, so that a controller's updates to it do not cut the backoff short. */
function failureHashOf(state: ApplyState): string {
  const { live } = state;
  return inputHashOf(state, live, live && (isSensitive(live) ? versionOf(live) : withoutServerFields(live)));
}

export const isInvalid = (code: number): boolean => [400, 413, 422].includes(code);
const longestBackoff = (code: number): number => (isInvalid(code) ? HOUR : MINUTE);

export function cachedFailure(state: ApplyState): Outcome | undefined {
  const { failure, recreation } = state.lastApplied;
  if (failure === undefined || (recreation?.held !== undefined && state.isAskedToRecreate())) return undefined;
  const wait = failure.retryAt - state.input.now;
  // A wait that is longer than any backoff was set by a clock that was ahead.
  if (wait <= 0 || wait > longestBackoff(failure.code) || failure.inputHash !== failureHashOf(state)) return undefined;
  const { message, code, retryAt, permanent } = failure;
  return { kind: 'failed', message, code, retryAt, ...(permanent && { permanent }) };
}

export function cacheFailure(state: ApplyState, { code, message, denied }: RejectedRequest): Outcome {
  // After a 5xx the write may still have happened, so then the intent stays.
  if (code < 500) state.withdrawIntent();
  const { failure } = state.lastApplied;
  const inputHash = failureHashOf(state);
  const count = failure?.inputHash === inputHash ? failure.count : 0;
  // An invalid object stays invalid, so it waits long, unless its CRD may be about to change. Other causes, such as a
  // missing namespace or a webhook that is down, often pass in seconds.
  const staysInvalid = isInvalid(code) && !mayBeCustom(state.input.resource);
  const first = staysInvalid ? 5 * MINUTE : 2 * SECOND;
  const retryAt = state.input.now + Math.round(backoff(count, first, longestBackoff(code)));
  // A webhook or a policy may answer differently once something else is in place.
  const result = { code, message, retryAt, ...(staysInvalid && !denied && { permanent: true as const }) };
  if (!state.dryRun) state.update({ failure: { inputHash, count: count + 1, ...result } });
  return { kind: 'failed', ...result };
}

/** Unlike the resourceVersion, this stays the same when only the status changes, as an autoscaler's does all day. */
function contentOf(recorded: JsonObject): Json {
  // All purged values look alike, so the content would not show that one of them has changed.
  if (hasPurgedValues(recorded)) return versionOf(recorded);
  return [withoutServerFields(recorded), getIn(recorded, 'metadata', 'deletionTimestamp') ?? null];
}

/** The outcome for an opaque object that was in sync, if history shows that it has not changed since. */
export function cachedInSync(state: ApplyState, recorded: JsonObject): Outcome | undefined {
  const { inSync, normalized } = state.lastApplied;
  if (inSync === undefined || !isOpaque(state, recorded) || (state.input.asked && normalized)) return undefined;
  const matches = (content: Json): boolean => inSync.inputHash === inputHashOf(state, recorded, content);
  if (!matches(versionOf(recorded)) && !matches(contentOf(recorded))) return undefined;
  return { kind: 'unchanged', version: versionOf(recorded), ...inSync.findings };
}

export async function cacheInSync(state: ApplyState, live: JsonObject, findings: FieldsLeftAlone): Promise<void> {
  const recorded = state.input.recorded.kind === 'found' ? state.input.recorded.object : undefined;
  if (!isOpaque(state, recorded ?? live)) return;
  const caughtUp = recorded && !isSensitive(live) && versionOf(recorded) === versionOf(live);
  const inputHash = inputHashOf(state, live, caughtUp ? contentOf(recorded) : versionOf(live));
  // An autoscaler can be deleted while the object stays the same, so an outcome that depends on one is not cached.
  state.update({ inSync: (await state.yieldedToAutoscaler()) ? undefined : { inputHash, findings } });
}

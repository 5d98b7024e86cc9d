// Reads from history what became of a hook. Nothing here asks the cluster.
import type { Options } from '../../contract/bundles.ts';
import type { HookRequest, HookRun } from '../../inventory/hook-runs.ts';
import { HOOK_RUN_ANNOTATION } from '../../kube/annotations.ts';
import { isObject, textIn, type JsonObject } from '../../kube/json.ts';
import { isRedacted } from '../../kube/sensitive.ts';
import { isBefore } from '../../kube/version.ts';
import { kindId, type Identity } from '../../manifests/manifests.ts';
import { omit } from '../../patch/prepare.ts';
import type { RecordedHealth } from '../recorded-health.ts';

export interface HookHealth {
  state: 'Healthy' | 'Progressing' | 'Degraded' | 'Unknown';
  reason: string;
}

/** The health of a run that is stored as ended or not begun, or else of the Job or Pod that it created. */
export async function healthOfRun(
  history: RecordedHealth,
  object: Identity,
  run: HookRun,
  options: Options,
): Promise<HookHealth> {
  const { state, reason, uid, created } = run;
  if (state === 'succeeded') return { state: 'Healthy', reason };
  if (state !== 'running') return { state: state === 'failed' ? 'Degraded' : 'Progressing', reason };

  const copy = await history.read(object);
  if (copy.kind === 'unknown') return { state: 'Unknown', reason: copy.reason };
  const isOurs = (one: JsonObject | undefined): one is JsonObject => textIn(one, 'metadata', 'uid') === uid;
  if (copy.kind === 'found' && isOurs(copy.object)) return judge(history, copy.object, options);
  if (created?.epoch === copy.epoch && isBefore(copy.version, created.version)) {
    return { state: 'Progressing', reason: 'its creation has not reached history yet' };
  }
  const last = await history.readLast(object);
  if (!isOurs(last)) {
    return { state: 'Degraded', reason: 'it was removed or replaced, and history does not show how it ended' };
  }
  const ended = await judge(history, last, options);
  return ended.state === 'Progressing' ? { state: 'Degraded', reason: 'it was removed before it ended' } : ended;
}

async function judge(history: RecordedHealth, object: JsonObject, options: Options): Promise<HookHealth> {
  // A hook that has ended has done its work, even if its deletion has begun.
  const metadata = omit(isObject(object['metadata']) ? object['metadata'] : {}, (key) => key === 'deletionTimestamp');
  const { state, reason } = await history.judge({ ...object, metadata }, options);
  if (kindId({ apiVersion: textIn(object, 'apiVersion') ?? '', kind: textIn(object, 'kind') ?? '' }) !== 'Pod') {
    return { state: state === 'Unjudged' ? 'Progressing' : state, reason };
  }
  // A Pod that is ready has not ended, and one whose container restarts may still succeed.
  const phase = textIn(object, 'status', 'phase');
  if (isRedacted(phase)) return { state: 'Unknown', reason: 'its status.phase is redacted' };
  if (phase === 'Succeeded' || phase === 'Failed')
    return { state: phase === 'Failed' ? 'Degraded' : 'Healthy', reason };
  return { state: 'Progressing', reason: state === 'Healthy' ? 'it is still running' : reason };
}

export function wasCreatedBy(request: HookRequest, object: JsonObject | undefined): object is JsonObject {
  return textIn(object, 'metadata', 'annotations', HOOK_RUN_ANNOTATION) === request.id;
}

/** Up to what time history has every change to the kind since the request. Undefined if it may have missed one. */
export function recordedUntil(history: RecordedHealth, object: Identity, request: HookRequest): number | undefined {
  const [stream, then] = [history.streamOf(object), request.history];
  if (stream === undefined || then === undefined) return undefined;
  const isWhole =
    stream.id.epoch === then.epoch && stream.baseline === then.baseline && !isBefore(then.version, stream.floor);
  return isWhole ? stream.seenAt : undefined;
}

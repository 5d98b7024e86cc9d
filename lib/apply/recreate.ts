// `--recreate` deletes an object whose change is refused as immutable. The next round then finds it missing, and creates
// it like any other. So after a crash, or behind a finalizer, there is nothing special to resume. All of this must hold:
//
//   1. The server refused the patch as a change to an immutable field (immutable.ts).
//   2. The manifest is new or a user has just asked, and it has not cost an object already.
//   3. The object is not paused, and is no other tool's.
//   4. A dry run of the creation fails only because the name is taken.
//   5. The caller finds nothing protected in the object or in what would go with it (reconcile/recreate.ts).
import { listSome } from '../common/text.ts';
import { isPausedByAnnotation, PAUSED_ANNOTATION } from '../kube/annotations.ts';
import { digest } from '../kube/digest.ts';
import { getIn, textIn, type JsonObject } from '../kube/json.ts';
import type { MergeInput } from '../patch/merge.ts';
import { managingTool } from './adoption.ts';
import { RejectedRequest } from './errors.ts';
import type { Recreation } from './last-applied.ts';
import { readable, sameContent } from './outcome.ts';
import { createObject, deleteObject, fetchLive } from './requests.ts';
import { uidOf, versionOf, type ApplyState } from './state.ts';
import type { Outcome } from './types.ts';

const MOST_TRIES = 3;
const ASK_AGAIN = 'repeat the command to recreate it';

/** Deals with a refused patch. It throws unless the object is to be recreated, and gives no outcome if there is more to do. */
export async function recreateOrThrow(
  state: ApplyState,
  merged: MergeInput,
  rejection: RejectedRequest,
): Promise<Outcome | undefined> {
  const { live, manifest } = merged;
  const { recreate, observe } = state.input;
  if (rejection.immutableFields.length === 0 || observe) throw rejection;
  const refusal = (why: string): RejectedRequest => rejection.reworded(`${rejection.message.slice(0, 1000)} (${why})`);
  if (recreate === undefined) {
    const selector = `${textIn(manifest, 'kind')}/${textIn(manifest, 'metadata', 'name')}`;
    throw refusal(`apply with --recreate ${selector} to delete it and create it again`);
  }
  if (!state.fetched) {
    await fetchLive(state);
    return undefined;
  }

  state.withdrawIntent();
  // A repair that meets the same refusal must not use up a command that a check has yet to carry out.
  const at = (state.isAskedToRecreate() ? undefined : state.lastApplied.recreation?.at) ?? state.input.now;
  const attempt = { inputHash: digest([state.manifestDigest, recreate.consent]), uid: uidOf(live), at };
  const hold = (why: string): RejectedRequest => {
    if (!state.dryRun) state.update({ recreation: { ...attempt, held: why.slice(0, 900) } });
    return refusal(`it is not recreated: ${why}`);
  };
  const reason = reasonNotToRepeat(state, attempt) ?? reasonToSpare(state, live);
  if (reason !== undefined) throw hold(reason);

  const invalid = await whyNotCreatable(state, manifest);
  if (invalid === 'absent') {
    await fetchLive(state);
    return undefined;
  }
  if (invalid) throw invalid.reworded(`it is not recreated, since a new one would be refused: ${invalid.message}`);
  const takenAlong = await recreate.inspect(live);
  if ('hold' in takenAlong) throw hold(takenAlong.hold);

  if (state.dryRun) {
    const reasons = [`${listSome(rejection.immutableFields)} cannot be changed`, takenAlong.reason].filter(Boolean);
    const shown = { before: readable(live), after: readable(manifest, live), fields: rejection.immutableFields };
    return { kind: 'would-recreate', ...shown, reason: reasons.join('; '), cascade: takenAlong.cascade };
  }
  await state.saveIntent({ ...merged, applied: {} }, 'delete', { recreation: attempt, expires: undefined });
  await deleteIfUnchanged(state, live);
  return undefined;
}

/**
 * Nothing is deleted that a diff could not have named, and one revision deletes an object once. Otherwise this would
 * never end:
 *
 *   Tidemark deletes it  →  an operator creates it first, with its own selector  →  Tidemark deletes it  →  …
 */
function reasonNotToRepeat(state: ApplyState, attempt: Recreation): string | undefined {
  const asked = state.isAskedToRecreate();
  const { manifest, recreation } = state.lastApplied;
  if (recreation?.inputHash !== attempt.inputHash) {
    if (asked || manifest !== state.manifestDigest) return undefined;
    return `it was changed in the cluster, and only a new manifest deletes an object by itself; ${ASK_AGAIN}`;
  }
  if (asked) return undefined;
  if (recreation.held !== undefined) return recreation.held;
  return recreation.uid === attempt.uid ? undefined : `it was deleted once, and came back different; ${ASK_AGAIN}`;
}

function reasonToSpare({ input: { takeOver, manifest } }: ApplyState, live: JsonObject): string | undefined {
  if (isPausedByAnnotation(live)) return `it has the annotation ${PAUSED_ANNOTATION}`;
  const other = takeOver ? undefined : managingTool(live, manifest);
  return other && `${other.tool} manages it: ${other.sign}; apply with --take-over to delete it`;
}

/** The server validates and admits a new object before it finds that the name is taken. */
async function whyNotCreatable(
  state: ApplyState,
  manifest: JsonObject,
): Promise<RejectedRequest | 'absent' | undefined> {
  try {
    await createObject(state, manifest, true);
    return 'absent';
  } catch (error) {
    if (!(error instanceof RejectedRequest)) throw error;
    return error.code === 409 && error.reason === 'AlreadyExists' ? undefined : error;
  }
}

/**
 * A keep mark or a pause that comes at the last moment must count, so the resourceVersion is a precondition. An object
 * whose status changes all the time must still go, so the last try asks only for the same uid.
 */
async function deleteIfUnchanged(state: ApplyState, inspected: JsonObject): Promise<void> {
  const uid = uidOf(inspected);
  for (let tries = 1, live = inspected; ; tries++) {
    const resourceVersion = tries < MOST_TRIES ? versionOf(live) : undefined;
    const deleted = await deleteObject(state.input, { uid, resourceVersion });
    if (deleted) state.markDeleted();
    await fetchLive(state);
    if (deleted) return;
    const latest = state.live;
    const isSame = latest && uidOf(latest) === uid && !getIn(latest, 'metadata', 'deletionTimestamp');
    if (!isSame || !sameContent(latest, inspected) || tries === MOST_TRIES) return;
    live = latest;
  }
}

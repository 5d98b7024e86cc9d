// lib/apply brings one object to its manifest. It needs only a KubeClient, and imports common, kube and patch.
// The caller supplies history's copy of the object and stores the last-applied state, so nothing here reads the table.
//
//   applyObject → createMissing, or patchLive → planPatch (plan.ts) → sendPatch (send.ts)
//
// A patch that is refused may go on to strict.ts or recreate.ts.
import { isPausedByAnnotation } from '../kube/annotations.ts';
import { getIn, type JsonObject } from '../kube/json.ts';
import { printPath } from '../patch/field.ts';
import { learnNormalizations, merge } from '../patch/merge.ts';
import type { FieldDrift, MergeReport } from '../patch/ownership.ts';
import {
  cachedFailure,
  cachedInSync,
  cacheFailure,
  cacheInSync,
  isHistoryCurrent,
  isOpaque,
} from './cached-outcome.ts';
import { CONTESTED, WHOLE_OBJECT } from './contested.ts';
import { RejectedRequest } from './errors.ts';
import { changeOf, contestedOutcome, readable, sameContent, leftAloneIn } from './outcome.ts';
import { mergeInputFor, planPatch, resolvedManifest, schemaFor } from './plan.ts';
import { recreateOrThrow } from './recreate.ts';
import { redactOutcome } from './redact-outcome.ts';
import { createObject, fetchLive } from './requests.ts';
import { sendPatch } from './send.ts';
import { ApplyState, versionOf } from './state.ts';
import { removalFailure, spareHandEdits } from './strict.ts';
import type { ApplyInput, ApplyResult, Outcome } from './types.ts';

const MOST_ROUNDS = 6;

/** A refusal by the API server is an outcome. This throws only `Unreachable`, and what the input's callbacks throw. */
export async function applyObject(input: ApplyInput): Promise<ApplyResult> {
  const state = new ApplyState(input);
  let outcome: Outcome;
  try {
    outcome = (await startFromHistory(state)) ?? (await writeUntilInSync(state));
  } catch (error) {
    if (!(error instanceof RejectedRequest)) throw error;
    outcome = cacheFailure(state, error);
  }
  const { warnings, live } = state;
  const managedBy = input.observe && live ? state.otherTool(live)?.tool : undefined;
  return {
    outcome: {
      ...redactOutcome(outcome, input.redactor),
      ...(warnings.length > 0 && { warnings }),
      ...(managedBy && { managedBy }),
    },
    toStore: state.toStore(),
  };
}

/** Gives the previous outcome if it still holds. Otherwise it leaves `state.live` fit to plan from, by a GET if need be. */
async function startFromHistory(state: ApplyState): Promise<Outcome | undefined> {
  const isCurrent = isHistoryCurrent(state);
  // Even a redacted copy shows that the object exists.
  if (isCurrent && state.live && state.input.createOnly) return undefined;
  const cached =
    (state.input.recorded.kind === 'unknown' ? undefined : cachedFailure(state)) ??
    (isCurrent && state.live ? cachedInSync(state, state.live) : undefined);
  if (cached || (isCurrent && !(state.live && isOpaque(state, state.live)))) return cached;
  await fetchLive(state);
  return cachedFailure(state);
}

/** A round ends without an outcome when the object has changed meanwhile. The next one plans from the newer copy. */
async function writeUntilInSync(state: ApplyState): Promise<Outcome> {
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const { live } = state;
    try {
      const outcome = live ? await patchLive(state, live) : await createMissing(state);
      if (outcome) return outcome;
    } catch (error) {
      const mayBeStale = error instanceof RejectedRequest && (live ? error.suggestsStaleView() : error.code === 409);
      if (!mayBeStale) throw error;
      await fetchLive(state);
      if (state.live && live && versionOf(state.live) === versionOf(live)) {
        // The copy was not stale. The server may read one of the patch's `test` operations differently than we do, so
        // try once with the resourceVersion as the only guard. If that fails too, the refusal has another cause.
        if (state.form !== 'guarded') throw error;
        state.form = 'pinned';
      }
    }
  }
  throw new RejectedRequest(`the object changed ${MOST_ROUNDS} times while Tidemark was writing it`, 409);
}

async function createMissing(state: ApplyState): Promise<Outcome> {
  const { lastApplied, cause } = state;
  if (lastApplied.expires && lastApplied.manifest === state.manifestDigest) return { kind: 'finished' };
  const contested = contestedOutcome(
    state,
    state.contested.filter(({ path }) => path === WHOLE_OBJECT),
  );
  if (contested && !state.deleted) return contested;

  if (state.dryRun) {
    const manifest = await resolvedManifest(state);
    await createObject(state, manifest, true).catch((error: unknown) => {
      // A missing namespace is no failure in a dry run, since the same bundle may create it.
      if (!(error instanceof RejectedRequest && error.missingNamespace)) throw error;
    });
    // A dry run's reply has made-up addresses and ports, so the manifest is shown in its place.
    return { kind: 'would-create', after: readable(manifest) };
  }

  const schema = await schemaFor(state, undefined, 'write');
  const manifest = await resolvedManifest(state);
  await state.saveIntent({ manifest, schema, applied: {} }, 'create');
  const reply = await createObject(state, manifest, false).catch((error: unknown) => {
    // Someone else has created the object meanwhile, so none of its fields is ours yet.
    if (error instanceof RejectedRequest && error.code === 409) state.withdrawIntent();
    throw error;
  });
  await learnFromReply(state, reply, [{ path: [] }]);
  state.countRepairs([{ path: WHOLE_OBJECT, manager: undefined }]);
  await cacheInSync(state, reply, { extra: [], yielded: [] });
  return { kind: 'created', after: readable(reply), cause, version: versionOf(reply) };
}

/** After a write there is no outcome yet: the reply may hold someone's fresh edit, so the next round compares it too. */
async function patchLive(state: ApplyState, live: JsonObject): Promise<Outcome | undefined> {
  const untouchable = state.writes.length === 0 || state.deleted ? reasonNotToTouch(state, live) : undefined;
  if (untouchable) return untouchable;

  const { input, plan } = await planPatch(state, live);
  state.noteTheirs(live, plan.report);
  if (!plan.edit) {
    state.markApplied(input);
    return finalOutcome(state, live, plan.report);
  }

  await state.saveIntent(input, 'patch');
  let sent;
  try {
    sent = await sendPatch(state, input, plan);
  } catch (error) {
    if (!(error instanceof RejectedRequest)) throw error;
    if (spareHandEdits(state, plan.report, error)) return patchLive(state, live);
    return recreateOrThrow(state, input, error);
  }
  // A dry run keeps the resourceVersion, so another one means that history's copy was stale. A diff against that copy
  // would show other people's changes as ours.
  if (state.dryRun && !state.fetched && versionOf(sent.reply) !== versionOf(live)) {
    await fetchLive(state);
    return undefined;
  }
  const { drift } = sent.plan.report;
  await learnFromReply(state, sent.reply, drift);
  state.webhooksChecked = true;
  if (!sameContent(live, sent.reply)) {
    state.writes.push({ ...sent, live });
    state.countRepairs(drift.map(({ path, manager, pair }) => ({ path: printPath(path), manager, pair })));
  }
  if (state.dryRun) return finalOutcome(state, live, sent.plan.report);
  state.live = sent.reply;
  return undefined;
}

function reasonNotToTouch(state: ApplyState, live: JsonObject): Outcome | undefined {
  if (getIn(live, 'metadata', 'deletionTimestamp')) return { kind: 'terminating' };
  if (state.input.createOnly) {
    state.markFound(live);
    return { kind: 'unchanged', version: versionOf(live), extra: [], yielded: [] };
  }
  if (isPausedByAnnotation(live)) return { kind: 'paused' };
  const other = state.input.observe ? undefined : state.otherTool(live);
  return other && { kind: 'refused', tool: other.tool, message: `${other.tool} manages it: ${other.sign}` };
}

/** Notes what the server made of the values that were just sent, so that the difference is never taken for drift. */
async function learnFromReply(
  state: ApplyState,
  reply: JsonObject,
  written: readonly Pick<FieldDrift, 'path'>[],
): Promise<void> {
  const input = await mergeInputFor(state, reply);
  state.noteNormalized(reply, learnNormalizations(written, merge({ ...input, applied: {} }).report));
  state.markApplied(input, 'written');
}

async function finalOutcome(state: ApplyState, live: JsonObject, report: MergeReport): Promise<Outcome> {
  const skipped = new Set(report.ignored.filter(({ reason }) => reason === CONTESTED).map(({ path }) => path));
  const contested = contestedOutcome(
    state,
    state.contested.filter(({ path }) => skipped.has(path)),
  );
  if (contested) return contested;
  const unmanaged = leftAloneIn(state, report);
  const [first, ...later] = state.writes;
  const refused = removalFailure(state);
  if (refused && !first) throw refused;
  const change = first && { ...changeOf(state, first, later), ...(refused && { shortfall: refused.message }) };
  if (change && state.dryRun) return { kind: 'would-patch', ...change, ...unmanaged };
  if (!refused) await cacheInSync(state, live, unmanaged);
  const version = versionOf(live);
  return change ? { kind: 'patched', version, ...change, ...unmanaged } : { kind: 'unchanged', version, ...unmanaged };
}

import { isPausedByAnnotation } from '../kube/annotations.ts';
import { getIn, type JsonObject } from '../kube/json.ts';
import type { PatchForm } from '../patch/encode.ts';
import { printPath } from '../patch/field.ts';
import type { Ledger } from '../patch/ownership.ts';
import { merge, type MergeInput, type MergePlan } from '../patch/merge.ts';
import { Attempt, HELD, versionOf } from './state.ts';
import { WHOLE_OBJECT } from './contested.ts';
import {
  historyIsCurrent,
  isOpaque,
  recallFailure,
  recallInSync,
  rememberFailure,
  rememberInSync,
} from './cached-outcome.ts';
import { Rejection } from './errors.ts';
import { relearn } from './webhooks.ts';
import { changeOf, contested, findingsOf, readable, sameContent, type Effect } from './outcome.ts';
import { createObject, fetchObject } from './requests.ts';
import { sendPlan } from './send.ts';
import type { Converged, ConvergeInput, Outcome } from './types.ts';

const MOST_ROUNDS = 6;

/** What the rounds of one attempt know of the object. */
interface View {
  live: JsonObject | undefined;
  /** It came from the cluster, not from history. */
  fetched: boolean;
  form: PatchForm;
  effects: Effect[];
  /** A write or a dry run has shown what webhooks do to it now. */
  relearned: boolean;
}

/** Brings one object to its manifest. Throws only `Unreachable` and what the input's callbacks throw. */
export async function converge(input: ConvergeInput): Promise<Converged> {
  const attempt = new Attempt(input);
  const live = input.live.kind === 'found' ? input.live.object : undefined;
  const view: View = { live, fetched: false, form: 'guarded', effects: [], relearned: false };
  const outcome = await decide(attempt, view).catch((error: unknown) => {
    if (error instanceof Rejection) return rememberFailure(attempt, view.live, error);
    throw error;
  });
  const memory = attempt.result();
  const warnings = memory?.warnings?.texts;
  const managedBy = input.observe && view.live ? attempt.otherTool(view.live)?.tool : undefined;
  return { outcome: { ...outcome, ...(warnings && { warnings }), ...(managedBy && { managedBy }) }, memory };
}

async function decide(attempt: Attempt, view: View): Promise<Outcome> {
  const { live: recorded } = attempt.input;
  const current = historyIsCurrent(attempt);
  const recalled =
    (recorded.kind === 'unknown' ? undefined : recallFailure(attempt, view.live)) ??
    (current && view.live ? recallInSync(attempt, view.live) : undefined);
  if (recalled) return recalled;

  if (!current || (view.live && isOpaque(attempt, view.live))) {
    await refresh(attempt, view);
    const failed = recallFailure(attempt, view.live);
    if (failed) return failed;
  }

  for (let round = 0; round < MOST_ROUNDS; round++) {
    const { live } = view;
    try {
      const outcome = live ? await update(attempt, view, live) : await create(attempt);
      if (outcome) return outcome;
    } catch (error) {
      if (!(error instanceof Rejection) || !error.suggestsStaleView() || (!live && error.code !== 409)) throw error;
      await refresh(attempt, view);
      if (view.live && live && versionOf(view.live) === versionOf(live)) {
        // Nothing changed, so the server reads some guard otherwise than we do, or it refuses for another reason.
        if (view.form !== 'guarded') throw error;
        view.form = 'pinned';
      }
    }
  }
  throw new Rejection(`the object changed ${MOST_ROUNDS} times while Tidemark was writing it`, 409);
}

async function refresh(attempt: Attempt, view: View): Promise<void> {
  view.live = await fetchObject(attempt.input);
  view.fetched = true;
}

async function create(attempt: Attempt): Promise<Outcome> {
  const { memory, cause } = attempt;
  if (memory.expires && memory.manifest === attempt.manifestDigest) return { kind: 'finished' };
  const held = contested(attempt.held.filter(({ path }) => path === WHOLE_OBJECT));
  if (held) return held;

  if (attempt.dryRun) {
    const manifest = await attempt.manifest();
    await createObject(attempt, manifest, true).catch((error: unknown) => {
      // The same bundle may bring the namespace.
      if (!(error instanceof Rejection && error.missingNamespace)) throw error;
    });
    // The reply has made-up addresses and ports, so it is not what would be created.
    return { kind: 'would-create', after: readable(manifest) };
  }

  await attempt.intend(await attempt.shape(undefined, 'write'), {}, true);
  const reply = await createObject(attempt, await attempt.manifest(), false).catch((error: unknown) => {
    // Someone else's object is there. None of its fields is ours yet.
    if (error instanceof Rejection && error.code === 409) attempt.withdrawIntent();
    throw error;
  });
  await attempt.learn(reply, [{ path: [] }]);
  attempt.countRepair([{ path: WHOLE_OBJECT, manager: undefined }]);
  await rememberInSync(attempt, reply, { extra: [], yielded: [] });
  return { kind: 'created', after: readable(reply), cause, version: versionOf(reply) };
}

/** One round. With no outcome, the next round looks at the reply, which may hold someone's fresh edit. */
async function update(attempt: Attempt, view: View, live: JsonObject): Promise<Outcome | undefined> {
  const barrier = view.effects.length === 0 ? barrierOf(attempt, live) : undefined;
  if (barrier) return barrier;

  const { input, plan } = await planFor(attempt, view, live);
  attempt.noteTheirs(live, plan.ledger);
  if (!plan.edit) {
    attempt.accept(input);
    return conclude(attempt, view, live, plan.ledger);
  }

  await attempt.intend(input.shape, input.applied);
  const sent = await sendPlan(attempt, input, plan, view.form);
  // A dry run keeps the version. With another one, comparing the reply would show others' changes as ours.
  if (attempt.dryRun && !view.fetched && versionOf(sent.reply) !== versionOf(live)) {
    await refresh(attempt, view);
    return undefined;
  }
  const { differences } = sent.plan.ledger;
  await attempt.learn(sent.reply, differences);
  view.relearned = true;
  if (!sameContent(live, sent.reply)) {
    view.effects.push({ ...sent, live });
    attempt.countRepair(differences.map(({ path, manager, pair }) => ({ path: printPath(path), manager, pair })));
  }
  if (attempt.dryRun) return conclude(attempt, view, live, sent.plan.ledger);
  view.live = sent.reply;
  return undefined;
}

async function planFor(
  attempt: Attempt,
  view: View,
  live: JsonObject,
): Promise<{ input: MergeInput; plan: MergePlan }> {
  let input = await attempt.mergeInput(live, 'compare');
  let plan = merge(input);
  if (plan.edit && (await attempt.shape(live, 'write')) !== input.shape) {
    input = await attempt.mergeInput(live, 'compare');
    plan = merge(input);
  }
  const { rewritten, ambiguous, settled } = plan.ledger;
  const doubted = ambiguous || (rewritten.size > 0 && (attempt.input.asked || input.revised));
  if (!doubted || view.relearned) return { input, plan };

  const pairs = await relearn(attempt, input, plan.ledger, view.form);
  if (pairs === undefined) return { input, plan };
  view.relearned = true;
  attempt.noteSettled(live, pairs);
  if (pairs.length < settled.size && !ambiguous) attempt.cause = 'manifest';
  input = await attempt.mergeInput(live, 'compare');
  return { input, plan: merge(input) };
}

function barrierOf(attempt: Attempt, live: JsonObject): Outcome | undefined {
  if (getIn(live, 'metadata', 'deletionTimestamp')) return { kind: 'terminating' };
  if (isPausedByAnnotation(live)) return { kind: 'paused' };
  const other = attempt.input.observe ? undefined : attempt.otherTool(live);
  return other && { kind: 'refused', tool: other.tool, message: `${other.tool} manages it: ${other.sign}` };
}

async function conclude(attempt: Attempt, { effects }: View, live: JsonObject, ledger: Ledger): Promise<Outcome> {
  const wasHeld = new Set(ledger.yielded.filter(({ reason }) => reason === HELD).map(({ path }) => path));
  const held = contested(attempt.held.filter(({ path }) => wasHeld.has(path)));
  if (held) return held;
  const findings = findingsOf(ledger);
  const [first, ...later] = effects;
  if (first && attempt.dryRun) return { kind: 'would-patch', ...changeOf(attempt, first, later), ...findings };
  await rememberInSync(attempt, live, findings);
  const version = versionOf(live);
  if (first) return { kind: 'patched', version, ...changeOf(attempt, first, later), ...findings };
  return { kind: 'unchanged', version, ...findings };
}

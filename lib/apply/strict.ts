// `--strict`. lib/patch/hand-edits.ts has the rules for what it removes. This file deals with a server that refuses a
// removal: one field that cannot go must not hold up the rest of the patch, and is never a reason to recreate an object.
import { listSome } from '../common/text.ts';
import type { JsonObject } from '../kube/json.ts';
import { shownPath } from '../kube/redactor.ts';
import { stepsIn } from '../patch/conflicts.ts';
import { pathId, printPath, type Field, type PathStep } from '../patch/field.ts';
import { handEditRules, type HandEditRules } from '../patch/hand-edits.ts';
import type { MergeReport } from '../patch/ownership.ts';
import type { Schema } from '../patch/schema.ts';
import { inheritedFields } from './adoption.ts';
import type { RejectedRequest } from './errors.ts';
import type { ApplyState } from './state.ts';

/** After this many refusals, all the hand edits that are left stay. */
const MOST_REFUSALS = 3;

/** The rules for the merge, or undefined without `--strict`. */
export function strictRules(
  { input, refusedRemovals }: ApplyState,
  { live, schema, predecessors }: { live: JsonObject; schema: Schema; predecessors: readonly string[] },
  isIgnored: (field: Field) => boolean,
): HandEditRules | undefined {
  if (input.strict === undefined) return undefined;
  const refused = new Set(refusedRemovals.flatMap(({ paths }) => paths.map(pathId)));
  return handEditRules({
    live,
    predecessors,
    appliedByKubectl: predecessors.length > 0 ? inheritedFields(live, schema, false) : {},
    keptKeys: input.strict.keptKeys,
    // An observed object may well be kept by `kubectl apply`, whose annotation is then no drift.
    keepsLastApplied: input.observe === true,
    isIgnored: (field) => isIgnored(field) || (refused.size > 0 && refused.has(pathId(field.path))),
  });
}

/**
 * Leaves out of the next plan the removals that may be why a patch was refused: those that the server names, or else all
 * of them. Gives false if the patch had none.
 */
export function spareHandEdits(state: ApplyState, { handEdits }: MergeReport, rejection: RejectedRequest): boolean {
  if (handEdits.length === 0 || ![400, 403, 422].includes(rejection.code) || rejection.suggestsStaleView())
    return false;
  const blamed = rejection.causes().flatMap(({ field }) => (field === '' ? [] : [stepsIn(field)]));
  const named = handEdits.filter((path) => blamed.some((steps) => overlaps(path, steps)));
  const paths = named.length > 0 && state.refusedRemovals.length < MOST_REFUSALS ? named : handEdits;
  state.refusedRemovals.push({ paths, rejection });
  return true;
}

function overlaps(path: readonly PathStep[], steps: readonly string[]): boolean {
  return path.slice(0, steps.length).every(({ at }, depth) => String(at) === steps[depth]);
}

/** Why some hand edits are still there, once all else is in sync. */
export function removalFailure({ input, refusedRemovals }: ApplyState): RejectedRequest | undefined {
  const [first] = refusedRemovals;
  if (first === undefined) return undefined;
  const fields = listSome(
    refusedRemovals.flatMap(({ paths }) => paths.map((path) => shownPath(printPath(path), 200, input.redactor))),
  );
  return first.rejection.reworded(
    `--strict cannot remove ${fields} (put it in the manifest, or apply with --ignore): ${first.rejection.message}`,
  );
}

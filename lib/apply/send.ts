import { conflictingFields, type Cause } from '../patch/conflicts.ts';
import { encode } from '../patch/encode.ts';
import { pathId } from '../patch/field.ts';
import { merge, type MergeInput, type MergePlan } from '../patch/merge.ts';
import { RejectedRequest } from './errors.ts';
import { writeObject } from './requests.ts';
import type { ApplyState, SentPatch } from './state.ts';

type Accepted = Omit<SentPatch, 'live'>;

const MOST_DRY_RUNS = 12;

/**
 * Sends a patch. If the server refuses it because of a field that no manifest named, this removes that field too:
 *
 *   the manifest sets strategy.type: Recreate, and the object still has the default strategy.rollingUpdate
 */
export async function sendPatch(state: ApplyState, input: MergeInput, plan: MergePlan): Promise<Accepted> {
  async function send(next: MergePlan, dryRun: boolean): Promise<Accepted | RejectedRequest> {
    const edit = next.edit ?? { kind: 'object', members: new Map() };
    for (let request = encode(input.live, edit, state.form); ; request = encode(input.live, edit, 'put')) {
      try {
        return { plan: next, request, reply: await writeObject(state, request, dryRun) };
      } catch (error) {
        if (!(error instanceof RejectedRequest)) throw error;
        // A patch can be larger than its object. If the server or a proxy refuses its size, the object is sent whole.
        if (error.code !== 413 || request.form === 'put') return error;
      }
    }
  }

  /** Others' fields may give way to a manifest, but never to a removal that only `--strict` wants. */
  async function isManifestRefused(): Promise<boolean> {
    if (plan.report.handEdits.length === 0) return true;
    const lenient = merge({ ...input, strict: undefined });
    return lenient.edit !== undefined && (await send(lenient, true)) instanceof RejectedRequest;
  }

  let result = await send(plan, state.dryRun);
  if (result instanceof RejectedRequest && result.code === 422 && (await isManifestRefused())) {
    const cured = await withoutConflicts(input, plan, result, (trial) => send(trial, true));
    if (cured) result = state.dryRun ? cured : await send(cured.plan, false);
  }
  if (result instanceof RejectedRequest) throw result;
  return result;
}

/**
 * Looks for the unmanaged fields that the server objects to, by dry runs without each candidate in turn. A field stays
 * out only if that ends one of the server's complaints. Gives undefined unless a dry run passes in the end.
 */
async function withoutConflicts(
  input: MergeInput,
  plan: MergePlan,
  rejection: RejectedRequest,
  dryRun: (plan: MergePlan) => Promise<Accepted | RejectedRequest>,
): Promise<Accepted | undefined> {
  let conflicting: string[] = [];
  let causes = rejection.causes();
  let queue = conflictingFields(plan.report.unmanaged, causes);
  for (let runs = 0; runs < MOST_DRY_RUNS; runs++) {
    const suspect = queue.shift();
    if (suspect === undefined) break;
    const without = [...conflicting, pathId(suspect.path)];
    const trial = merge({ ...input, conflicting: new Set(without) });
    const result = await dryRun(trial);
    if (!(result instanceof RejectedRequest)) return result;
    if (result.suggestsStaleView() || result.code >= 500) throw result;
    if (result.code === 422 && endsComplaint(causes, result.causes())) {
      [conflicting, causes] = [without, result.causes()];
      queue = conflictingFields(trial.report.unmanaged, causes);
    }
  }
  return undefined;
}

/** Removing a list element changes the indexes in the server's complaints, so they are counted and not compared. */
function endsComplaint(before: Cause[], after: Cause[]): boolean {
  const isGone = ({ message }: Cause): boolean => after.every((other) => other.message !== message);
  return after.length < before.length || before.some((cause) => cause.field === '' && isGone(cause));
}

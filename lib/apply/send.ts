import type { JsonObject } from '../kube/json.ts';
import { conflictingFields, type Cause } from '../patch/conflicts.ts';
import { encode, type PatchForm, type PatchRequest } from '../patch/encode.ts';
import { pathId } from '../patch/field.ts';
import { merge, type MergeInput, type MergePlan } from '../patch/merge.ts';
import type { Attempt } from './state.ts';
import { Rejection } from './errors.ts';
import { writeObject } from './requests.ts';

export interface Sent {
  plan: MergePlan;
  write: PatchRequest;
  reply: JsonObject;
}

const MOST_DRY_RUNS = 12;

/** Sends a plan. If the server refuses it because of a leftover, sends it again without that leftover. */
export async function sendPlan(attempt: Attempt, input: MergeInput, plan: MergePlan, form: PatchForm): Promise<Sent> {
  async function send(next: MergePlan, dryRun: boolean): Promise<Sent | Rejection> {
    const edit = next.edit ?? { kind: 'object', members: new Map() };
    for (let write = encode(input.live, edit, form); ; write = encode(input.live, edit, 'put')) {
      try {
        return { plan: next, write, reply: await writeObject(attempt, write, dryRun) };
      } catch (error) {
        if (!(error instanceof Rejection)) throw error;
        // A server, or a proxy before it, may have lower limits than the usual ones.
        if (error.code !== 413 || write.form === 'put') return error;
      }
    }
  }

  let result = await send(plan, attempt.dryRun);
  if (result instanceof Rejection && result.code === 422) {
    const cured = await withoutClashes(input, plan, result, (trial) => send(trial, true));
    if (cured) result = attempt.dryRun ? cured : await send(cured.plan, false);
  }
  if (result instanceof Rejection) throw result;
  return result;
}

/**
 * Tries the object without each suspect in turn. One stays out only if that ends a complaint of the server's, and
 * nothing is removed for real unless a dry run passes.
 */
async function withoutClashes(
  input: MergeInput,
  plan: MergePlan,
  rejection: Rejection,
  dryRun: (plan: MergePlan) => Promise<Sent | Rejection>,
): Promise<Sent | undefined> {
  let evicted: string[] = [];
  let causes = rejection.causes();
  let queue = conflictingFields(plan.ledger.leftovers, causes);
  for (let runs = 0; runs < MOST_DRY_RUNS; runs++) {
    const suspect = queue.shift();
    if (suspect === undefined) break;
    const without = [...evicted, pathId(suspect.path)];
    const trial = merge({ ...input, evicted: new Set(without) });
    const result = await dryRun(trial);
    if (!(result instanceof Rejection)) return result;
    if (result.suggestsStaleView() || result.code >= 500) throw result;
    if (result.code === 422 && endsComplaint(causes, result.causes())) {
      [evicted, causes] = [without, result.causes()];
      queue = conflictingFields(trial.ledger.leftovers, causes);
    }
  }
  return undefined;
}

/** Removing an element renumbers the fields that the server names, so those complaints can only be counted. */
function endsComplaint(before: Cause[], after: Cause[]): boolean {
  const isGone = ({ message }: Cause): boolean => after.every((other) => other.message !== message);
  return after.length < before.length || before.some((cause) => cause.field === '' && isGone(cause));
}

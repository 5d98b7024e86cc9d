import type { JsonObject } from '../kube/json.ts';
import { encode, type PatchForm } from '../patch/encode.ts';
import type { Ledger } from '../patch/ownership.ts';
import { merge, type MergeInput } from '../patch/merge.ts';
import type { Attempt } from './state.ts';
import { Rejection } from './errors.ts';
import { writeObject } from './requests.ts';

/**
 * Finds out by a dry run whether webhooks still make the changes that were settled, and gives the pairs that stand.
 * Undefined if the server gave no answer to that.
 *
 *   settled: web:1 is stored as mirror/web:1.   The dry run stores web:1.   So the pair goes, and web:1 is written.
 */
export async function relearn(
  attempt: Attempt,
  input: MergeInput,
  ledger: Ledger,
  form: PatchForm,
): Promise<string[] | undefined> {
  const pairs = [...ledger.settled];
  const routine = new Set(pairs.filter((pair) => !ledger.rewritten.has(pair)));
  const { edit } = merge({ ...input, settled: routine });
  if (edit === undefined) return pairs;
  let reply: JsonObject;
  try {
    reply = await writeObject(attempt, encode(input.live, edit, form), true);
  } catch (error) {
    if (!(error instanceof Rejection)) throw error;
    // A value that may not be changed, such as a Job's image, stays as the webhook left it.
    return error.suggestsStaleView() || error.code === 429 || error.code >= 500 ? undefined : pairs;
  }
  const afterwards = merge({ ...input, live: reply, applied: {}, settled: routine }).ledger;
  const repeated = new Set(afterwards.differences.map(({ pair }) => pair));
  return pairs.filter((pair) => routine.has(pair) || repeated.has(pair));
}

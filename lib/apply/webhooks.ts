import type { JsonObject } from '../kube/json.ts';
import { encode } from '../patch/encode.ts';
import { merge, type MergeInput } from '../patch/merge.ts';
import type { MergeReport } from '../patch/ownership.ts';
import { RejectedRequest } from './errors.ts';
import { writeObject } from './requests.ts';
import type { ApplyState } from './state.ts';

/**
 * Finds out by a dry run whether mutating webhooks still make the changes that they once made. Gives the normalizations
 * that are still true, or undefined if the server did not answer the question.
 *
 *   known: web:1 is stored as mirror/web:1.   The dry run stores web:1.   So that is forgotten, and web:1 is written.
 */
export async function recheckWebhooks(
  state: ApplyState,
  input: MergeInput,
  report: MergeReport,
): Promise<string[] | undefined> {
  const pairs = [...report.normalized];
  const routine = new Set(pairs.filter((pair) => !report.rewritten.has(pair)));
  const { edit } = merge({ ...input, normalized: routine });
  if (edit === undefined) return pairs;
  let reply: JsonObject;
  try {
    reply = await writeObject(state, encode(input.live, edit, state.form), true);
  } catch (error) {
    if (!(error instanceof RejectedRequest)) throw error;
    // Any other refusal means that the value cannot be changed, as a Job's image cannot. It stays as the webhook left
    // it.
    return error.suggestsStaleView() || error.code === 429 || error.code >= 500 ? undefined : pairs;
  }
  const afterwards = merge({ ...input, live: reply, applied: {}, normalized: routine }).report;
  const repeated = new Set(afterwards.drift.map(({ pair }) => pair));
  return pairs.filter((pair) => routine.has(pair) || repeated.has(pair));
}

import { getIn } from '../kube/json.ts';
import { printPath } from '../patch/field.ts';
import { merge } from '../patch/merge.ts';
import { Attempt } from './state.ts';
import { historyIsCurrent, isOpaque, recallInSync } from './cached-outcome.ts';
import { fetchObject } from './requests.ts';
import type { ConvergeInput } from './types.ts';

const MOST_FIELDS = 20;

/**
 * How an object differs from a manifest that was applied before, in words. Undefined if it does not. This sends no
 * write and no dry run, so it is what a pause still allows.
 */
export async function describeDrift(input: ConvergeInput): Promise<string | undefined> {
  const attempt = new Attempt(input);
  const { live: recorded } = input;
  const current = historyIsCurrent(attempt);
  let live = recorded.kind === 'found' ? recorded.object : undefined;
  if (current && live && recallInSync(attempt, live)) return undefined;
  if (!current || (live && isOpaque(attempt, live))) live = await fetchObject(input);

  if (live === undefined) return attempt.memory.expires ? undefined : 'it does not exist';
  if (getIn(live, 'metadata', 'deletionTimestamp')) return 'it is being deleted';
  const { edit, ledger } = merge(await attempt.mergeInput(live, 'compare'));
  if (edit === undefined) return undefined;
  const fields = new Set(ledger.differences.slice(0, MOST_FIELDS).map(({ path }) => printPath(path).slice(0, 100)));
  return `it differs in ${[...fields].join(', ')}`;
}

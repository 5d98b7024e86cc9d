import { getIn } from '../kube/json.ts';
import { shownPath } from '../kube/redactor.ts';
import { printPath } from '../patch/field.ts';
import { merge } from '../patch/merge.ts';
import { cachedInSync, isHistoryCurrent, isOpaque } from './cached-outcome.ts';
import { ABSENCE, differsIn } from '../patch/drift-reason.ts';
import { mergeInputFor } from './plan.ts';
import { fetchObject } from './requests.ts';
import { ApplyState } from './state.ts';
import type { ApplyInput } from './types.ts';

const MOST_FIELDS = 20;

/**
 * Says in words how an object differs from its manifest, or gives undefined if it does not. This sends no write and no
 * dry run, so it may be used during a pause.
 */
export async function describeDrift(input: ApplyInput): Promise<string | undefined> {
  const state = new ApplyState(input);
  const current = isHistoryCurrent(state);
  let { live } = state;
  if (current && live && cachedInSync(state, live)) return undefined;
  if (!current || (live && !input.createOnly && isOpaque(state, live))) live = await fetchObject(input);

  if (live === undefined) return state.lastApplied.expires ? undefined : ABSENCE.missing;
  if (getIn(live, 'metadata', 'deletionTimestamp')) return ABSENCE.terminating;
  if (input.createOnly) return undefined;
  const { edit, report } = merge(await mergeInputFor(state, live));
  if (edit === undefined) return undefined;
  const fields = new Set(
    report.drift.slice(0, MOST_FIELDS).map(({ path }) => shownPath(printPath(path), 100, input.redactor)),
  );
  return differsIn(fields);
}

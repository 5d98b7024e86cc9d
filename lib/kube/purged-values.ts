// A purge leaves HIDDEN and no digest, so nothing can be said of the value that was there.
import { leavesOf, notedDigestsIn, pointerTo, setIn } from './hide-values.ts';
import { getIn, isObject, listIn, printJson, type JsonObject } from './json.ts';
import { HIDDEN, placeholderIn } from './sensitive.ts';

export function hasPurgedValues(recorded: JsonObject): boolean {
  const text = printJson(recorded);
  return text.includes(HIDDEN) || text.includes(btoa(HIDDEN));
}

/** Edits both objects so that they agree wherever `recorded` has a purged value and `live` has any. */
export function ignorePurgedValues(recorded: JsonObject, live: JsonObject): void {
  if (!hasPurgedValues(recorded)) return;
  const noted = notedDigestsIn(recorded);
  for (const { at, value } of leavesOf(live)) {
    const shown = getIn(noted, pointerTo(at)) ?? getIn(recorded, ...at);
    if (placeholderIn(shown) === HIDDEN) setIn(recorded, at, value);
  }
  // These name list elements by their values, and all the purged ones have become one.
  const owners = listIn(live, 'metadata', 'managedFields');
  for (const [i, entry] of listIn(recorded, 'metadata', 'managedFields').entries()) {
    if (isObject(entry) && hasPurgedValues(entry)) entry.fieldsV1 = getIn(owners[i], 'fieldsV1') ?? null;
  }
}

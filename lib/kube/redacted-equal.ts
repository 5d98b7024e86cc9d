import { REDACTED_ANNOTATION } from './annotations.ts';
import {
  editElementKeys,
  HIDDEN_NUMBER,
  leavesOf,
  notedDigestsIn,
  pointerTo,
  setIn,
  type DigestOf,
} from './hide-values.ts';
import { getIn, isObject, jsonEqual, type Json, type JsonObject } from './json.ts';
import { placeholderIn } from './sensitive.ts';

/**
 * Whether `recorded` is `live` with some values redacted, whichever rules or purges chose them. Each digest is checked,
 * so a difference in a hidden value is found too. Both objects are edited.
 */
export function equalsOnceRevealed(recorded: JsonObject, live: JsonObject, digestOf: DigestOf): boolean {
  const values = new Map<string | undefined, Json>();
  const learn = (value: Json): Json => {
    values.set(digestOf(value), value);
    return value;
  };
  const leaves = leavesOf(live);
  for (const value of new Set(leaves.map((leaf) => leaf.value))) learn(value);
  editElementKeys(live, learn);
  const reveal = (value: Json): Json => values.get(placeholderIn(value)) ?? value;

  const noted = notedDigestsIn(recorded);
  for (const { at, value } of noted === undefined ? [] : leaves) {
    const shown = getIn(recorded, ...at);
    if ((shown === null || shown === HIDDEN_NUMBER) && getIn(noted, pointerTo(at)) === digestOf(value))
      setIn(recorded, at, value);
  }
  // The live object can hold digests too, if someone has applied a recorded copy.
  for (const object of [recorded, live]) {
    if (noted !== undefined) dropNote(object);
    for (const { at, value } of leavesOf(object)) if (placeholderIn(value)) setIn(object, at, reveal(value));
    editElementKeys(object, reveal);
  }
  return jsonEqual(recorded, live);
}

function dropNote({ metadata }: JsonObject): void {
  if (!isObject(metadata) || !isObject(metadata.annotations)) return;
  delete metadata.annotations[REDACTED_ANNOTATION];
  if (Object.keys(metadata.annotations).length === 0) delete metadata.annotations;
}

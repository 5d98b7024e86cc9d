// Guesses what a user meant by a path that matches nothing:
//
//   data.db.pass  →  data["db.pass"]        password  →  data.password
import type { FieldPath } from './field-path.ts';
import { leavesAt, withNotedDigests } from './hide-values.ts';
import type { JsonObject } from './json.ts';
import { HIDDEN } from './sensitive.ts';

/** The number of guesses grows with the square of a path's length. */
const LONGEST_PATH = 16;

export function hasValueAt(object: JsonObject, path: FieldPath): boolean {
  return leavesAt(withNotedDigests(object), path, () => HIDDEN).length > 0;
}

/** A path like this one at which the object has a value, as a user would type it. */
export function likelyPath(object: JsonObject, path: FieldPath): string | undefined {
  if (path.length > LONGEST_PATH) return undefined;
  const spellings = [path, ...withKeysJoined(path)];
  const guesses = [[], [{ key: 'data' }], [{ key: 'spec' }]].flatMap((top) => spellings.map((one) => [...top, ...one]));
  const shown = withNotedDigests(object);
  const found = guesses.find((guess) => hasValueAt(shown, guess));
  return found?.map(printSelector).join('').replace(/^\./, '');
}

function* withKeysJoined(path: FieldPath): Generator<FieldPath> {
  for (let from = 0; from < path.length; from++) {
    const keys: string[] = [];
    for (const step of path.slice(from)) {
      if (typeof step !== 'object' || !('key' in step)) break;
      if (keys.push(step.key) > 1) yield path.toSpliced(from, keys.length, { key: keys.join('.') });
    }
  }
}

function printSelector(step: FieldPath[number]): string {
  if (typeof step !== 'object') return step === 'any' ? '[*]' : `[${step}]`;
  if (!('key' in step)) return `[${step.field}=${step.value}]`;
  return /^[\w-]*\w$/.test(step.key) ? `.${step.key}` : `[${JSON.stringify(step.key)}]`;
}

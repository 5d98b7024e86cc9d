// The grammar of the paths that `changes` and `status` print, and that `--ignore`, `--redact` and `purge` take.
import type { StatusError } from '../common/errors.ts';

/** One step of a path. It selects a key, the list elements whose `field` has some value, or everything. */
export type Selector = { key: string } | { field: string; value: string } | 'any';

/** A path whose steps may also be positions in a list. */
export type FieldPath = (Selector | number)[];

/** Makes the error for a text, from the end of a sentence about it, such as "is too long". */
export type ErrorFor = (why: string) => StatusError;

const MAX_LENGTH = 1000;
// A name may hold colons (`system:metrics`), so the path starts after the last one that is outside brackets.
const RULE = /^(\*|[A-Za-z][A-Za-z0-9.-]*)(?:\/([^[\]/]+))?:([^:[]*(?:\[.*)?)$/s;
const STEP = /\.([^.[\]"\s]+)|\["((?:[^"\\]|\\["\\])*)"\]|\[([^=[\]"]+)=([^\]]*)\]|\[\*\]|\[(\d{1,9})\]/y;

/** Splits `KIND[/NAME]:PATH`. */
export function splitRule(text: string, refuse: ErrorFor): { kind: string; name: string | undefined; path: string } {
  if (text.length > MAX_LENGTH) throw refuse(`is longer than ${MAX_LENGTH} characters`);
  const [, kind, name, path] = RULE.exec(text) ?? [];
  if (kind === undefined || !path) throw refuse('needs a kind and a path');
  return { kind, name, path };
}

/** Reads `data.password`, `data["app.conf"]`, `spec.containers[name=web].args[2]` or `webhooks[*].clientConfig`. */
export function parseFieldPath(text: string, refuse: ErrorFor, { positions }: { positions: boolean }): FieldPath {
  if (text.length > MAX_LENGTH) throw refuse(`is longer than ${MAX_LENGTH} characters`);
  if (text === '') throw refuse('is empty');
  if (text.startsWith('/')) throw refuse('has a JSON Pointer for a path');
  const source = /^[.[]/.test(text) ? text : `.${text}`;
  const path: FieldPath = [];
  for (STEP.lastIndex = 0; STEP.lastIndex < source.length;) {
    const rest = source.slice(STEP.lastIndex);
    const [step, key, quoted, field, value = '', position] = STEP.exec(source) ?? [];
    if (step === undefined || (position !== undefined && !positions)) {
      throw refuse(`cannot be read from ${JSON.stringify(rest.slice(0, 40))}`);
    }
    if (position !== undefined) path.push(Number(position));
    else if (quoted !== undefined) path.push({ key: quoted.replace(/\\(.)/g, '$1') });
    else if (field !== undefined) path.push({ field, value });
    else path.push(key === undefined || key === '*' ? 'any' : { key });
  }
  return path;
}

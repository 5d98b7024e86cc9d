import { StatusError } from '../common/errors.ts';

/** JSON as Kubernetes holds it: an integer that a double cannot hold exactly is a bigint. */
export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

/** Deeper input is refused, so that code may recurse over any parsed value. */
export const MAX_DEPTH = 200;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Follows only own properties, because `constructor` and `__proto__` are legal ConfigMap keys. */
export function getIn(value: Json | undefined, ...path: readonly (string | number)[]): Json | undefined {
  let at = value;
  for (const step of path) {
    if (typeof step === 'number') at = Array.isArray(at) ? at[step] : undefined;
    else at = isObject(at) && Object.hasOwn(at, step) ? at[step] : undefined;
  }
  return at;
}

export function textIn(value: Json | undefined, ...path: readonly (string | number)[]): string | undefined {
  const found = getIn(value, ...path);
  return typeof found === 'string' ? found : undefined;
}

export function listIn(value: Json | undefined, ...path: readonly (string | number)[]): Json[] {
  const found = getIn(value, ...path);
  return Array.isArray(found) ? found : [];
}

/** Does `object[key] = value` in a way that is safe for the key `__proto__`. */
export function setOwn(object: JsonObject, key: string, value: Json): void {
  Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

export function jsonEqual(a: Json | undefined, b: Json | undefined): boolean {
  if (a === b) return true;
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length && a.every((x, i) => jsonEqual(x, b[i]));
  if (!isObject(a) || !isObject(b)) return false;
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => jsonEqual(a[key], getIn(b, key)));
}

const MAY_HOLD_LONG_INTEGER = /(?:^|[:,[])\s*-?\d{16}/;

/** Parses JSON without rounding large integers. The error never quotes the text, which may be a Secret. */
export function parseJson(input: string | Buffer): Json {
  const value = parseUnlessTooDeep(input);
  if (value === undefined) throw new StatusError(`JSON is nested more than ${MAX_DEPTH} levels deep`);
  return value;
}

/** For a caller that must go on when the input is nested too deep. */
export function parseUnlessTooDeep(input: string | Buffer): Json | undefined {
  const text = input.toString();
  const value = parseAnyDepth(text);
  if (isTooDeep(value, 1)) return undefined;
  return MAY_HOLD_LONG_INTEGER.test(text) ? parseLongIntegers(text) : value;
}

/** Nothing may recurse over the result, and its large integers are rounded. */
export function parseAnyDepth(input: string | Buffer): Json {
  try {
    return JSON.parse(input.toString()) as Json;
  } catch (error) {
    const position = error instanceof Error ? / at position \d+/.exec(error.message)?.[0] : undefined;
    throw new StatusError(`not valid JSON${position ?? ''}`);
  }
}

function isTooDeep(value: Json, depth: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  if (depth > MAX_DEPTH) return true;
  for (const child of Array.isArray(value) ? value : Object.values(value)) if (isTooDeep(child, depth + 1)) return true;
  return false;
}

/**
 * Node 20 gives a reviver no source text, and the libraries that do drop the key `__proto__`. So each long integer
 * goes through JSON.parse as a marked string:  {"n":9007199254740993}  →  {"n":"<mark>9007199254740993"}
 */
function parseLongIntegers(text: string): Json {
  const mark = crypto.randomUUID();
  const token = /\\.|"|-?\d[\d.eE+-]*/g;
  let inString = false;
  const marked = text.replace(token, (found) => {
    if (found === '"') inString = !inString;
    const long = !inString && /^-?\d{16,310}$/.test(found) && !Number.isSafeInteger(Number(found));
    return long ? `"${mark}${found}"` : found;
  });
  return JSON.parse(marked, (_key, value: unknown) =>
    typeof value === 'string' && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value,
  ) as Json;
}

const ESCAPED_BY_GO = /[<>&\u2028\u2029]/g;

/** Prints as Go does, because the API server's JSON Patch `test` compares encoded strings. */
export function printJson(value: unknown, indent?: number): string {
  return printReadableJson(value, indent).replace(
    ESCAPED_BY_GO,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Prints JSON without rounding large integers, and leaves `<`, `>` and `&` unescaped for people to read. */
export function printReadableJson(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, undefined, indent);
  } catch {
    const mark = crypto.randomUUID();
    return JSON.stringify(value, (_key, x: unknown) => (typeof x === 'bigint' ? `${mark}${x}` : x), indent).replace(
      new RegExp(`"${mark}(-?\\d+)"`, 'g'),
      '$1',
    );
  }
}

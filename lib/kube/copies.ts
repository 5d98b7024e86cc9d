// Recognizes a sensitive value where it has been copied into another string.
import { parseJson, printJson, printReadableJson, type Json } from './json.ts';

/** A shorter value, such as `1` or `true`, turns up by chance, and hiding what holds it would give it away. */
const SHORTEST_SOUGHT = 6;

export function isBase64(text: string): boolean {
  return text.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(text);
}

/** The object or list that a string holds as JSON. */
export function jsonIn(value: Json | undefined): Json | undefined {
  if (typeof value !== 'string' || !/^\s*[{[]/.test(value)) return undefined;
  try {
    return parseJson(value);
  } catch {
    return undefined;
  }
}

/** The ways in which a value is commonly written: as it is, in JSON, in a URL, and in or out of base64. */
export function spellingsOf(text: string): string[] {
  const decoded = isBase64(text) ? Buffer.from(text, 'base64').toString() : '';
  return [text.trim(), decoded.includes('\uFFFD') ? '' : decoded.trim()]
    .filter((one) => one.length >= SHORTEST_SOUGHT)
    .flatMap((one) => [
      one,
      printJson(one).slice(1, -1),
      printReadableJson(one).slice(1, -1),
      encodeURIComponent(Buffer.from(one).toString()),
      Buffer.from(one).toString('base64').replace(/=+$/, ''),
    ]);
}

/** Returns a test of whether a string holds one of the values. With `short`, being equal to a short one counts too. */
export function copyFinder(values: readonly Json[]): (value: Json, short: boolean) => boolean {
  const texts = new Set(values.map((value) => (typeof value === 'string' ? value : printJson(value))));
  const strings = new Set(values.filter((value) => typeof value === 'string' && value !== ''));
  let holdsOne: ((text: string) => boolean) | undefined;
  return (value, short) => {
    if (typeof value !== 'string') return false;
    if (short && strings.has(value)) return true;
    holdsOne ??= searchFor([...new Set([...texts].flatMap(spellingsOf))]);
    const decoded = isBase64(value) ? Buffer.from(value, 'base64').toString() : '';
    return holdsOne(value) || holdsOne(decoded);
  };
}

/** Up to this many, a native search for each is faster than one pass in JavaScript. */
const FEW = 32;

/**
 * Returns a test of whether a text holds any of `sought`, which costs about the same however many they are. They are
 * sorted, without those that start with another. Then only one can begin at a place in the text: the last that does not
 * sort after the rest of the text.
 *
 *   sought  10.0.0.1  10.0.0.2  10.0.0.7      the rest  "10.0.0.2:80"  →  only 10.0.0.2 is tried
 */
function searchFor(sought: readonly string[]): (text: string) => boolean {
  if (sought.length <= FEW) return (text) => sought.some((one) => text.includes(one));
  const sorted: string[] = [];
  for (const one of sought.toSorted()) {
    const last = sorted.at(-1);
    if (last === undefined || !one.startsWith(last)) sorted.push(one);
  }
  const starts = new Set(sorted.map((one) => one.slice(0, SHORTEST_SOUGHT)));
  const startsWithOne = (rest: string): boolean => {
    let [low, high] = [0, sorted.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((sorted[middle] ?? '') <= rest) low = middle + 1;
      else high = middle;
    }
    const candidate = sorted[low - 1];
    return candidate !== undefined && rest.startsWith(candidate);
  };
  return (text) => {
    for (let at = 0; at + SHORTEST_SOUGHT <= text.length; at++) {
      if (starts.has(text.slice(at, at + SHORTEST_SOUGHT)) && startsWithOne(text.slice(at))) return true;
    }
    return false;
  };
}

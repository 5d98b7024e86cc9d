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
  let sought: string[] | undefined;
  return (value, short) => {
    if (typeof value !== 'string') return false;
    if (short && strings.has(value)) return true;
    sought ??= [...new Set([...texts].flatMap(spellingsOf))];
    const decoded = isBase64(value) ? Buffer.from(value, 'base64').toString() : '';
    return sought.some((one) => value.includes(one) || decoded.includes(one));
  };
}

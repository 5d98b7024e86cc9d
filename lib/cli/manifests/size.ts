// The YAML library needs tens of seconds for a few MiB of short values, and JSON.parse needs many times their size in
// memory. So objects that are certainly too large are found here from the text alone, before anything is parsed.
// Whatever these checks let through is measured exactly after it is parsed.
import { resolvePlain } from '../../kube/yaml-scalars.ts';
import { MAX_MANIFEST_BYTES, MAX_OBJECTS } from '../../manifests/manifests.ts';
import { FOUND_LIST, FOUND_VALUE, type Refuse } from './document.ts';

export const TOO_LARGE = `this object is larger than the ${MAX_MANIFEST_BYTES / 2 ** 20} MiB that an API server accepts: split it into smaller ones`;
export const TOO_MANY = `there are more than ${MAX_OBJECTS} objects: split them into several bundles`;

/** Matches comments, a punctuation mark or a word. It leaves out closing brackets, to allow for trailing commas. */
const WORDS = /(?:#.*\s*){1,1000}|[,:[{]|[^\s#,:[\]{}]+/g;
/** Matches comments, anchors, tags, indicators and escapes, which can all be longer than the JSON that they become. */
const SYNTAX = /^[#&!|>?]|\\|''/;
/** Long words are quick to parse, so they are left to the exact check, whose error names the object. */
const MAX_BYTES_PER_WORD = 32;

/** Matches the first line that is not only a comment, a directive or a marker, and captures how its content starts. */
const FIRST_CONTENT = /^(?:--- +|(?!%|(?:---|\.\.\.)\s) *)([^\s#]\s?)/m;

/** Checks each document of a YAML file, and each item of a List that is laid out as kubectl prints it. */
export function checkYamlSizes(text: string, refuse: Refuse): void {
  let start = 0;
  for (const { index: end } of text.matchAll(/(?<=\n)(?:---|\.\.\.)\s|$/g)) {
    if (end - start > MAX_MANIFEST_BYTES) {
      const document = text.slice(start, end);
      const offset = start;
      checkDocument(document, (at, problem) => refuse(offset + at, problem));
    }
    start = end;
  }
}

function checkDocument(document: string, refuse: Refuse): void {
  const opening = FIRST_CONTENT.exec(document);
  const line = opening?.index ?? 0;
  // What is no object at all would be refused at any size, so splitting it would not help.
  if (/^(?:\[|-\s)/.test(opening?.[1] ?? '')) refuse(line, FOUND_LIST);
  if (isTooLarge(document)) refuse(line, document.includes(':') ? TOO_LARGE : FOUND_VALUE);
  const itemsKey = document.search(/^items:\s/m);
  if (itemsKey < 0 || !/^kind: +["']?\w*List\b/m.test(document)) return;

  // The first line after "items:" shows how far the dashes are indented. The next key at the margin ends the list.
  const lines = /\n( *)[^\s#]/g;
  lines.lastIndex = itemsKey;
  const first = lines.exec(document);
  if (!first?.[0].endsWith('-')) return;
  const boundaries = new RegExp(`\\n${first[1]}-(?=\\s)|\\n[^\\s#]|$`, 'g');
  boundaries.lastIndex = first.index + 1;
  let [start, count] = [first.index + 1, 0];
  for (const { 0: boundary, index: end } of document.matchAll(boundaries)) {
    if (++count > MAX_OBJECTS) refuse(start, TOO_MANY);
    if (isTooLarge(document.slice(start, end))) refuse(start, TOO_LARGE);
    if (!boundary.endsWith('-')) return;
    start = end + 1;
  }
}

/** Says whether this YAML or JSON is one object that is over the limit. A List may be larger, so it never is. */
export function isTooLarge(text: string): boolean {
  if (text.length <= MAX_MANIFEST_BYTES) return false;
  if (/List["']?\s*(?:[,}#]|$)/m.test(text) && /\bitems\b/.test(text)) return false;
  return leastJsonBytes(text) > MAX_MANIFEST_BYTES;
}

/** Returns a lower bound on the size of YAML or JSON text as compact JSON. It stops counting once past the limit. */
export function leastJsonBytes(text: string): number {
  let bytes = '}'.length;
  for (const { 0: word, index } of text.matchAll(WORDS)) {
    bytes += leastBytes(word, text.charCodeAt(index - 1) <= 32);
    if (bytes > MAX_MANIFEST_BYTES) break;
  }
  return bytes;
}

/**
 * The fewest bytes of JSON that a word can become. Without parsing, we cannot tell whether the word is a value or part
 * of a string, so the count has to hold for both:
 *
 *   text      counted   as list entry   in a string
 *   - 0x01    1 + 1     1,              - 0x01
 *   - web     1 + 4     "web",          - web
 *
 * A key that is repeated is counted each time, although only its last value is kept.
 */
function leastBytes(word: string, followsSpace: boolean): number {
  if (SYNTAX.test(word)) return 0;
  if (word.startsWith('*') || (word.length === 1 && word < 'A')) return 1;
  if (word.length >= MAX_BYTES_PER_WORD) return /^[-+.\d]/.test(word) ? 1 : MAX_BYTES_PER_WORD;
  const value = resolvePlain(word);
  if (typeof value !== 'string') return Math.min(word.length, String(value).length);
  // An unquoted word either gains quotes, or keeps the space before it.
  return word.length + (followsSpace && /^[a-z]/i.test(word) ? 1 : 0);
}

import { StatusError } from '../../common/errors.ts';
import { parseJson } from '../../kube/json.ts';
import { MAX_NESTING, TOO_DEEP, type ParsedDocument, type Refuse } from './document.ts';
import { countNewlines, lineFinder } from './lines.ts';
import { isTooLarge, TOO_LARGE } from './size.ts';

/**
 * Reads JSON objects that follow one another, as `jq` prints them. Returns undefined for any other text, because YAML
 * may also start with a brace, and the YAML parser can name the line of a syntax error.
 */
export function jsonDocuments(text: string, name: string): ParsedDocument[] | undefined {
  const documents = strictDocuments(text, name);
  const comment = documents === undefined ? findComment(text) : undefined;
  if (comment === undefined) return documents;
  const line = countNewlines(text.slice(0, comment)) + 1;
  throw new StatusError(`${name}:${line}: JSON has no comments, and in YAML one starts with "#"`);
}

/**
 * Finds a comment that starts with a slash, and has nothing but JSON before it. As YAML it would be part of a value:
 *
 *   {"args": ["a",
 *     // "b",          →  args: ['a', '// "b"', 'c']
 *     "c"]}
 */
function findComment(text: string): number | undefined {
  const token = /[\s{}[\],:-]+|#.*|\d[\d.eE+-]*|true|false|null|"|\/[/*]/y;
  let isJson = false;
  for (let match = token.exec(text); match !== null; match = token.exec(text)) {
    isJson ||= /^[\s-]*\{/.test(match[0]);
    if (match[0].startsWith('/')) return match.index;
    if (!isJson && !/^(#|[\s-]+$)/.test(match[0])) return undefined;
    if (match[0] === '"') token.lastIndex = endOfString(text, match.index);
  }
  return undefined;
}

/**
 * Checks the limits before `JSON.parse` runs. It gives up at the first word that JSON does not have, because YAML's
 * text would pass for numbers and brackets:  {name: web-4e773, note: '[[['}
 */
function strictDocuments(text: string, name: string): ParsedDocument[] | undefined {
  if (!/^\s*\{/.test(text)) return undefined;
  const lineAt = lineFinder(text);
  const refuse: Refuse = (offset, problem) => {
    throw new StatusError(`${name}:${lineAt(offset)}: ${problem}`);
  };
  const documents: ParsedDocument[] = [];
  let current = { start: 0, line: 1, itemLines: [] as number[] };
  let [depth, inItems, itemStart] = [0, false, 0];
  let overflow: number | undefined;

  const tokens = /[\s,:]*(["{}[\]]|-?\d[\d.eE+-]*|true|false|null)/y;
  for (let token = tokens.exec(text)?.[1]; token !== undefined; token = tokens.exec(text)?.[1]) {
    const index = tokens.lastIndex - token.length;
    if (token === '"') {
      if (depth === 1) inItems = text.startsWith('"items"', index);
      tokens.lastIndex = endOfString(text, index);
    } else if (token === '{' || token === '[') {
      if (depth === 0) current.line = lineAt(index);
      if (depth === 2 && inItems) current.itemLines.push(lineAt((itemStart = index)));
      if (++depth > MAX_NESTING) refuse(index, TOO_DEEP);
    } else if (token !== '}' && token !== ']') {
      if (Math.abs(Number(token)) === Infinity) overflow ??= index;
    } else if (--depth === 2 && inItems) {
      if (isTooLarge(text.slice(itemStart, index))) refuse(itemStart, TOO_LARGE);
    } else if (depth === 0) {
      const json = text.slice(current.start, index + 1);
      if (isTooLarge(json)) refuse(text.indexOf('{', current.start), TOO_LARGE);
      try {
        documents.push({ value: parseJson(json), line: current.line, itemLines: current.itemLines });
      } catch {
        return undefined;
      }
      // Only now is it certain that this was a number, and not the start of YAML's text.
      if (overflow !== undefined) refuse(overflow, 'a number is too large');
      current = { start: index + 1, line: current.line, itemLines: [] };
    }
  }
  return text.slice(current.start).trim() === '' ? documents : undefined;
}

/** The offset after the string that opens at `quote`, or the end of the text if nothing closes it. */
function endOfString(text: string, quote: number): number {
  const marks = /\\.|"/g;
  marks.lastIndex = quote + 1;
  while (marks.exec(text)?.[0].startsWith('\\'));
  return marks.lastIndex || text.length;
}

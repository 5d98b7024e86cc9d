import { StatusError } from '../../common/errors.ts';
import { parseJson } from '../../kube/json.ts';
import { MAX_NESTING, TOO_DEEP, type ParsedDocument } from './document.ts';
import { countNewlines } from './lines.ts';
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
  const inString = /\\.|"/g;
  let isJson = false;
  for (let match = token.exec(text); match !== null; match = token.exec(text)) {
    isJson ||= /^[\s-]*\{/.test(match[0]);
    if (match[0].startsWith('/')) return match.index;
    if (!isJson && !/^(#|[\s-]+$)/.test(match[0])) return undefined;
    if (match[0] !== '"') continue;
    inString.lastIndex = token.lastIndex;
    while (inString.exec(text)?.[0].startsWith('\\'));
    if (inString.lastIndex === 0) return undefined;
    token.lastIndex = inString.lastIndex;
  }
  return undefined;
}

function strictDocuments(text: string, name: string): ParsedDocument[] | undefined {
  if (!/^\s*\{/.test(text)) return undefined;
  const documents: ParsedDocument[] = [];
  let current = { start: 0, line: 1, itemLines: [] as number[] };
  let [line, depth, inString, inItems, itemStart] = [1, 0, false, false, 0];

  for (const { 0: token, index } of text.matchAll(/\\.|["{}[\]\n]|\d[\d.eE+-]*/g)) {
    if (token === '\n') line++;
    else if (token === '"') {
      inString = !inString;
      if (inString && depth === 1) inItems = text.startsWith('"items"', index);
    } else if (inString) continue;
    else if (token === '{' || token === '[') {
      if (depth === 0) current.line = line;
      if (depth === 2 && inItems) {
        current.itemLines.push(line);
        itemStart = index;
      }
      if (++depth > MAX_NESTING) throw new StatusError(`${name}:${line}: ${TOO_DEEP}`);
    } else if (token !== '}' && token !== ']') {
      if (Number(token) === Infinity) throw new StatusError(`${name}:${line}: a number is too large`);
    } else if (--depth === 2 && inItems) {
      if (isTooLarge(text.slice(itemStart, index)))
        throw new StatusError(`${name}:${current.itemLines.at(-1)}: ${TOO_LARGE}`);
    } else if (depth === 0) {
      const json = text.slice(current.start, index + 1);
      if (isTooLarge(json)) throw new StatusError(`${name}:${current.line}: ${TOO_LARGE}`);
      try {
        const value = parseJson(json);
        documents.push({ value, line: current.line, itemLines: current.itemLines });
      } catch {
        return undefined;
      }
      current = { start: index + 1, line, itemLines: [] };
    }
  }
  return text.slice(current.start).trim() === '' ? documents : undefined;
}

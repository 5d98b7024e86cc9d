import { StatusError } from '../../common/errors.ts';
import { parseJson } from '../../kube/json.ts';
import { MAX_NESTING, TOO_DEEP, type ParsedDocument } from './document.ts';

/**
 * Objects one after another, as `jq` prints them. Gives nothing when the text is not that, since YAML may also start
 * with a brace, and its parser can name the line of a fault.
 */
export function jsonDocuments(text: string, name: string): ParsedDocument[] | undefined {
  if (!/^\s*\{/.test(text)) return undefined;
  const documents: ParsedDocument[] = [];
  let current = { start: 0, line: 1, itemLines: [] as number[] };
  let [line, depth, inString, inItems] = [1, 0, false, false];

  for (const { 0: token, index } of text.matchAll(/\\.|["{}[\]\n]|\d[\d.eE+-]*/g)) {
    if (token === '\n') line++;
    else if (token === '"') {
      inString = !inString;
      if (inString && depth === 1) inItems = text.startsWith('"items"', index);
    } else if (inString) continue;
    else if (token === '{' || token === '[') {
      if (depth === 0) current.line = line;
      if (depth === 2 && inItems) current.itemLines.push(line);
      if (++depth > MAX_NESTING) throw new StatusError(`${name}:${line}: ${TOO_DEEP}`);
    } else if (token !== '}' && token !== ']') {
      if (Number(token) === Infinity) throw new StatusError(`${name}:${line}: a number is too large`);
    } else if (--depth === 0) {
      try {
        const value = parseJson(text.slice(current.start, index + 1));
        documents.push({ value, line: current.line, itemLines: current.itemLines });
      } catch {
        return undefined;
      }
      current = { start: index + 1, line, itemLines: [] };
    }
  }
  return text.slice(current.start).trim() === '' ? documents : undefined;
}

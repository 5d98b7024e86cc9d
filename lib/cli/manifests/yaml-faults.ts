import { visit, type Document, type ErrorCode, type YAMLError } from 'yaml';
import type { Refuse } from './document.ts';

// These replace the parser's own messages, which can quote text from a Secret.
const PROBLEMS: Partial<Record<ErrorCode, string>> = {
  BAD_DQ_ESCAPE: 'an unknown escape in double quotes: double the backslash, or use single quotes',
  BAD_INDENT: 'wrong indentation',
  BAD_SCALAR_START: 'a value that starts with this character needs quotes',
  BLOCK_AS_IMPLICIT_KEY: 'wrong indentation, or a value with ": " in it that needs quotes',
  MISSING_CHAR: 'a quote, bracket, comma, colon or space is missing, or the indentation is wrong',
  MULTILINE_IMPLICIT_KEY: 'a key with no ": " after it, or wrong indentation',
  TAB_AS_INDENT: 'a tab is used for indentation',
};

/** When the line with the error matches one of these, that cause is likelier than the one the parser gives. */
const COMMON_MISTAKES: [RegExp, string][] = [
  [/^\s*```/, 'a Markdown fence: remove it'],
  [/^\s*\/[/*]/, 'a comment starts with "#"'],
  [/^(<{7}|={7}|>{7})/, 'a merge conflict marker'],
  [/^ *\{\{/, 'an unrendered {{ template }}'],
  [/(^ *|:)\u00a0/, 'a no-break space stands where a space should'],
];

const MAX_KEY_LENGTH = 1024;

/** Returns the first of the library's errors that kubectl would also report. */
export function firstError(document: Document): YAMLError | undefined {
  return document.errors.find(({ code, message, pos: [start, end] }) => {
    // The library counts the blank lines that yaml-tokens.ts skipped as part of the key after them.
    if (code === 'KEY_OVER_1024_CHARS') return end - start > MAX_KEY_LENGTH;
    // kubectl accepts a comment straight after a quote or a bracket, with no space before it.
    return !message.startsWith('Comments must be separated');
  });
}

export function refuseFaults(document: Document, text: string, refuse: Refuse): void {
  const error = firstError(document);
  if (error === undefined) return;
  const [at] = error.pos;
  const opening = findUnclosed(document, text, at);
  if (opening !== undefined) refuse(opening, 'not valid YAML: a quote or bracket that opens here is not closed');
  const line = text.slice(text.lastIndexOf('\n', at - 1) + 1, text.indexOf('\n', at));
  // JSON objects may follow one another only in a file that is all JSON.
  if (error.code === 'UNEXPECTED_TOKEN' && text[at - 1] === '\n' && /^\{("|$)/.test(line))
    refuse(at, 'not valid YAML: put "---" before this object, or take all comments out of the JSON');
  const mistake = COMMON_MISTAKES.find(([pattern]) => pattern.test(line))?.[1];
  refuse(at, `not valid YAML: ${mistake ?? PROBLEMS[error.code] ?? 'unexpected text'}`);
}

/** Returns where an unclosed quote or bracket opens, because the parser reports it much further on. */
function findUnclosed(document: Document, text: string, noticedAt: number): number | undefined {
  let opening: number | undefined;
  visit(document, {
    Scalar(_key, { type, range }) {
      const [start = 0, end] = range ?? [];
      if (type?.startsWith('QUOTE') && end === noticedAt && text.slice(start, end).includes('\n')) opening = start;
    },
    Collection(_key, { flow, range }) {
      const [start = 0, end = 0] = range ?? [];
      const closer = { '[': ']', '{': '}' }[text.charAt(start)];
      if (flow && closer !== undefined && start <= noticedAt && text[end - 1] !== closer) opening = start;
    },
  });
  return opening;
}

import { CST, Parser, type Lexer } from 'yaml';
import { MAX_NESTING, TOO_DEEP, type Refuse } from './document.ts';
import { countNewlines } from './lines.ts';
import { lenientLexer, skipText } from './yaml-lexer.ts';

// kubectl refuses control characters, and it folds the three Unicode line breaks differently from the library.
const FORBIDDEN = /(?![\t\n])[\p{Cc}\u2028\u2029\ufffe\uffff]/u;

/** `shrink` is called once in `every` tokens to keep the parser's tree small. It returns how many tokens it freed. */
export interface Shrinking {
  every: number;
  shrink: (stack: readonly CST.Token[]) => number;
}

// These limits bound the memory for a document that size.ts cannot judge. A List of 32 MiB from kubectl is within them.
const MAX_TOKENS = 10_000_000;
const MAX_TOKENS_HELD = 1_000_000;
const MAX_SCALAR_LINES = 2 ** 20;
const MAX_QUOTED_MIB = 8;

// Each match is bounded, because the regular expression engine keeps a stack entry for every repetition.
const EMPTY_LINES = /(?:[ \t]*(?:#.*)?\n){4,1000}/y;
const EMPTY_DOCUMENTS = /(?:(?:---|[ \t]*(?:#.*)?)\n){4,1000}/y;

/**
 * Parses a file into the library's syntax trees. The parser is fed one lexeme at a time, so that we can stop at a limit
 * before the tree is built, and can refuse the few forms that the library would read differently from kubectl.
 */
export function* yamlTokens(text: string, refuse: Refuse, { every, shrink }: Shrinking): Generator<CST.Token> {
  checkCharacters(text, refuse);
  const parser = new Parser();
  let previous = '';
  let hasIndentIndicator = false;
  let [document, tokens, freed]: [CST.Token | undefined, number, number] = [undefined, 0, 0];
  const lexer = lenientLexer();
  for (const lexeme of lexer.lex(text)) {
    const at = parser.offset;
    if (lexeme.length > MAX_SCALAR_LINES) checkLongValue(lexeme, at, refuse);
    if (lexeme === ':' && /^[^\s"']:[,\]}]/.test(text.slice(at - 1, at + 2))) {
      refuse(at, 'text that ends in ":" needs quotes inside brackets');
    }
    if (lexeme.startsWith('"') && previous !== CST.SCALAR && /\\\n[ \t]*\n/.test(lexeme.replaceAll('\\\\', '__'))) {
      refuse(at, 'an empty line follows a backslash in double quotes: write \\n instead');
    }
    if (previous === CST.SCALAR && hasIndentIndicator && lexeme.trim() === '' && lexeme.includes(' ')) {
      refuse(at, 'a block holds nothing but spaces: put them in double quotes');
    }
    if (previous === CST.SCALAR) hasIndentIndicator = false;
    else if (/^[|>][-+]?\d/.test(lexeme)) hasIndentIndicator = true;
    yield* parser.next(lexeme);
    if (parser.stack.length > 2 * MAX_NESTING) refuse(at, TOO_DEEP);
    if (lexeme === '\n' && previous !== CST.SCALAR) {
      const startsDocument = previous === '---' && (at === 3 || text[at - 4] === '\n');
      skipLines(startsDocument ? EMPTY_DOCUMENTS : EMPTY_LINES, text, lexer, parser);
    }
    previous = lexeme;

    if (parser.stack[0] !== document) [document, tokens, freed] = [parser.stack[0], 0, 0];
    // The lexer gives this marker before each scalar. It does not become a token.
    if (lexeme === CST.SCALAR || ++tokens % every !== 0) continue;
    freed += shrink(parser.stack);
    if (tokens > MAX_TOKENS || tokens - freed > MAX_TOKENS_HELD) {
      refuse(document?.offset ?? at, 'this document is too long: give each object its own, with "---" between them');
    }
  }
  yield* parser.end();
}

function checkLongValue(lexeme: string, at: number, refuse: Refuse): void {
  if (countNewlines(lexeme) > MAX_SCALAR_LINES) refuse(at, `a value has more than ${MAX_SCALAR_LINES} lines`);
  if (/^["']/.test(lexeme) && lexeme.length > MAX_QUOTED_MIB * 2 ** 20) {
    refuse(at, `a value in quotes is longer than ${MAX_QUOTED_MIB} MiB`);
  }
}

/** Skips lines that hold no values, because the library is slow to read them and keeps a token for each. */
function skipLines(lines: RegExp, text: string, lexer: Lexer, parser: Parser): void {
  // After `|` or `>`, such lines are part of the value.
  if (parser.stack.at(-1)?.type === 'block-scalar') return;
  for (lines.lastIndex = parser.offset; lines.test(text); parser.offset = lines.lastIndex) {
    skipText(lexer, lines.lastIndex - parser.offset);
  }
}

function checkCharacters(text: string, refuse: Refuse): void {
  const found = FORBIDDEN.exec(text);
  if (found === null) return;
  const code = found[0].charCodeAt(0).toString(16).padStart(4, '0');
  const advice = code === '0000' ? 'save the file as UTF-8' : `remove it, or write \\u${code} in double quotes`;
  refuse(found.index, `a control character: ${advice}`);
}

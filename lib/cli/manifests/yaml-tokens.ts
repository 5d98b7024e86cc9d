import { CST, Lexer, Parser } from 'yaml';
import { MAX_NESTING, TOO_DEEP, type Refuse } from './document.ts';
import { countNewlines } from './lines.ts';

interface LexerInternals {
  pos: number;
  indentNext: number;
  parseFlowCollection: () => Generator<string, unknown>;
  parseQuotedScalar: () => Generator<string, unknown>;
}

// Control characters, which kubectl refuses, and the three Unicode line breaks, which it folds in ways of its own.
const FORBIDDEN = /(?![\t\n])[\p{Cc}\u2028\u2029\ufffe\uffff]/u;

/** How the tree of a long document is kept small. `shrink` gives the number of tokens that it took out. */
export interface Shrinking {
  every: number;
  shrink: (stack: readonly CST.Token[]) => number;
}

// These bound the memory that one document takes. A List of 32 MiB, as kubectl prints it, is within them.
const MAX_TOKENS = 10_000_000;
const MAX_TOKENS_HELD = 1_000_000;
const MAX_SCALAR_LINES = 2 ** 20;
const MAX_QUOTED_MIB = 8;
const EMPTY_LINES = /(?:[ \t]*(?:#.*)?\n){100}/y;

/** Lexeme by lexeme, to refuse endless nesting before it is built, and what kubectl would read as another value. */
export function* yamlTokens(text: string, refuse: Refuse, { every, shrink }: Shrinking): Generator<CST.Token> {
  checkCharacters(text, refuse);
  const parser = new Parser();
  let previous = '';
  let statesIndent = false;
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
    if (previous === CST.SCALAR && statesIndent && lexeme.trim() === '' && lexeme.includes(' ')) {
      refuse(at, 'a block holds nothing but spaces: put them in double quotes');
    }
    if (previous === CST.SCALAR) statesIndent = false;
    else if (/^[|>][-+]?\d/.test(lexeme)) statesIndent = true;
    yield* parser.next(lexeme);
    if (parser.stack.length > 2 * MAX_NESTING) refuse(at, TOO_DEEP);
    if (lexeme === '\n' && previous !== CST.SCALAR) skipEmptyLines(text, lexer, parser);
    previous = lexeme;

    if (parser.stack[0] !== document) [document, tokens, freed] = [parser.stack[0], 0, 0];
    // This mark comes before each scalar, and is no token.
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

/** Steps over blank lines and comments by the hundred, since the parser would keep a token for each. */
function skipEmptyLines(text: string, lexer: Lexer, parser: Parser): void {
  // After `|` or `>` they are the value.
  if (parser.stack.at(-1)?.type === 'block-scalar') return;
  for (EMPTY_LINES.lastIndex = parser.offset; EMPTY_LINES.test(text); parser.offset = EMPTY_LINES.lastIndex) {
    (lexer as unknown as LexerInternals).pos += EMPTY_LINES.lastIndex - parser.offset;
  }
}

function checkCharacters(text: string, refuse: Refuse): void {
  const found = FORBIDDEN.exec(text);
  if (found === null) return;
  const code = found[0].charCodeAt(0).toString(16).padStart(4, '0');
  const advice = code === '0000' ? 'save the file as UTF-8' : `remove it, or write \\u${code} in double quotes`;
  refuse(found.index, `a control character: ${advice}`);
}

/**
 * kubectl ignores indentation inside brackets and quotes, and many manifests rely on that, though YAML forbids it:
 *
 *   args: [
 *   "--verbose"
 *   ]
 *
 * The library has no option for it, so its required indentation is lifted while it reads either.
 */
function lenientLexer(): Lexer {
  const lexer = new Lexer();
  const internals = lexer as unknown as LexerInternals;
  for (const step of ['parseFlowCollection', 'parseQuotedScalar'] as const) {
    const strict = internals[step].bind(lexer);
    internals[step] = function* () {
      const required = internals.indentNext;
      internals.indentNext = 0;
      const next = yield* strict();
      internals.indentNext = required;
      return next;
    };
  }
  return lexer;
}

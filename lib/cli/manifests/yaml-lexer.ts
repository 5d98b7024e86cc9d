// This is the only file that uses private members of the `yaml` package. package.json pins its exact version, and
// test/cli/manifests fails if an upgrade changes them.
//
// There is no public way to do either of the two things below. js-yaml is faster, but does not help: version 5 is as
// strict about indentation and holds all of a file's events in memory, and version 4 applies "<<" unlike kubectl.
import { Lexer } from 'yaml';

interface LexerInternals {
  pos: number;
  indentNext: number;
  parseFlowCollection: () => Generator<string, unknown>;
  parseQuotedScalar: () => Generator<string, unknown>;
}

/**
 * kubectl ignores indentation inside brackets and quotes, and many manifests rely on that, though YAML forbids it:
 *
 *   args: [
 *   "--verbose"
 *   ]
 *
 * So this lexer requires no indentation while it reads either.
 */
export function lenientLexer(): Lexer {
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

/** Moves the lexer past text that holds no values. Call it only just after the lexer has given a line break. */
export function skipText(lexer: Lexer, length: number): void {
  (lexer as unknown as LexerInternals).pos += length;
}

import { Composer, isMap, isSeq, type ParsedNode } from 'yaml';
import { StatusError } from '../../common/errors.ts';
import type { ParsedDocument, Refuse } from './document.ts';
import { lineFinder } from './lines.ts';
import { refuseFaults } from './yaml-faults.ts';
import { offsetsOf, RunConverter } from './yaml-runs.ts';
import { yamlTokens } from './yaml-tokens.ts';
import { createConverter } from './yaml-values.ts';

/** In tokens. Few objects are as long, so most are converted in one piece. */
const SHRINK_EVERY = 10_000;

export function* yamlDocuments(
  file: string,
  name: string,
  shrinkEvery: number = SHRINK_EVERY,
): Generator<ParsedDocument> {
  // kubectl splits a file at each `---` first, so a comment may touch one, and a byte-order mark may follow it.
  const text = file.replace(/^---(?:[ \t]*#.*\n\ufeff?|\n\ufeff)/gm, '---\n');
  const lineAt = lineFinder(text);
  const refuse: Refuse = (offset, problem) => {
    throw new StatusError(`${name}:${lineAt(offset)}: ${problem}`);
  };

  const convert = createConverter(refuse);
  const runs = new RunConverter(newComposer, convert);
  const tokens = yamlTokens(text, refuse, { every: shrinkEvery, shrink: (stack) => runs.shrink(stack) });
  for (const document of newComposer().compose(tokens)) {
    refuseFaults(document, text, refuse);
    const { contents } = document;
    if (contents === null) continue;
    const line = lineAt(contents.range[0]);
    const items = isMap(contents) ? contents.get('items', true) : undefined;
    const itemLines = isSeq<ParsedNode>(items) ? items.items.flatMap(offsetsOf).map(lineAt) : [];
    yield { value: convert(contents, 1), line, itemLines };
  }
}

/** The failsafe schema leaves every scalar as text, to be resolved as kubectl does. */
function newComposer(): Composer {
  return new Composer({ schema: 'failsafe', resolveKnownTags: false, uniqueKeys: false, keepSourceTokens: true });
}

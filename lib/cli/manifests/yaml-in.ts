import { Composer, isMap, isSeq, type ParsedNode } from 'yaml';
import { StatusError } from '../../common/errors.ts';
import type { Json } from '../../kube/json.ts';
import type { ParsedDocument, Refuse } from './document.ts';
import { lineFinder } from './lines.ts';
import { checkYamlSizes } from './size.ts';
import { refuseFaults } from './yaml-faults.ts';
import { offsetsOf, RunConverter } from './yaml-runs.ts';
import { yamlTokens } from './yaml-tokens.ts';
import { createConverter, type Anchors } from './yaml-values.ts';

/** Few objects have this many tokens, so most are converted in one piece and yaml-runs.ts plays no part. */
const SHRINK_EVERY = 10_000;

export function* yamlDocuments(
  file: string,
  name: string,
  shrinkEvery: number = SHRINK_EVERY,
): Generator<ParsedDocument> {
  // kubectl splits a file at each `---` before it parses. So it accepts `---#comment`, and a byte-order mark after it.
  const text = file.replace(/^---(?:[ \t]*#.*\n\ufeff?|\n\ufeff)/gm, '---\n');
  const lineAt = lineFinder(text);
  const refuse: Refuse = (offset, problem) => {
    throw new StatusError(`${name}:${lineAt(offset)}: ${problem}`);
  };
  checkYamlSizes(text, refuse);

  // The composer gives a document only after the next one is parsed, so two documents can have anchors at once.
  const anchorsByDocument = new Map<number, Anchors>();
  const toJson = createConverter(refuse);
  const convert = (node: ParsedNode, depth: number, documentOffset: number): Json => {
    const anchors: Anchors = anchorsByDocument.get(documentOffset) ?? new Map();
    anchorsByDocument.set(documentOffset, anchors);
    return toJson(node, depth, anchors);
  };
  const runs = new RunConverter(newComposer, convert);
  const tokens = yamlTokens(text, refuse, { every: shrinkEvery, shrink: (stack) => runs.shrink(stack) });
  for (const document of newComposer().compose(tokens)) {
    refuseFaults(document, text, refuse);
    const { contents } = document;
    if (contents === null) continue;
    const line = lineAt(contents.range[0]);
    const items = isMap(contents) ? contents.get('items', true) : undefined;
    const itemLines = isSeq<ParsedNode>(items) ? items.items.flatMap(offsetsOf).map(lineAt) : [];
    const [offset] = document.range;
    yield { value: convert(contents, 1, offset), line, itemLines };
    anchorsByDocument.delete(offset);
  }
}

/** The failsafe schema leaves every scalar as text, so that yaml-values.ts can resolve it as kubectl does. */
function newComposer(): Composer {
  return new Composer({ schema: 'failsafe', resolveKnownTags: false, uniqueKeys: false, keepSourceTokens: true });
}

// The library builds a whole document's syntax tree before it gives any value, and that tree takes a few hundred bytes
// for each byte of a dense list. So while a long document is being parsed, each run of finished entries is converted to
// JSON, and one placeholder entry replaces it in the tree. This uses only the library's public Parser and CST.
//
//   parsed so far   [a, b, c, d, e
//   tree            [~, d, e          where runAt(~) gives ["a", "b", "c"]
import { CST, isSeq, Parser, type Composer, type ParsedNode } from 'yaml';
import type { Json } from '../../kube/json.ts';
import { firstError } from './yaml-faults.ts';

type Collection = CST.BlockMap | CST.BlockSequence | CST.FlowCollection;

type Convert = (node: ParsedNode, depth: number, documentOffset: number) => Json;

interface ItemRun {
  /** The entries, as a list or a mapping. */
  value: Json;
  /** Where each entry starts. This is kept only for the `items` of a List, whose lines appear in errors. */
  offsets: number[];
}

const runs = new WeakMap<CST.Token, ItemRun>();

/** Returns the entries that a node replaces, if it is a placeholder. */
export function runAt(node: ParsedNode | null): ItemRun | undefined {
  return node?.srcToken && runs.get(node.srcToken);
}

export class RunConverter {
  readonly #newComposer: () => Composer;
  readonly #convert: Convert;
  /** For each open collection: how many entries were examined, and whether one that uses anchors stayed in the tree. */
  readonly #progress = new WeakMap<Collection, { examined: number; keptAnchors: boolean }>();

  constructor(newComposer: () => Composer, convert: Convert) {
    this.#newComposer = newComposer;
    this.#convert = convert;
  }

  /**
   * Converts the finished entries of the open collections, and returns the number of tokens that this freed.
   *
   * An alias means the nearest anchor before it, so anchors and aliases must be converted in the order of the text.
   * Once one of them has to stay in the tree, all later ones stay too, until the entry around them is finished.
   */
  shrink(stack: readonly CST.Token[]): number {
    let freed = 0;
    let keptAnchors = false;
    const documentOffset = stack[0]?.offset ?? 0;
    const open = stack.filter((token) => CST.isCollection(token));
    for (const [level, collection] of open.entries()) {
      const items: CST.CollectionItem[] = collection.items;
      const progress = this.#progress.get(collection) ?? { examined: 0, keptAnchors: false };
      // The parser may still add to the last entry, and in the innermost collection to the one before it as well.
      const unfinished = items.splice(Math.max(progress.examined, items.length - (level === open.length - 1 ? 2 : 1)));
      const isItems = level === 1 && isItemsEntry(open[0]?.items.at(-1));
      keptAnchors ||= progress.keptAnchors;

      let run: CST.CollectionItem[] = [];
      const keep = (kept: CST.CollectionItem[]): void => {
        items.push(...kept);
        if (kept.some(usesAnchors)) keptAnchors = progress.keptAnchors = true;
      };
      const endRun = (): void => {
        const placeholder = this.#replace(collection, run, level + 1, isItems, documentOffset);
        if (placeholder !== undefined) freed += tokensInItems(run) - tokensInItems([placeholder]);
        keep(placeholder === undefined ? run : [placeholder]);
        run = [];
      };
      for (const item of items.splice(progress.examined)) {
        const isEmpty = offsetOf(item) === undefined;
        if (isEmpty || (level === 0 && isItemsEntry(item)) || (keptAnchors && usesAnchors(item))) {
          endRun();
          keep([item]);
        } else run.push(item);
      }
      endRun();
      progress.examined = items.length;
      this.#progress.set(collection, progress);
      items.push(...unfinished);
      keptAnchors ||= unfinished.some(usesAnchors);
    }
    return freed;
  }

  /** Returns the placeholder for a run. A run with a syntax error gets none, and is reported with its document. */
  #replace(
    collection: Collection,
    run: CST.CollectionItem[],
    depth: number,
    keepOffsets: boolean,
    documentOffset: number,
  ): CST.CollectionItem | undefined {
    const [first, ...others] = run;
    const offset = first && offsetOf(first);
    if (first === undefined || offset === undefined) return undefined;
    const token = (type: CST.SourceToken['type'], source: string): CST.SourceToken => {
      return { type, source, offset, indent: collection.indent };
    };
    const isFlow = collection.type === 'flow-collection';
    const isList = isFlow ? collection.start.source === '[' : collection.type === 'block-seq';
    // The comma before the run stays with the placeholder.
    const commas = isFlow ? first.start.filter(({ type }) => type === 'comma') : [];
    const items = [{ ...first, start: first.start.filter((one) => !commas.includes(one)) }, ...others];
    const end = [isList ? token('flow-seq-end', ']') : token('flow-map-end', '}')];

    // A second parser finishes the run as if it were a whole document.
    const parser = new Parser();
    parser.stack = [{ type: 'document', offset, start: [] }, { ...collection, items, end } as Collection];
    const [document] = this.#newComposer().compose(parser.end());
    if (!document?.contents || firstError(document) !== undefined) return undefined;
    const { contents } = document;
    const offsets = keepOffsets && isSeq(contents) ? contents.items.flatMap(offsetsOf) : [];
    const value: CST.FlowScalar = { type: 'scalar', source: '~', offset, indent: collection.indent };
    runs.set(value, { value: this.#convert(contents, depth, documentOffset), offsets });
    if (isList) return { start: isFlow ? commas : [token('seq-item-ind', '-'), token('space', ' ')], value };
    return { start: commas, key: { ...value }, sep: [token('map-value-ind', ':'), token('space', ' ')], value };
  }
}

/** Returns where an entry of a list starts. For a placeholder, it returns where each replaced entry starts. */
export function offsetsOf(node: ParsedNode): number[] {
  return runAt(node)?.offsets ?? [node.range[0]];
}

/** Returns undefined for an entry that holds only comments or punctuation. A lone "-" counts, as it means null. */
function offsetOf({ start, key, value }: CST.CollectionItem): number | undefined {
  return (key ?? value ?? start.find(({ type }) => type === 'seq-item-ind'))?.offset;
}

function isItemsEntry(item: CST.CollectionItem | undefined): boolean {
  return CST.isScalar(item?.key) && item.key.source === 'items';
}

function usesAnchors({ start, key, sep = [], value }: CST.CollectionItem): boolean {
  return [...start, key, ...sep, value].some((token) =>
    CST.isCollection(token) ? token.items.some(usesAnchors) : token?.type === 'anchor' || token?.type === 'alias',
  );
}

function tokensIn(token: CST.Token | null | undefined): number {
  if (!token) return 0;
  let count = 1;
  if ('items' in token) count += tokensInItems(token.items);
  if ('props' in token) count += token.props.length;
  if ('end' in token) count += token.end?.length ?? 0;
  return count;
}

function tokensInItems(items: readonly CST.CollectionItem[]): number {
  let count = 0;
  for (const { start, key, sep, value } of items) {
    count += start.length + tokensIn(key) + (sep?.length ?? 0) + tokensIn(value);
  }
  return count;
}

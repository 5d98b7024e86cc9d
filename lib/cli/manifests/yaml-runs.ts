// The parser's tree takes a few hundred bytes for each byte of a dense list. So while a long document is being parsed,
// each run of finished entries is turned into JSON, and one placeholder entry takes its place in the tree.
import { CST, isSeq, Parser, type Composer, type ParsedNode } from 'yaml';
import type { Json } from '../../kube/json.ts';

type Collection = CST.BlockMap | CST.BlockSequence | CST.FlowCollection;

export interface ItemRun {
  /** A list or a mapping of the entries. */
  value: Json;
  /** Where each entry starts, for the `items` of a List. */
  offsets: number[];
}

const runs = new WeakMap<CST.Token, ItemRun>();

/** What a node stands for, if it is a placeholder. */
export function runAt(node: ParsedNode | null): ItemRun | undefined {
  return node?.srcToken && runs.get(node.srcToken);
}

/** The parser may still add to the last two entries of a collection. */
const UNFINISHED = 2;

export class RunConverter {
  readonly #newComposer: () => Composer;
  readonly #convert: (node: ParsedNode, depth: number) => Json;
  /** How many entries of each collection have been looked at. */
  readonly #seen = new WeakMap<Collection, number>();

  constructor(newComposer: () => Composer, convert: (node: ParsedNode, depth: number) => Json) {
    this.#newComposer = newComposer;
    this.#convert = convert;
  }

  /** Converts what is finished in the open collections, and gives the number of tokens that this freed. */
  shrink(stack: readonly CST.Token[]): number {
    let freed = 0;
    const open = stack.filter((token) => CST.isCollection(token));
    for (const [level, collection] of open.entries()) {
      const items: CST.CollectionItem[] = collection.items;
      const from = this.#seen.get(collection) ?? 0;
      const rest = items.splice(Math.max(from, items.length - UNFINISHED));
      const isItems = level === 1 && isItemsEntry(open[0]?.items.at(-1));
      let run: CST.CollectionItem[] = [];
      let tokens = 0;
      const endRun = (): void => {
        const placeholder = this.#replace(collection, run, level + 1, isItems);
        if (placeholder !== undefined) freed += tokens - tokensInItem(placeholder);
        items.push(...(placeholder === undefined ? run : [placeholder]));
        [run, tokens] = [[], 0];
      };
      for (const item of items.splice(from)) {
        const count = tokensInItem(item);
        if (count < Infinity && (item.key ?? item.value) && !(level === 0 && isItemsEntry(item))) {
          run.push(item);
          tokens += count;
        } else {
          endRun();
          items.push(item);
        }
      }
      endRun();
      this.#seen.set(collection, items.length);
      items.push(...rest);
    }
    return freed;
  }

  /** Gives nothing for a run with a fault, which is then reported with the rest of the document. */
  #replace(
    collection: Collection,
    run: CST.CollectionItem[],
    depth: number,
    keepOffsets: boolean,
  ): CST.CollectionItem | undefined {
    const [first, ...others] = run;
    const offset = (first?.key ?? first?.value)?.offset;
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

    const parser = new Parser();
    parser.stack = [{ type: 'document', offset, start: [] }, { ...collection, items, end } as Collection];
    const [document] = this.#newComposer().compose(parser.end());
    if (!document?.contents || document.errors.length > 0) return undefined;
    const { contents } = document;
    const offsets = keepOffsets && isSeq(contents) ? contents.items.flatMap(offsetsOf) : [];
    const value: CST.FlowScalar = { type: 'scalar', source: '~', offset, indent: collection.indent };
    runs.set(value, { value: this.#convert(contents, depth), offsets });
    if (isList) return { start: isFlow ? commas : [token('seq-item-ind', '-'), token('space', ' ')], value };
    return { start: commas, key: { ...value }, sep: [token('map-value-ind', ':'), token('space', ' ')], value };
  }
}

/** Where an entry of a list starts, or each of those that it stands for. */
export function offsetsOf(node: ParsedNode): number[] {
  return runAt(node)?.offsets ?? [node.range[0]];
}

function isItemsEntry(item: CST.CollectionItem | undefined): boolean {
  return CST.isScalar(item?.key) && item.key.source === 'items';
}

/** Infinity if it holds an anchor, an alias or a tag, whose meaning depends on the rest of the document. */
function tokensIn(token: CST.Token | null | undefined): number {
  if (!token) return 0;
  if (token.type === 'anchor' || token.type === 'alias' || token.type === 'tag') return Infinity;
  let count = 1;
  if ('items' in token) for (const item of token.items) count += tokensInItem(item);
  if ('props' in token) count += token.props.length;
  if ('end' in token) count += token.end?.length ?? 0;
  return count;
}

function tokensInItem({ start, key, sep = [], value }: CST.CollectionItem): number {
  let count = tokensIn(key) + tokensIn(value);
  for (const token of start) count += tokensIn(token);
  for (const token of sep) count += tokensIn(token);
  return count;
}

import { isAlias, isMap, isScalar, parseAllDocuments, type ParsedNode } from 'yaml';
import { StatusError } from '../../common/errors.ts';
import type { Refuse } from '../manifests/document.ts';
import { lineFinder } from '../manifests/lines.ts';
import { refuseFaults } from '../manifests/yaml-faults.ts';

/** A value of a bundle file. A scalar is the text as it was written, so that `1.10` and `007` lose nothing. */
export interface Setting {
  value: string | null | Setting[] | Map<string, Setting>;
  /** As `file:line`. For the value of a key, this is the key's line. */
  place: string;
  isQuoted?: boolean;
}

const MAX_VALUES = 10_000;
const MAX_DEPTH = 20;
const NULL = /^(|~|null|Null|NULL)$/;

export function refuseAt({ place }: Setting, problem: string): never {
  throw new StatusError(`${place}: ${problem}`);
}

/** Parses the one document of a bundle file. Returns undefined if there is none. */
export function parseTree(text: string, name: string): Setting | undefined {
  const lineAt = lineFinder(text);
  const refuse: Refuse = (offset, problem) => {
    throw new StatusError(`${name}:${lineAt(offset)}: ${problem}`);
  };
  const anchors = new Map<string, ParsedNode>();
  let count = 0;

  function convert(node: ParsedNode | null, at: number, depth: number): Setting {
    const place = `${name}:${lineAt(at)}`;
    if (++count > MAX_VALUES) refuse(at, `there are more than ${MAX_VALUES} values, counting what aliases repeat`);
    if (depth > MAX_DEPTH) refuse(at, `nested more than ${MAX_DEPTH} levels deep`);
    if (node === null) return { value: null, place };
    if (isAlias(node)) {
      const target = anchors.get(node.source);
      if (target === undefined) refuse(at, 'an alias with no anchor before it: quote a value that starts with *');
      return convert(target, at, depth + 1);
    }
    // In `clusterSelector: !canary`, YAML takes the value for a tag, and would drop it.
    if (node.tag?.startsWith('!')) refuse(at, 'a value that starts with "!" needs quotes');
    if (node.anchor) anchors.set(node.anchor, node);
    if (isScalar(node)) {
      const isQuoted = node.type !== 'PLAIN' || node.tag === 'tag:yaml.org,2002:str';
      return { value: !isQuoted && NULL.test(node.source) ? null : node.source, place, isQuoted };
    }
    if (!isMap(node)) return { value: node.items.map((item) => convert(item, item.range[0], depth + 1)), place };
    const entries = new Map<string, Setting>();
    for (const { key, value } of node.items) {
      if (!isScalar(key)) return refuse(key.range[0], 'a key is not text: is this an unrendered {{ template }}?');
      if (key.type === 'PLAIN' && key.source === '<<')
        refuse(key.range[0], 'a bundle file has no "<<": write the keys out');
      const first = entries.get(key.source);
      if (first !== undefined) refuse(key.range[0], `the key ${quoteKey(key.source)} is also at ${first.place}`);
      entries.set(key.source, convert(value, key.range[0], depth + 1));
    }
    return { value: entries, place };
  }

  let root: Setting | undefined;
  for (const document of parseAllDocuments(text, { schema: 'failsafe', uniqueKeys: false, prettyErrors: false })) {
    refuseFaults(document, text, refuse);
    const setting = convert(document.contents, document.contents?.range[0] ?? 0, 0);
    if (setting.value === null) continue;
    if (root !== undefined) refuseAt(setting, 'a second document starts here, but a bundle file describes one bundle');
    root = setting;
  }
  return root;
}

export function quoteKey(key: string): string {
  return JSON.stringify(key.slice(0, 60));
}

/** The value without its places, for a schema to check. */
export function plainOf({ value }: Setting): unknown {
  if (value instanceof Map) return Object.fromEntries([...value].map(([key, child]) => [key, plainOf(child)]));
  return Array.isArray(value) ? value.map(plainOf) : value;
}

/** A key that takes a list also takes one value. */
export function itemsOf(setting: Setting | undefined): Setting[] {
  if (setting === undefined) return [];
  return Array.isArray(setting.value) ? setting.value : [setting];
}

/** Call this for a value that the schema has found to be a scalar. */
export function textOf(setting: Setting): string {
  return typeof setting.value === 'string' ? setting.value : refuseAt(setting, 'expected one value');
}

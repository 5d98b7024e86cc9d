import { isAlias, isMap, isScalar, type ParsedNode, type Scalar, type YAMLMap } from 'yaml';
import { isObject, setOwn, type Json, type JsonObject } from '../../kube/json.ts';
import { jsonNumber, keyText, resolvePlain, type ScalarValue } from '../../kube/yaml-scalars.ts';
import { MAX_NESTING, TOO_DEEP, type Refuse } from './document.ts';
import { runAt } from './yaml-runs.ts';

const MAX_ALIAS_MIB = 16;
/** Each value that an alias repeats counts as this many bytes, in addition to its text. */
const BYTES_PER_VALUE = 16;
const CORE_TAG = 'tag:yaml.org,2002:';

/** The values of one document's anchors, by name. */
export type Anchors = Map<string, Json>;

/** Returns a function that converts the nodes of one file to JSON. They share one limit on what aliases expand to. */
export function createConverter(refuse: Refuse): (root: ParsedNode, depth: number, anchors: Anchors) => Json {
  let anchors: Anchors;
  let expanded = 0;

  function convert(node: ParsedNode | null, depth: number): Json {
    if (node === null) return null;
    const [at] = node.range;
    if (isAlias(node)) {
      const target = anchors.get(node.source);
      if (target === undefined)
        return refuse(at, 'an alias with no anchor before it: quote a value that starts with *');
      return copy(target, depth, at);
    }
    if (isScalar(node)) return finite(scalar(node), at);
    if (depth > MAX_NESTING) refuse(at, TOO_DEEP);
    // The anchor is unset while its value is being built, so that the value cannot contain itself.
    if (node.anchor) anchors.delete(node.anchor);
    const value = isMap(node)
      ? mapping(node, depth)
      : node.items.flatMap((item) => runAt(item)?.value ?? [convert(item, depth + 1)]);
    if (node.anchor) anchors.set(node.anchor, value);
    return value;
  }

  function scalar(node: Scalar.Parsed): ScalarValue {
    const value = resolveScalar(node, refuse);
    if (node.anchor) anchors.set(node.anchor, value);
    return value;
  }

  function finite(value: ScalarValue, at: number): Json {
    if (typeof value !== 'number' && typeof value !== 'bigint') return value;
    return Number.isFinite(Number(value)) ? jsonNumber(value) : refuse(at, 'JSON has no infinity and no NaN');
  }

  function copy(value: Json, depth: number, at: number): Json {
    expanded += BYTES_PER_VALUE + (typeof value === 'string' ? value.length : 0);
    if (expanded > MAX_ALIAS_MIB * 2 ** 20)
      refuse(at, `aliases expand to more than ${MAX_ALIAS_MIB} MiB: split the file`);
    if (typeof value !== 'object' || value === null) return finite(value, at);
    if (depth > MAX_NESTING) refuse(at, TOO_DEEP);
    if (Array.isArray(value)) return value.map((item) => copy(item, depth + 1, at));
    return Object.fromEntries(Object.entries(value).map((pair) => pair.map((part) => copy(part, depth + 1, at))));
  }

  // kubectl lets a merge override the keys before it, unlike YAML 1.1: given &a {x: 1}, {x: 2, <<: *a} has x: 1.
  function mapping(node: YAMLMap.Parsed, depth: number): JsonObject {
    const object: JsonObject = {};
    for (const { key, value } of node.items) {
      const run = runAt(value)?.value;
      if (run === undefined && (!isScalar(key) || key.type !== 'PLAIN' || key.source !== '<<')) {
        setOwn(object, nameOf(key, depth), convert(value, depth + 1));
        continue;
      }
      for (const merged of [run ?? convert(value, depth)].flat().reverse()) {
        if (!isObject(merged)) refuse(key.range[0], '"<<" takes a mapping, or a list of mappings');
        for (const [name, child] of Object.entries(merged)) setOwn(object, name, child);
      }
    }
    return object;
  }

  function nameOf(key: ParsedNode, depth: number): string {
    const value = isScalar(key) ? scalar(key) : convert(key, depth + 1);
    if (value === null) return refuse(key.range[0], 'a key is empty or null: put it in quotes');
    if (typeof value === 'object')
      return refuse(key.range[0], 'a key is not text: is this an unrendered {{ template }}?');
    return keyText(value);
  }

  return (root, depth, documentAnchors) => {
    anchors = documentAnchors;
    return convert(root, depth);
  };
}

function resolveScalar({ source, type, tag, range }: Scalar.Parsed, refuse: Refuse): ScalarValue {
  if (tag === undefined) return type === 'PLAIN' ? resolvePlain(source) : source;
  const wanted = tag.startsWith(CORE_TAG) ? tag.slice(CORE_TAG.length) : '';
  if (wanted === 'binary')
    return binaryText(source) ?? refuse(range[0], 'a !!binary value is not base64 of UTF-8 text');
  const value = resolvePlain(source);
  const fits = new Map([
    ['null', value === null],
    ['bool', typeof value === 'boolean'],
    ['int', typeof value === 'bigint'],
    ['float', typeof value === 'bigint' || typeof value === 'number'],
  ]).get(wanted);
  if (fits === undefined) return source;
  if (!fits) refuse(range[0], `the value does not fit its tag !!${wanted}`);
  return wanted === 'float' ? Number(value) : value;
}

function binaryText(source: string): string | undefined {
  const text = Buffer.from(source, 'base64').toString();
  return Buffer.from(text).toString('base64') === source.replaceAll('\n', '') ? text : undefined;
}

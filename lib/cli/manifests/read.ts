// This folder reads the files that `apply` and `diff` are given, as kubectl would. It may import common, kube and
// manifests. Text comes from files.ts, and json-in.ts or yaml-in.ts parses it.
import { relative } from 'node:path';
import { StatusError } from '../../common/errors.ts';
import { getIn, isObject, textIn, type Json, type JsonObject } from '../../kube/json.ts';
import { derivedNameOf } from '../../manifests/hooks.ts';
import { checkManifest, describeObject, headerOf, MAX_OBJECTS, objectId } from '../../manifests/manifests.ts';
import { FOUND_LIST, FOUND_VALUE } from './document.ts';
import { readInputs, withWholeLines, type Input } from './files.ts';
import { flagHint } from './hints.ts';
import { jsonDocuments } from './json-in.ts';
import { TOO_MANY } from './size.ts';
import { yamlDocuments } from './yaml-in.ts';

export interface Manifest {
  object: JsonObject;
  /** Where the object starts, as `file:line`. */
  source: string;
}

/** Reads files, folders and `-`. An error names the file and the line, and never quotes a value, which may be secret. */
export async function readManifests(paths: string[], bundleFile?: string): Promise<Manifest[]> {
  const manifests = new Map<string, Manifest>();
  for await (const { name, text } of readInputs(paths, bundleFile)) {
    try {
      for (const manifest of manifestsIn(text, name)) add(manifests, manifest);
    } catch (error) {
      const given = paths.find((path) => path !== '-' && !relative(path, name).startsWith('..'));
      const hint = given && flagHint(name, given);
      throw hint && error instanceof StatusError ? new StatusError(`${error.message}\n${hint}`) : error;
    }
  }
  // A failed `helm template |` gives empty input. Taking that for an empty bundle could prune every object.
  if (manifests.size === 0) throw new StatusError(`found no objects in ${paths.join(', ')}: a bundle cannot be empty`);
  return [...manifests.values()];
}

/** Reads manifests from text, which errors call `name`. Text with no object gives an empty list. */
export function parseManifests(text: string, name: string): Manifest[] {
  return parseInputs([{ name, text }]);
}

export function parseInputs(inputs: readonly Input[]): Manifest[] {
  const manifests = new Map<string, Manifest>();
  for (const { name, text } of inputs) {
    for (const manifest of manifestsIn(withWholeLines(text), name)) add(manifests, manifest);
  }
  return [...manifests.values()];
}

/** Checks that the manifests of several sources can be one bundle. */
export function joinManifests(all: readonly Manifest[]): Manifest[] {
  const manifests = new Map<string, Manifest>();
  for (const manifest of all) addChecked(manifests, manifest);
  return [...manifests.values()];
}

function* manifestsIn(text: string, name: string): Generator<Manifest> {
  for (const { value, line, itemLines } of jsonDocuments(text, name) ?? yamlDocuments(text, name)) {
    if (value === null) continue;
    const itemSources = itemLines.map((itemLine) => `${name}:${itemLine}`);
    yield* unwrap(value, `${name}:${line}`, itemSources);
  }
}

/** Returns the items of a `List` kind, or else the value itself. */
function unwrap(value: Json, source: string, itemSources: readonly string[] = []): Manifest[] {
  if (!isObject(value)) throw new StatusError(`${source}: ${Array.isArray(value) ? FOUND_LIST : FOUND_VALUE}`);
  const kind = textIn(value, 'kind') ?? '';
  const isList = kind === 'List' || (kind.endsWith('List') && getIn(value, 'items') !== undefined);
  if (!isList) return [{ object: value, source }];

  const items = getIn(value, 'items');
  if (items === null) return [];
  if (!Array.isArray(items)) throw new StatusError(`${source}: items: expected a list`);
  // The API server leaves apiVersion and kind out of the items of a typed list, such as a ConfigMapList.
  const implied = { apiVersion: value['apiVersion'] ?? null, kind: kind.slice(0, -'List'.length) };
  return items.flatMap((item, i) => {
    const untyped = kind !== 'List' && isObject(item) && !item['kind'] && !item['apiVersion'];
    return unwrap(untyped ? { ...item, ...implied } : item, itemSources[i] ?? source);
  });
}

function add(manifests: Map<string, Manifest>, manifest: Manifest): void {
  const { object, source } = manifest;
  if (textIn(object, 'apiVersion')?.startsWith('kustomize.config.k8s.io/')) {
    throw new StatusError(
      `${source}: this is input for kustomize: pass its folder to -k, which runs "kustomize build"`,
    );
  }
  checkName(manifest);
  checkManifest(object, source);
  addChecked(manifests, manifest);
}

function addChecked(manifests: Map<string, Manifest>, manifest: Manifest): void {
  const { object, source } = manifest;
  const header = headerOf(object, source);
  const first = manifests.get(objectId(header));
  if (first !== undefined) throw new StatusError(`${source}: ${describeObject(header)} is also at ${first.source}`);
  if (manifests.size === MAX_OBJECTS) throw new StatusError(`${source}: ${TOO_MANY}`);
  manifests.set(objectId(header), manifest);
}

function checkName({ object, source }: Manifest): void {
  for (const field of ['name', 'namespace']) {
    const type = typeof getIn(object, 'metadata', field);
    if (['boolean', 'number', 'bigint'].includes(type)) {
      throw new StatusError(`${source}: metadata.${field} is not read as a string: put it in quotes`);
    }
  }
  if (!object['apiVersion'] || !object['kind'] || getIn(object, 'metadata', 'name') || derivedNameOf(object)) return;
  const hint = getIn(object, 'metadata', 'generateName')
    ? ', since generateName would make a new object each time'
    : '';
  throw new StatusError(`${source}: metadata.name: is required${hint}`);
}

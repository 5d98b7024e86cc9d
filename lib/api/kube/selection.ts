import type { View } from '../../history/read/view.ts';
import { matchesBody, matchesKey, parseFieldSelector, requiredKey } from '../../kube/fields.ts';
import { matchesLabels, parseLabelSelector } from '../../kube/labels.ts';
import { apiVersionOf, objectKey, resourceId } from '../../kube/resource.ts';
import { objectOf, type Entry } from '../../wire/entries.ts';
import type { ApiResource } from '../../wire/messages.ts';
import { notFound, type ObjectsPath } from './paths.ts';

/** The objects that a request's path and selectors pick. */
export interface ObjectSelection {
  /** Of the keys in the one namespace that can match. */
  prefix: string | undefined;
  /** The one key that can match. */
  key: string | undefined;
  hasSelector: boolean;
  /** Whether a change to an object can move it in or out. */
  readsContent: boolean;
  includesKey: (key: string) => boolean;
  /** Parses the body only for a field selector that needs it. */
  includes: (entry: Entry) => boolean;
}

/** Refuses a path that does not fit the resource as it is recorded. */
export function checkApiResource(path: ObjectsPath, shape: ApiResource): void {
  const id = resourceId(shape);
  if (path.version !== shape.version) {
    throw notFound(
      `${id} is recorded as ${apiVersionOf(shape)}, and Tidemark does not convert it to ${apiVersionOf(path)}`,
    );
  }
  if (!shape.namespaced && path.namespace !== undefined) throw notFound(`${id} is not namespaced`);
  if (shape.namespaced && path.namespace === undefined && path.name !== undefined)
    throw notFound(`${id} needs a namespace`);
}

export function selectionOf(path: ObjectsPath, query: URLSearchParams, shape: ApiResource): ObjectSelection {
  checkApiResource(path, shape);
  const labels = parseLabelSelector(query.get('labelSelector') ?? '');
  const fields = parseFieldSelector(query.get('fieldSelector') ?? '', shape, shape.custom?.selectableFields);
  const required = requiredKey(fields);
  const namespace = shape.namespaced ? (path.namespace ?? required.namespace) : undefined;
  const name = path.name ?? required.name;
  const prefix = namespace ? `${namespace}/` : undefined;
  const key = name !== undefined && (namespace || !shape.namespaced) ? objectKey(namespace, name) : undefined;
  const readsContent = labels.length > 0 || fields.onBody.length > 0;
  const includesKey = (candidate: string): boolean =>
    (key === undefined ? candidate.startsWith(prefix ?? '') : candidate === key) && matchesKey(fields, candidate);
  return {
    prefix,
    key,
    hasSelector: readsContent || fields.onKey.length > 0,
    readsContent,
    includesKey,
    includes: (entry) =>
      includesKey(entry.key) &&
      matchesLabels(labels, entry.labels) &&
      (fields.onBody.length === 0 || matchesBody(fields, objectOf(entry, shape))),
  };
}

/** The entries that may match, in key order and about a page at a time. */
export async function* candidatesIn(
  view: View,
  { prefix, key }: ObjectSelection,
  after?: string,
): AsyncGenerator<readonly Entry[]> {
  if (key === undefined || after !== undefined) return yield* view.scan({ prefix: key ?? prefix, after });
  const entry = await view.get(key);
  if (entry !== undefined) yield [entry];
}

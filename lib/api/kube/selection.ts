import type { View } from '../../history/read/view.ts';
import { matchesBody, matchesKey, parseFieldSelector, requiredKey } from '../../kube/fields.ts';
import { matchesLabels, parseLabelSelector } from '../../kube/labels.ts';
import { apiVersionOf, objectKey, resourceId } from '../../kube/resource.ts';
import { notFound } from '../../kube/status-errors.ts';
import { objectOf, type Entry } from '../../wire/entries.ts';
import type { ApiResource } from '../../wire/messages.ts';
import type { ObjectsPath } from './paths.ts';

/** The objects that a request's path and selectors pick. */
export interface ObjectSelection {
  /** The prefix of the keys, if only one namespace can match. */
  prefix: string | undefined;
  /** The key, if only one object can match. */
  key: string | undefined;
  hasSelector: boolean;
  /** Whether the selectors look at labels or fields that can change, so that an object can start or stop matching. */
  readsContent: boolean;
  includesKey: (key: string) => boolean;
  /** This parses the body only if a field selector needs it. */
  includes: (entry: Entry) => boolean;
}

/** Throws a 404 if the path does not fit the recorded resource's apiVersion or scope. */
export function checkApiResource(path: ObjectsPath, apiResource: ApiResource): void {
  const id = resourceId(apiResource);
  if (path.version !== apiResource.version) {
    throw notFound(
      `${id} is recorded as ${apiVersionOf(apiResource)}, and Tidemark does not convert it to ${apiVersionOf(path)}`,
    );
  }
  if (!apiResource.namespaced && path.namespace !== undefined) throw notFound(`${id} is not namespaced`);
  if (apiResource.namespaced && path.namespace === undefined && path.name !== undefined)
    throw notFound(`${id} needs a namespace`);
}

export function selectionOf(path: ObjectsPath, query: URLSearchParams, apiResource: ApiResource): ObjectSelection {
  checkApiResource(path, apiResource);
  const labels = parseLabelSelector(query.get('labelSelector') ?? '');
  const fields = parseFieldSelector(
    query.get('fieldSelector') ?? '',
    apiResource,
    apiResource.custom?.selectableFields,
  );
  const required = requiredKey(fields);
  const namespace = apiResource.namespaced ? (path.namespace ?? required.namespace) : undefined;
  const name = path.name ?? required.name;
  const prefix = namespace ? `${namespace}/` : undefined;
  const key = name !== undefined && (namespace || !apiResource.namespaced) ? objectKey(namespace, name) : undefined;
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
      (fields.onBody.length === 0 || matchesBody(fields, objectOf(entry, apiResource))),
  };
}

/** Yields the entries that may match, in key order and about a page at a time. */
export async function* candidatesIn(
  view: View,
  { prefix, key }: ObjectSelection,
  after?: string,
): AsyncGenerator<readonly Entry[]> {
  if (key === undefined || after !== undefined) return yield* view.scan({ prefix: key ?? prefix, after });
  const entry = await view.get(key);
  if (entry !== undefined) yield [entry];
}

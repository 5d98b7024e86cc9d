import * as v from 'valibot';
import type { Cluster } from '../clusters/clusters.ts';
import { StatusError } from '../common/errors.ts';
import { collect } from '../common/streams.ts';
import { Name } from '../common/validate.ts';
import type { Options, Target } from '../contract/bundles.ts';
import { matchesLabels, parseLabelSelector } from '../kube/labels.ts';
import { changeDoc, queryDocs, readDoc, toItem } from '../store/documents.ts';
import type { Key, Table } from '../store/table.ts';
import type { BlobRef } from '../wire/blob.ts';

/** All that a revision asks for. */
export interface Desired {
  target: Target;
  options: Options;
  /** The blob that lists the objects. Absent when the bundle is deleted. */
  index?: BlobRef;
  objects: number;
  /** The namespaces that it names. Absent when it reaches beyond namespaces. */
  namespaces?: string[];
  /** The namespaces that its author's token is limited to. Nothing outside them is written or deleted for it. */
  confinedTo?: string[];
}

/** Immutable. The current one is the bundle's item; each earlier one has an item of its own. */
export interface Revision extends Desired {
  bundle: string;
  number: number;
  action: 'apply' | 'rollback' | 'delete';
  /** The revision that a rollback went back to. */
  restores?: number;
  /** What its author said of it, with `-m`. */
  message?: string | undefined;
  author: string;
  createdAt: number;
}

const PARTITION = 'bundles';

function bundleKey(bundle: string): Key {
  return { pk: PARTITION, sk: bundle };
}

function revisionKey(bundle: string, number: number): Key {
  return { pk: `revisions#${bundle}`, sk: String(number).padStart(10, '0') };
}

/** The current revision. A deleted bundle keeps one, so that it can be rolled back. */
export async function findBundle(table: Table, bundle: string): Promise<Revision | undefined> {
  return v.is(Name, bundle) ? (await readDoc<Revision>(table, bundleKey(bundle)))?.value : undefined;
}

export function unknownBundle(bundle: string): StatusError {
  return new StatusError(`there is no bundle "${bundle}": see "tidemark status"`, 404);
}

export async function listBundles(table: Table): Promise<Revision[]> {
  return (await collect(queryDocs<Revision>(table, { pk: PARTITION }))).map(({ value }) => value);
}

export async function findRevision(table: Table, current: Revision, number: number): Promise<Revision | undefined> {
  if (number >= current.number) return number === current.number ? current : undefined;
  return (await readDoc<Revision>(table, revisionKey(current.bundle, number)))?.value;
}

/** Newest first, from `current` down. */
export async function* revisionsFrom(table: Table, current: Revision): AsyncGenerator<Revision> {
  yield current;
  const { pk, sk } = revisionKey(current.bundle, current.number - 1);
  for await (const { value } of queryDocs<Revision>(table, { pk, to: sk, descending: true, pageSize: 100 })) {
    yield value;
  }
}

export type NewRevision = Omit<Revision, 'bundle' | 'number'>;

/**
 * Makes the revision that `decide` returns, or none. The bundle's item moves only if it is still the one that `decide`
 * saw, so two applies at once become two whole revisions. Only a revision that was current is ever filed, so the loser
 * of a race leaves nothing behind.
 */
export async function commitRevision(
  table: Table,
  bundle: string,
  decide: (current: Revision | undefined) => Promise<NewRevision | undefined>,
): Promise<{ revision: Revision; changed: boolean }> {
  let changed = false;
  const revision = await changeDoc<Revision, Revision | undefined>(table, bundleKey(bundle), async (current) => {
    const change = await decide(current);
    changed = change !== undefined;
    if (change === undefined) return current;
    if (current !== undefined) await table.put(toItem(revisionKey(bundle, current.number), current));
    return { ...change, bundle, number: (current?.number ?? 0) + 1 };
  });
  if (revision === undefined) throw unknownBundle(bundle);
  return { revision, changed };
}

/** A selector passes over clusters that are only recorded. */
export function targets(target: Target, cluster: Cluster): boolean {
  if ('clusters' in target) return target.clusters.includes(cluster.name);
  return cluster.access.type !== 'none' && matchesLabels(parseLabelSelector(target.selector), cluster.labels);
}

/** Whether the bundle wants objects in the cluster. */
export function isActiveIn(revision: Revision, cluster: Cluster): boolean {
  return revision.action !== 'delete' && targets(revision.target, cluster);
}

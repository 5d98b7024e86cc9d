// lib/bundles stores the desired state: bundles, their revisions and manifests, and pauses. It may import clusters,
// store and the pure folders.
import * as v from 'valibot';
import type { Cluster } from '../clusters/clusters.ts';
import { StatusError } from '../common/errors.ts';
import { collect } from '../common/streams.ts';
import { Name } from '../common/validate.ts';
import type { Options, RevisionInfo, Target } from '../contract/bundles.ts';
import type { RolloutEvidence } from '../contract/evidence.ts';
import type { GitSource } from '../contract/git.ts';
import { inRanges, type RevisionRanges } from '../contract/revision-ranges.ts';
import type { RolloutFailure, RolloutInfo } from '../contract/rollouts.ts';
import { matchesLabels, parseLabelSelector } from '../kube/labels.ts';
import { changeDoc, queryDocs, readDoc, toItem, writeDoc } from '../store/documents.ts';
import type { Key, Table } from '../store/table.ts';
import type { BlobRef } from '../wire/blob.ts';

/** The desired state that a revision describes. */
export interface Desired {
  target: Target;
  options: Options;
  /** The blob that lists the objects. Absent when the bundle is deleted. */
  index?: BlobRef;
  objects: number;
  /** The namespaces of its objects. This is absent if any object is cluster-scoped, or may turn out to be. */
  namespaces?: string[];
  /** The namespaces that its author's token is limited to. Nothing outside them is written or deleted for it. */
  confinedTo?: string[];
  /**
   * This is a rollback to a revision whose rollout finished. It goes to all its clusters at once, waits for health only
   * before it prunes, and runs no hooks.
   */
  atOnce?: true | undefined;
  /** No user saw a diff of this rollback, so it prunes only objects that a revision after this one created. */
  prunesCreatedAfter?: number | undefined;
  git?: GitSource | undefined;
  /** Absent in a draft. */
  createdAt?: number;
}

/** A rollout as it is stored. */
export interface Rollout extends RolloutInfo {
  /** The revision that each cluster keeps until its stage starts. It is 0 for one that had none. */
  earlier: { revision: number; clusters: string[] }[];
  /** The last earlier revision that finished, or 0. */
  lastFinished: number;
  /** One cluster that holds up the current stage. */
  waitsFor?: string | undefined;
  /** When the clusters whose time is up were asked for one last check. */
  recheckedAt?: number | undefined;
  /** How often it has been stored. Of two copies, this tells the newer. */
  writes: number;
}

/**
 * A revision never changes, but for its rollout while it is the current one. The current one is stored in the bundle's
 * own item, and is copied to an item of its own when the next one replaces it.
 */
export interface Revision extends Desired, RevisionInfo {
  createdAt: number;
  rollout?: Rollout | undefined;
  /**
   * The revisions that `--revision-history-limit` has deleted so far. To users they are gone, and no new revision may
   * use their blobs. They stay in the table for a while, so `findRevision` and `revisionsFrom` may still give them.
   */
  expired?: RevisionRanges | undefined;
}

export function isExpired(current: Revision, number: number): boolean {
  return inRanges(current.expired, number);
}

export type RevisionWithRollout = Revision & { rollout: Rollout };

export function hasRollout(revision: Revision): revision is RevisionWithRollout {
  return revision.rollout !== undefined;
}

const PARTITION = 'bundles';

function bundleKey(bundle: string): Key {
  return { pk: PARTITION, sk: bundle };
}

export function revisionKey(bundle: string, number: number): Key {
  return { pk: `revisions#${bundle}`, sk: String(number).padStart(10, '0') };
}

/** Returns the current revision. A deleted bundle still has one, so that the deletion can be rolled back. */
export async function findBundle(table: Table, bundle: string): Promise<Revision | undefined> {
  return v.is(Name, bundle) ? (await readDoc<Revision>(table, bundleKey(bundle)))?.value : undefined;
}

export async function requireBundle(table: Table, bundle: string): Promise<Revision> {
  const revision = await findBundle(table, bundle);
  if (revision === undefined) throw unknownBundle(bundle);
  return revision;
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

export async function requireRevision(table: Table, current: Revision, number: number): Promise<Revision> {
  if (isExpired(current, number)) {
    const what = `revision ${number} of the bundle "${current.bundle}"`;
    throw new StatusError(`${what} was deleted by --revision-history-limit: see "tidemark revisions"`, 410);
  }
  const revision = await findRevision(table, current, number);
  if (revision === undefined) throw new StatusError(`the bundle "${current.bundle}" has no revision ${number}`, 404);
  return revision;
}

/** Yields the stored revisions with a number below `before`, newest first. */
export async function* revisionsFrom(
  table: Table,
  current: Revision,
  before: number = Infinity,
): AsyncGenerator<Revision> {
  if (current.number < before) yield current;
  const { pk, sk } = revisionKey(current.bundle, Math.max(0, Math.min(current.number, before) - 1));
  for await (const { value } of queryDocs<Revision>(table, { pk, to: sk, descending: true, pageSize: 100 })) {
    yield value;
  }
}

export type NewRevision = Omit<Revision, 'bundle' | 'number'>;

/**
 * Stores the revision that `decide` returns, if it returns one. The write is a compare-and-swap on the bundle's item,
 * and `decide` runs again after a conflict, so two concurrent applies become two consecutive revisions. Only the
 * revision that is being replaced is copied to its own item, so the loser of a race leaves nothing behind.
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
    if (current !== undefined) await copyRevision(table, current);
    return { ...change, expired: change.expired ?? current?.expired, bundle, number: (current?.number ?? 0) + 1 };
  });
  if (revision === undefined) throw unknownBundle(bundle);
  return { revision, changed };
}

async function copyRevision(table: Table, revision: Revision): Promise<void> {
  const key = revisionKey(revision.bundle, revision.number);
  const { rollout } = revision;
  if (rollout === undefined) {
    await table.put(toItem(key, revision));
    return;
  }
  // The loser of a race may have read the rollout before it ended, and must not overwrite the winner's copy.
  await changeDoc<Revision>(table, key, (copy) =>
    copy !== undefined && (copy.rollout?.writes ?? 0) >= rollout.writes ? copy : revision,
  );
}

/** Returns what it stored, or undefined if the revision or its rollout is no longer the one that was `seen`. */
export async function replaceRollout(
  table: Table,
  seen: RevisionWithRollout,
  next: Rollout,
): Promise<Rollout | undefined> {
  const key = bundleKey(seen.bundle);
  const { writes } = seen.rollout;
  const stored = await readDoc<Revision>(table, key);
  if (stored?.value.number !== seen.number || stored.value.rollout?.writes !== writes) return undefined;
  return (await writeDoc(table, key, { ...stored.value, rollout: { ...next, writes: writes + 1 } }, stored))?.value
    .rollout;
}

export async function attachEvidence(table: Table, revision: Revision, evidence: RolloutEvidence): Promise<void> {
  await changeFailure(table, revision, (failure) => ({ ...failure, evidence }));
}

/** Changes the failure of a revision, in its own item if a rollback has replaced it meanwhile. */
export async function changeFailure(
  table: Table,
  { bundle, number }: Revision,
  change: (failure: RolloutFailure) => RolloutFailure,
): Promise<void> {
  const changed = (stored: Revision | undefined): Revision | undefined => {
    if (stored?.number !== number || stored.rollout?.failure === undefined) return stored;
    const { failure, writes } = stored.rollout;
    return { ...stored, rollout: { ...stored.rollout, failure: change(failure), writes: writes + 1 } };
  };
  const current = await changeDoc<Revision, Revision | undefined>(table, bundleKey(bundle), changed);
  if (current?.number === number) return;
  await changeDoc<Revision, Revision | undefined>(table, revisionKey(bundle, number), changed);
}

/** What a rollback to `earlier` asks for. `confinedTo` is the namespace limit of whoever rolls back. */
export function desiredToRestore(earlier: Revision, confinedTo: string[] | undefined): Desired {
  const { target, index, objects, namespaces, git } = earlier;
  return {
    target,
    index,
    objects,
    namespaces,
    git,
    // The namespace limit of the earlier revision is kept, so that a rollback by an admin writes nothing that the
    // revision's author could not.
    confinedTo: confinedTo ?? earlier.confinedTo,
    // `--allow-delete` was consent to delete what that revision dropped. It does not extend to objects added since.
    options: { ...earlier.options, allowDelete: [] },
    // A revision that never finished must pass through its stages again (P9).
    atOnce: (earlier.options.rollout !== undefined && needsNoStages(earlier)) || undefined,
  };
}

/** Whether the revision may go to any cluster without passing through stages. */
export function needsNoStages({ rollout, atOnce }: Revision): boolean {
  return rollout === undefined || rollout.phase === 'Finished' || atOnce === true;
}

/** Whether the target includes the cluster. A selector never matches a cluster that is only recorded. */
export function targets(target: Target, cluster: Cluster): boolean {
  if ('clusters' in target) return target.clusters.includes(cluster.name);
  return cluster.access.type !== 'none' && matchesLabels(parseLabelSelector(target.selector), cluster.labels);
}

/** Whether the bundle wants objects in the cluster. */
export function isActiveIn(revision: Revision, cluster: Cluster): boolean {
  return revision.action !== 'delete' && targets(revision.target, cluster);
}

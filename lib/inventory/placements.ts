import { collect } from '../common/streams.ts';
import type { Pruned } from '../contract/status.ts';
import { changeDoc, queryDocs, readDoc, toDoc, type Doc } from '../store/documents.ts';
import type { Key, Table } from '../store/table.ts';

/** The status of one bundle in one cluster. It is there before the bundle's first record, and goes after its last. */
export interface Placement {
  bundle: string;
  /** The revision that the cluster is to have. Once the bundle no longer targets the cluster, the last one that did. */
  revision?: number | undefined;
  /** The last revision of which every object was tried, and every dropped one dealt with. */
  finished?: number | undefined;
  /** When the last check began. A scheduled check that was due before then has nothing to add. */
  startedAt?: number | undefined;
  /** When the last check ended, be it with a problem. Status is `Unknown` once that is too long ago. */
  checkedAt?: number | undefined;
  /** The `askedAt` of the last check that came to an end, be it with a problem. */
  answered?: number | undefined;
  /** The time of a user's command that no check has carried out yet, as during a pause. */
  askedAt?: number | undefined;
  /** What the check that set `finished` or `answered` deleted. */
  pruned?: Pruned | undefined;
  /** Why the cluster could not be worked on. Each check tries again, and one that goes through clears it. */
  problem?: string | undefined;
  /** When the bundle let go of its objects here, because it no longer targets the cluster. */
  leftAt?: number | undefined;
}

/** Stored while a cluster does not answer. All its bundles share it, so that only one worker at a time waits. */
export interface Breaker {
  problem: string;
  /** Set while a worker is finding out whether the cluster is back. */
  probedAt?: number | undefined;
}

export function placementsPartition(cluster: string): string {
  return `placements#${cluster}`;
}

export function placementKey(cluster: string, bundle: string): Key {
  return { pk: placementsPartition(cluster), sk: bundle };
}

/** No bundle can have this name. */
export function breakerKey(cluster: string): Key {
  return placementKey(cluster, '*');
}

export async function readBreaker(table: Table, cluster: string): Promise<Doc<Breaker> | undefined> {
  return readDoc<Breaker>(table, breakerKey(cluster));
}

export async function readPlacement(
  table: Table,
  cluster: string,
  bundle: string,
): Promise<Doc<Placement> | undefined> {
  return readDoc<Placement>(table, placementKey(cluster, bundle));
}

/** Creates the placement if there is none, and sets the fields that `change` returns. */
export async function updatePlacement(
  table: Table,
  cluster: string,
  bundle: string,
  change: (current: Placement) => Partial<Placement>,
): Promise<void> {
  await changeDoc<Placement>(table, placementKey(cluster, bundle), (current = { bundle }) => ({
    ...current,
    ...change(current),
  }));
}

/** A bundle's placements in these clusters, by cluster. */
export async function placementsOf(
  table: Table,
  bundle: string,
  clusters: readonly string[],
): Promise<Map<string, Placement>> {
  const items = await table.getMany(clusters.map((cluster) => placementKey(cluster, bundle)));
  return new Map(items.map((item) => [item.pk.slice(placementsPartition('').length), toDoc<Placement>(item).value]));
}

export async function listPlacements(table: Table, cluster: string): Promise<Placement[]> {
  const docs = await collect(queryDocs<Placement>(table, { pk: placementsPartition(cluster) }));
  return docs.filter(({ key }) => key.sk !== breakerKey(cluster).sk).map(({ value }) => value);
}

import { collect } from '../common/streams.ts';
import type { Holdup } from '../contract/rollouts.ts';
import type { Pruned } from '../contract/status.ts';
import { changeDoc, queryDocs, readDoc, toDoc, type Doc } from '../store/documents.ts';
import type { Key, Table } from '../store/table.ts';

/**
 * The status of one bundle in one cluster. It is created before the bundle's first record there, and deleted after its
 * last.
 */
export interface Placement {
  bundle: string;
  /**
   * The revision that the cluster is to have. If the bundle no longer targets the cluster, this is the last one that
   * did.
   */
  revision?: number | undefined;
  /** The last revision for which a check has tried every object, and has dealt with every dropped one. */
  finished?: number | undefined;
  /** That revision deleted the bundle, and some object was kept. */
  uninstalled?: true | undefined;
  /** When the last check began. A scheduled check that was due before then is skipped. */
  startedAt?: number | undefined;
  /** When the last check ended, with or without a problem. Status turns `Unknown` when that is too long ago. */
  checkedAt?: number | undefined;
  /** The `askedAt` of the last command that a check has carried out or failed at. `apply --wait` waits for this. */
  answered?: number | undefined;
  /** The time of a user's command that no check has carried out yet, as during a pause. */
  askedAt?: number | undefined;
  /** What the check that set `finished` or `answered` deleted. */
  pruned?: Pruned | undefined;
  /** Why the cluster could not be worked on. Each check tries again, and one that goes through clears it. */
  problem?: string | undefined;
  /** When the bundle stopped managing its objects here, because it no longer targets the cluster. */
  leftAt?: number | undefined;
  /** It counts only for the revision that it names. */
  progress?: Progress | undefined;
}

/** How far one cluster has come through the steps of a revision that has `--rollout`: see reconcile/rollout/steps.ts. */
export interface Progress {
  revision: number;
  /** How many steps it has passed. */
  step: number;
  /** The name of the step that it waits at. */
  stepName?: string | undefined;
  /** It has passed them all. */
  done?: boolean;
  /** When it passed the last. */
  doneAt?: number | undefined;
  /** No revision had been written here in full when this one began. */
  install: boolean;
  /** The revisions, newest first, whose manifests the objects that it has not reached may have. */
  fallbacks: number[];
  /** The first few things that it waits for. Once it is done, these are what has stopped being healthy. */
  holdups: Holdup[];
  /** When it reached its step. Once it is done, when it last became healthy or stopped being so. */
  since: number;
  /** When a check last looked. */
  seenAt: number;
  /** The clock went back, so neither `since` nor the time of that check can be trusted. */
  clockWentBack?: true | undefined;
  /** When the gate that it waits at stops waiting for controllers to answer: see `Gates.holdupsAt`. */
  answersDueAt?: number | undefined;
  /** The generation at which each object was last seen healthy, by its position in the revision. */
  generations: Record<string, number>;
}

/** A cluster's circuit breaker, which is stored while the cluster does not answer: see reconcile/breaker.ts. */
export interface Breaker {
  problem: string;
  /** When a worker found the cluster offline. Earlier releases did not store this. */
  openedAt?: number | undefined;
  /** Set while a worker is finding out whether the cluster is back. */
  probedAt?: number | undefined;
}

/** The revisions that the cluster is to have, or whose manifests some of its objects may still have. */
export function revisionsNamedBy({ revision, finished, progress }: Placement): number[] {
  return [revision, finished, progress?.revision, ...(progress?.fallbacks ?? [])].filter((one) => one !== undefined);
}

export function placementsPartition(cluster: string): string {
  return `placements#${cluster}`;
}

export function placementKey(cluster: string, bundle: string): Key {
  return { pk: placementsPartition(cluster), sk: bundle };
}

/** The breaker is stored among the placements, under a name that no bundle can have. */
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

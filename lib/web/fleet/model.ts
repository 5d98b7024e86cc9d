// What Fleet shows, worked out from the two replies: the filter, the order and the counts.
import type { ClusterReport } from '../../contract/clusters.ts';
import type { Pause } from '../../contract/pauses.ts';
import { troubleRank, type BundleStatus, type ClusterStatus } from '../../contract/status.ts';

export interface FleetModel {
  clusters: ClusterReport[];
  bundles: BundleStatus[];
  pauses: Pause[];
  /** How many clusters' bundles have yet to be read. */
  unread: number;
}

/** Keeps the cells in which each word is part of the bundle's name, the cluster's name or one of its `key=value` labels. */
export function filtered(fleet: FleetModel, filter: string = ''): FleetModel {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return fleet;
  const textOf = ({ name, labels }: ClusterReport): string =>
    [name, ...Object.entries(labels).map((pair) => pair.join('='))].join(' ').toLowerCase();
  const texts = new Map(fleet.clusters.map((cluster) => [cluster.name, textOf(cluster)]));
  const matches = (bundle: string, cluster: string): boolean =>
    words.every((word) => bundle.toLowerCase().includes(word) || texts.get(cluster)?.includes(word));
  const bundles = fleet.bundles
    .map((one) => ({ ...one, clusters: one.clusters.filter(({ cluster }) => matches(one.bundle, cluster)) }))
    .filter(({ bundle, clusters }) => clusters.length > 0 || matches(bundle, ''));
  const used = new Set(bundles.flatMap(({ clusters }) => clusters.map(({ cluster }) => cluster)));
  const clusters = fleet.clusters.filter(({ name }) => used.has(name) || matches('', name));
  const pauses = fleet.pauses.filter(
    ({ bundle, cluster }) =>
      (bundle === undefined || bundles.some((one) => one.bundle === bundle)) &&
      (cluster === undefined || clusters.some(({ name }) => name === cluster)),
  );
  return { ...fleet, clusters, bundles, pauses };
}

/** `Unknown` and `Paused` can stand over an object that had failed or drifted, so the worst object counts too. */
export function gravityOf({ state, health, objects }: ClusterStatus): number {
  return Math.max(troubleRank({ state, health }), ...objects.slice(0, 1).map(troubleRank));
}

/** Sorts worst first, and otherwise keeps the order. */
export function worstFirst<T>(items: readonly T[], gravity: (item: T) => number): T[] {
  return items
    .map((item) => ({ item, weight: gravity(item) }))
    .sort((a, b) => b.weight - a.weight)
    .map(({ item }) => item);
}

export function bundleGravity({ state, health, clusters }: BundleStatus): number {
  return Math.max(troubleRank({ state, health }), ...clusters.map(gravityOf));
}

/** The clusters that these bundles are in, worst first. */
export function columnsOf(bundles: readonly BundleStatus[]): string[] {
  const worst = new Map<string, number>();
  for (const cell of bundles.flatMap(({ clusters }) => clusters)) {
    worst.set(cell.cluster, Math.max(worst.get(cell.cluster) ?? 0, gravityOf(cell)));
  }
  return worstFirst([...worst.keys()].sort(), (name) => worst.get(name) ?? 0);
}

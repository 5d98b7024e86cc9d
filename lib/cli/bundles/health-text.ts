// What the command says of health. A server of an earlier release sends none, so `health` may be missing anywhere.
import { listSome } from '../../common/text.ts';
import type { BundleStatus, ClusterStatus } from '../../contract/status.ts';
import type { HealthState } from '../../health/health.ts';
import { describeObject } from '../../manifests/manifests.ts';
import type { Colour } from '../output.ts';
import { line, type Line } from './lines.ts';

export const NO_HEALTH = 'The server is of an earlier release, and reports no health.';

export function hasHealth({ health }: { health?: HealthState }): boolean {
  return health !== undefined;
}

export function passes({ health }: { health?: HealthState }): boolean {
  return health === 'Healthy' || health === 'Unjudged';
}

export function colourOf(judged: { health: HealthState }): Colour {
  return passes(judged) ? 'green' : judged.health === 'Degraded' ? 'red' : 'yellow';
}

/** Names the object that gives the cluster its health. It is empty for a healthy cluster. */
export function healthReasonOf({ health, objects, reason = '' }: ClusterStatus): string {
  if (health === 'Healthy' || !hasHealth({ health })) return '';
  const [first, ...others] = objects.filter((object) => object.health === health);
  if (first === undefined) return reason;
  return `${describeObject(first)}: ${first.healthReason}${others.length === 0 ? '' : `; and ${others.length} more`}`;
}

export function describeClusterHealth(cluster: ClusterStatus): string {
  const reason = healthReasonOf(cluster);
  return reason === '' ? cluster.health : `${cluster.health} (${reason})`;
}

export function describeBundleHealth({ health, clusters, reason }: BundleStatus): string {
  if (health === 'Healthy') return health;
  const worst = clusters.filter((cluster) => cluster.health === health);
  if (worst[0] === undefined) return reason === undefined ? health : `${health} (${reason})`;
  const why = healthReasonOf(worst[0]);
  return `${health} in ${listSome(worst.map(({ cluster }) => cluster))}${why && ` (${why})`}`;
}

/** One line for each object that passed without being judged, however many clusters have it. */
export function unjudgedLines(clusters: readonly ClusterStatus[]): Line[] {
  const found = new Map<string, { reason: string; names: string[] }>();
  for (const { cluster, objects } of clusters) {
    for (const object of objects.filter(({ health }) => health === 'Unjudged')) {
      const entry = found.get(describeObject(object)) ?? { reason: object.healthReason, names: [] };
      found.set(describeObject(object), entry);
      entry.names.push(cluster);
    }
  }
  const lines = [...found].map(([object, { reason, names }]) =>
    line(`${object} is Unjudged in ${listSome(names)}: ${reason}`, 'yellow'),
  );
  return lines.length === 0 ? [] : [...lines, line('To judge such an object, pass --healthy-when KIND[/NAME]:CEL.')];
}

// The periods in which the timeline has no exact times, as the page shows them.
import { groupOverlapping } from '../../common/overlaps.ts';
import { listSome } from '../../common/text.ts';
import type { Absence, GapItem } from '../../contract/changes.ts';
import { localTime } from '../format.ts';

/** From the least that is lost to the most. */
const REASONS = {
  away: 'the forwarder was away, so these changes have no exact time',
  'watch expired': 'the watch expired, so only the sum of these changes is known',
  stopped: 'nothing has been recorded since',
  'new epoch': 'the cluster was rebuilt or restored',
  'before history': 'before history begins',
} as const;

/** A gap or an absence. One that has not ended lasts until Infinity. */
export interface Outage {
  time: number;
  until: number;
  reason: keyof typeof REASONS;
  /** Absent if it affects them all. */
  resources?: string[];
}

export function outageOf(from: GapItem | Absence): Outage {
  if (!('type' in from)) return { time: from.from, until: from.to ?? Infinity, reason: from.to ? 'away' : 'stopped' };
  const { time, until, reason, resource } = from;
  return { time, until, reason, resources: resource === undefined ? undefined : [resource] };
}

/** Those that share a moment become one. */
export function mergeOutages(outages: readonly Outage[]): Outage[] {
  const ranks = Object.keys(REASONS);
  return groupOverlapping(outages).map((group) => ({
    time: Math.min(...group.map(({ time }) => time)),
    until: Math.max(...group.map(({ until }) => until)),
    reason: group.reduce((a, b) => (ranks.indexOf(b.reason) > ranks.indexOf(a.reason) ? b : a)).reason,
    resources: group.every(({ resources }) => resources)
      ? [...new Set(group.flatMap(({ resources = [] }) => resources))].sort()
      : undefined,
  }));
}

export function describeOutage({ time, until, reason, resources }: Outage): string {
  const when = `${localTime(time)}${until < Infinity ? ` to ${localTime(until)}` : ''}`;
  return `${when}: ${REASONS[reason]}${resources ? ` (${listSome(resources, 4)})` : ''}`;
}

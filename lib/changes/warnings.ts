// The warnings that tell a user what a timeline or an export may lack.
import pMap from 'p-map';
import { auditedSince } from '../audit/store.ts';
import { listSome } from '../common/text.ts';
import { rfc3339 } from '../common/time.ts';
import { describePurged } from '../contract/purges.ts';
import { clockWarning, type Period } from '../history/model/clock-faults.ts';
import { isStale } from '../history/model/forwarder-status.ts';
import { maskOf } from '../history/model/mask.ts';
import type { Stream } from '../history/model/streams.ts';
import { splitObjectKey } from '../kube/resource.ts';
import type { Table } from '../store/table.ts';
import { EXCLUDED } from '../wire/messages.ts';
import type { LoadedEpoch } from './epochs.ts';

const NAMES_SHOWN = 5;

/**
 * Warns of streams whose history ends before `until`, the earliest first and each with its own time:
 *
 *   the record of pods stops at 03:00, of configmaps, secrets at 03:10, and of 4 more by 03:20
 */
export function lagWarnings(streams: readonly Stream[], until: number): string[] {
  const late = streams.filter(
    ({ seenAt, forwarder, goneAt, problem }) =>
      goneAt === undefined && seenAt < until && (problem !== undefined || isStale(seenAt, forwarder, until)),
  );
  if (late.length === 0) return [];
  late.sort((a, b) => a.seenAt - b.seenAt);
  const [shown, rest] = [late.slice(0, NAMES_SHOWN), late.slice(NAMES_SHOWN)];
  const parts = [...new Set(shown.map(({ seenAt }) => seenAt))].map((time, i) => {
    const names = shown.filter(({ seenAt }) => seenAt === time).map(({ id }) => id.resource);
    return `of ${names.join(', ')} ${i === 0 ? 'stops ' : ''}at ${rfc3339(time)}`;
  });
  const last = rest.at(-1);
  if (last !== undefined) parts.push(`and of ${rest.length} more by ${rfc3339(last.seenAt)}`);
  return [`the record ${parts.join(', ')}: see "tidemark cluster list"`];
}

/** Warns of resources that have no history. Those that the user excluded are named only if `withExcluded` is set. */
export function unrecordedWarnings(streams: readonly Stream[], withExcluded: boolean): string[] {
  const recorded = new Set(streams.map(({ id }) => id.resource));
  const problems = (streams[0]?.forwarder?.problems ?? []).filter(([, reason]) => withExcluded || reason !== EXCLUDED);
  const names = problems.flatMap(([name]) => (recorded.has(name) ? [] : name));
  return names.length === 0 ? [] : [`not recorded: ${listSome(names, NAMES_SHOWN)}. See "tidemark cluster list"`];
}

/** Warns if a forwarder's clock was wrong during any of the periods asked about. */
export async function clockWarnings(
  table: Table,
  epochs: readonly LoadedEpoch[],
  asked: readonly Period[],
): Promise<string[]> {
  const warnings = await pMap(epochs, ({ epoch }) => clockWarning(table, epoch, asked), { concurrency: 4 });
  return warnings.filter((text) => text !== undefined);
}

/** Warns of disconnects, because a change that was made during one is dated when the watch resumed. */
export function disconnectWarnings(absences: readonly Period[]): string[] {
  const [from, to] = [absences[0]?.from, absences.at(-1)?.to];
  if (from === undefined || to === undefined) return [];
  return [
    `the forwarder was away at times from ${rfc3339(from)} to ${rfc3339(to)}: changes made then have the time of its return`,
  ];
}

/** A filter by user hides every change whose user is not known, so an empty answer must not pass for an all-clear. */
export async function userWarnings(table: Table, cluster: string, since: number): Promise<string[]> {
  const start = await auditedSince(table, cluster);
  if (start === undefined) return ['no user is known, because no audit event has come: see "tidemark cluster audit"'];
  const before = since < start ? `, such as all before ${rfc3339(start)}` : '';
  return [`changes whose user is not known are left out${before}`];
}

/** Says who purged which of an object's values. `streams` are those of its resource, oldest first. */
export async function purgeWarnings(
  table: Table,
  streams: readonly Stream[],
  keyIn: (stream: Stream) => string,
): Promise<string[]> {
  const newest = streams.at(-1);
  if (newest?.id.purged === undefined) return [];
  const keys = new Set(streams.map(keyIn));
  const purges = (await maskOf(table, newest.id)).purges.filter(({ key }) => keys.has(key));
  return purges.map(
    (purge) =>
      `${purge.by} purged ${describePurged({ ...purge, ...splitObjectKey(purge.key) })} at ${rfc3339(purge.at)}`,
  );
}

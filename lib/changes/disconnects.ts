// A change that was made while the forwarder was away is dated when the watch resumed. This file finds the period in
// which such a change really happened.
import pMap from 'p-map';
import { CATCH_UP, type Absence, type TimelineItem } from '../contract/changes.ts';
import type { Period } from '../history/model/clock-faults.ts';
import { isLong, longDisconnects } from '../history/model/disconnects.ts';
import { isStale } from '../history/model/forwarder-status.ts';
import type { Stream } from '../history/model/streams.ts';
import type { Table } from '../store/table.ts';

export type StreamDisconnects = ReadonlyMap<Stream, readonly Period[]>;

/** The long disconnects that overlap the period, or whose changes can have been dated in it. */
export async function readDisconnects(
  table: Table,
  streams: readonly Stream[],
  { from, to }: Period,
): Promise<StreamDisconnects> {
  const read = async (stream: Stream): Promise<[Stream, Period[]]> => [
    stream,
    await longDisconnects(table, stream.id, Math.max(0, from - CATCH_UP), to),
  ];
  return new Map(await pMap(streams, read, { concurrency: 8 }));
}

/** The long disconnects that can have delayed one of the items. */
export function disconnectsBehind(
  table: Table,
  streams: readonly Stream[],
  items: readonly TimelineItem[],
): Promise<StreamDisconnects> {
  const changes = items.filter((item) => item.type === 'change');
  const changed = new Set(changes.map(({ epoch, resource }) => `${epoch} ${resource}`));
  const times = changes.map(({ time }) => time);
  const own = streams.filter(({ id }) => changed.has(`${id.epoch} ${id.resource}`));
  return readDisconnects(table, own, { from: Math.min(...times), to: Math.max(...times) });
}

/**
 * Sets `earliest` on each change that a resumed watch may have replayed. Nothing tells a replayed change from a new one,
 * so this errs towards the wider period:
 *
 *   away from 03:00 to 03:10      seen at 03:10:02 → between 03:00 and 03:10:02      seen at 03:11 → at 03:11
 */
export function withEarliest(items: readonly TimelineItem[], disconnects: StreamDisconnects): TimelineItem[] {
  const byStream = new Map([...disconnects].map(([{ id }, periods]) => [`${id.epoch} ${id.resource}`, periods]));
  return items.map((item) => {
    if (item.type !== 'change' || item.inGap || item.action === 'existing') return item;
    const delay = byStream
      .get(`${item.epoch} ${item.resource}`)
      ?.find(({ from, to }) => isLong({ from, to: item.time }) && item.time <= to + CATCH_UP);
    return delay === undefined ? item : { ...item, earliest: delay.from };
  });
}

/** The disconnects that overlap the period, oldest first. Those that overlap each other become one. */
export function absencesIn(disconnects: StreamDisconnects, asked: Period): Required<Absence>[] {
  const all = [...disconnects.values()].flat().filter(({ from, to }) => to >= asked.from && from < asked.to);
  const absences: Required<Absence>[] = [];
  for (const { from, to } of all.sort((a, b) => a.from - b.from)) {
    const last = absences.at(-1);
    if (last === undefined || from > last.to) absences.push({ from, to });
    else last.to = Math.max(last.to, to);
  }
  return absences;
}

/** The absence that has not ended, if none of the streams is being recorded at `until`. */
export function presentAbsence(streams: readonly Stream[], until: number): Absence[] {
  const served = streams.filter(({ goneAt }) => goneAt === undefined);
  const haveStopped = served.every(({ seenAt, forwarder }) => seenAt < until && isStale(seenAt, forwarder, until));
  return served.length > 0 && haveStopped ? [{ from: Math.max(...served.map(({ seenAt }) => seenAt)) }] : [];
}

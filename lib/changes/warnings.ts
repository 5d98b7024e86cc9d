import pMap from 'p-map';
import { listSome } from '../common/text.ts';
import { rfc3339, SECOND } from '../common/time.ts';
import { clockWarning, type Period } from '../history/model/clock-faults.ts';
import { disconnectsAfter } from '../history/model/disconnects.ts';
import { isStale } from '../history/model/forwarder-status.ts';
import type { Stream } from '../history/model/streams.ts';
import type { Table } from '../store/table.ts';
import { EXCLUDED } from '../wire/messages.ts';
import type { LoadedEpoch } from './epochs.ts';

const NAMES_SHOWN = 5;
/** A watch that is renewed leaves a moment uncovered, which misleads nobody. */
const BRIEF = 5 * SECOND;

/**
 * Streams whose record stops short of `until`, the earliest first, each with its own time:
 *
 *   the record of pods stops at 03:00, of configmaps, secrets at 03:10, and of 4 more by 03:20
 */
export function behind(streams: readonly Stream[], until: number): string[] {
  const late = streams.filter(
    ({ seenAt, forwarder: pulse, goneAt, problem }) =>
      goneAt === undefined && seenAt < until && (problem !== undefined || isStale(seenAt, pulse, until)),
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

/** Resources that have no history. Those that the user left out are named only if the answer is to be `whole`. */
export function unrecorded(streams: readonly Stream[], whole: boolean): string[] {
  const recorded = new Set(streams.map(({ id }) => id.resource));
  const problems = (streams[0]?.forwarder?.problems ?? []).filter(([, reason]) => whole || reason !== EXCLUDED);
  const names = problems.flatMap(([name]) => (recorded.has(name) ? [] : name));
  return names.length === 0 ? [] : [`not recorded: ${listSome(names, NAMES_SHOWN)}. See "tidemark cluster list"`];
}

/** Where a wrong clock touched any of the times that an answer is about. */
export async function wrongClocks(
  table: Table,
  eras: readonly LoadedEpoch[],
  asked: readonly Period[],
): Promise<string[]> {
  const warnings = await pMap(eras, ({ epoch }) => clockWarning(table, epoch, asked), { concurrency: 4 });
  return warnings.filter((text) => text !== undefined);
}

/** What happened while no watch was open was seen later, and carries that time. */
export async function disconnects(
  table: Table,
  streams: readonly Stream[],
  since: number,
  until: number,
): Promise<string[]> {
  const changed = streams.filter(({ time }) => time >= since);
  const found = await pMap(changed, ({ id }) => disconnectsAfter(table, id, since, until), { concurrency: 8 });
  const aways = found.flat().filter(({ from, to }) => to - from > BRIEF);
  if (aways.length === 0) return [];
  const [from, to] = [Math.min(...aways.map((away) => away.from)), Math.max(...aways.map((away) => away.to))];
  return [
    `the forwarder was away at times from ${rfc3339(from)} to ${rfc3339(to)}: changes made then have the time of its return`,
  ];
}

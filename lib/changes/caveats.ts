import pMap from 'p-map';
import type { Table } from '../aws/table.ts';
import { rfc3339, SECOND } from '../common/time.ts';
import { awayAfter } from '../history/away.ts';
import { clockWarning, type Period } from '../history/clock-faults.ts';
import { EXCLUDED } from '../history/messages.ts';
import { isStale } from '../history/pulse.ts';
import type { Stream } from '../history/streams.ts';
import type { Era } from './eras.ts';

const NAMES_SHOWN = 5;
/** A watch that is renewed leaves a moment uncovered, which misleads nobody. */
const BRIEF = 5 * SECOND;

function listed(names: readonly string[]): string {
  const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : '';
  return names.slice(0, NAMES_SHOWN).join(', ') + more;
}

/** Streams whose record stops short of `until`. */
export function behind(streams: readonly Stream[], until: number): string[] {
  const late = streams.filter(
    ({ seenAt, pulse, goneAt, problem }) =>
      goneAt === undefined && seenAt < until && (problem !== undefined || isStale(seenAt, pulse, until)),
  );
  if (late.length === 0) return [];
  const end = rfc3339(Math.min(...late.map(({ seenAt }) => seenAt)));
  return [`the record of ${listed(late.map(({ id }) => id.resource))} stops at ${end}: see "tidemark cluster list"`];
}

/** Resources that have no history. Those that the user left out are named only if the answer is to be `whole`. */
export function unrecorded(streams: readonly Stream[], whole: boolean): string[] {
  const recorded = new Set(streams.map(({ id }) => id.resource));
  const problems = (streams[0]?.pulse?.problems ?? []).filter(([, reason]) => whole || reason !== EXCLUDED);
  const names = problems.flatMap(([name]) => (recorded.has(name) ? [] : name));
  return names.length === 0 ? [] : [`not recorded: ${listed(names)}. See "tidemark cluster list"`];
}

/** Where a wrong clock touched any of the times that an answer is about. */
export async function wrongClocks(table: Table, eras: readonly Era[], asked: readonly Period[]): Promise<string[]> {
  const warnings = await pMap(eras, ({ epoch }) => clockWarning(table, epoch, asked), { concurrency: 4 });
  return warnings.filter((text) => text !== undefined);
}

/** What happened while no watch was open was seen later, and carries that time. */
export async function absences(
  table: Table,
  streams: readonly Stream[],
  since: number,
  until: number,
): Promise<string[]> {
  const changed = streams.filter(({ time }) => time >= since);
  const found = await pMap(changed, ({ id }) => awayAfter(table, id, since, until), { concurrency: 8 });
  const aways = found.flat().filter(({ from, to }) => to - from > BRIEF);
  if (aways.length === 0) return [];
  const [from, to] = [Math.min(...aways.map((away) => away.from)), Math.max(...aways.map((away) => away.to))];
  return [
    `the forwarder was away at times from ${rfc3339(from)} to ${rfc3339(to)}: changes made then have the time of its return`,
  ];
}

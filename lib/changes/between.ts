// Compares two versions of a stream, for a gap or a `net` query, where the changes between them are not listed.
import { SECOND } from '../common/time.ts';
import { requireView } from '../history/read/read.ts';
import type { KeyRange, View } from '../history/read/view.ts';
import { parseJson, textIn } from '../kube/json.ts';
import { laterOf, type Version } from '../kube/version.ts';
import type { Table } from '../store/table.ts';
import { compareKeys, type Entry } from '../wire/entries.ts';
import { comparePositions, type TimelinePosition } from './position.ts';
import { costOf, isWanted, stateOf, type TimelineStep, type Transition, type ObjectFilter } from './steps.ts';

interface VersionPair extends Pick<Transition, 'stream' | 'time' | 'version' | 'summarises' | 'earliest'> {
  beforeVersion: Version;
  /** This is set if `beforeVersion` is a first baseline. Its objects that were created after this time count as new. */
  newFrom?: number;
}

function createdAt({ body }: Entry): number {
  // creationTimestamp is rounded down to a second, so this is the latest time at which it can have been created.
  return Date.parse(textIn(parseJson(body), 'metadata', 'creationTimestamp') ?? '') + SECOND;
}

/** Yields every object that differs between two versions, in key order. Their positions differ only in the key. */
export async function* stepsBetween(
  table: Table,
  versions: VersionPair,
  base: Omit<TimelinePosition, 'key'>,
  wanted: ObjectFilter & { after?: TimelinePosition },
): AsyncGenerator<TimelineStep> {
  const { after: cursor, namespaces } = wanted;
  const fromCursor = cursor === undefined ? -1 : comparePositions(cursor, { ...base, key: cursor.key });
  if (fromCursor > 0) return;
  const range: KeyRange = {
    // The prefix holds whichever scope the resource had at either version. Only a Namespace is wanted without it.
    prefix: namespaces?.length === 1 && versions.stream.id.resource !== 'namespaces' ? `${namespaces[0]}/` : undefined,
    after: fromCursor === 0 ? cursor?.key : undefined,
  };
  const { newFrom, ...common } = versions;
  // Both versions were found in the log, which may have grown past the watermark since the stream was read.
  const grown = {
    ...versions.stream,
    watermark: [versions.beforeVersion, versions.version].reduce(laterOf, versions.stream.watermark),
  };
  const older = await requireView(table, grown, versions.beforeVersion);
  const newer = await requireView(table, grown, versions.version);
  for await (const [key, was, is] of pairs(entriesOf(older, range), entriesOf(newer, range))) {
    const step = { position: { ...base, key }, cost: costOf([was, is]) };
    const item = { type: 'transition', ...common, key, after: stateOf(is, newer.apiResource) } as const;
    if (!isWanted(versions.stream, key, wanted)) yield step;
    else if (was !== undefined && newFrom !== undefined && createdAt(was) > newFrom) {
      yield { ...step, item: is && { ...item, beforeVersion: undefined } };
    } else
      yield was?.version === is?.version
        ? step
        : { ...step, item: { ...item, before: stateOf(was, older.apiResource) } };
  }
}

async function* entriesOf(view: View, range: KeyRange): AsyncGenerator<Entry, undefined> {
  for await (const chunk of view.scan(range)) yield* chunk;
}

async function* pairs(
  left: AsyncIterator<Entry, undefined>,
  right: AsyncIterator<Entry, undefined>,
): AsyncGenerator<[key: string, left: Entry | undefined, right: Entry | undefined]> {
  let [a, b] = [(await left.next()).value, (await right.next()).value];
  while (a !== undefined || b !== undefined) {
    const comparison = a === undefined ? 1 : b === undefined ? -1 : compareKeys(a.key, b.key);
    yield [(comparison <= 0 ? a : b)?.key ?? '', comparison <= 0 ? a : undefined, comparison >= 0 ? b : undefined];
    if (comparison <= 0) a = (await left.next()).value;
    if (comparison >= 0) b = (await right.next()).value;
  }
}

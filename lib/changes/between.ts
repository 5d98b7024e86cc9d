import { StatusError } from '../common/errors.ts';
import { SECOND } from '../common/time.ts';
import type { Stream } from '../history/model/streams.ts';
import { openView, type KeyRange, type View } from '../history/read/view.ts';
import { parseJson, textIn } from '../kube/json.ts';
import { laterOf, type Version } from '../kube/version.ts';
import type { Table } from '../store/table.ts';
import { compareKeys, type Entry } from '../wire/entries.ts';
import { compareOrder, type Order } from './position.ts';
import { costOf, isWanted, stateOf, type TimelineStep, type Transition, type ObjectFilter } from './steps.ts';

/** For a version that the caller has seen to be recorded. */
export async function requireView(table: Table, stream: Stream, version: Version): Promise<View> {
  const opened = await openView(table, stream, version);
  if (opened.kind === 'view') return opened.view;
  if (opened.kind === 'expired') throw new StatusError(opened.message, 410);
  throw new StatusError(`${stream.id.resource} is recorded up to resourceVersion ${opened.watermark}`, 504);
}

export interface Span extends Pick<Transition, 'stream' | 'time' | 'version' | 'summarises'> {
  beforeVersion: Version;
  /** When `beforeVersion` is a first baseline: what it holds that was created from this time on counts as new. */
  newFrom?: number;
}

function createdAt({ body }: Entry): number {
  // The time is in whole seconds.
  return Date.parse(textIn(parseJson(body), 'metadata', 'creationTimestamp') ?? '') + SECOND;
}

/** Every object that differs between two versions of a stream, in key order. They all stand at `place`. */
export async function* stepsBetween(
  table: Table,
  span: Span,
  place: Omit<Order, 'key'>,
  wanted: ObjectFilter & { after?: Order },
): AsyncGenerator<TimelineStep> {
  const { after: cursor, namespaces } = wanted;
  const passed = cursor === undefined ? -1 : compareOrder(cursor, { ...place, key: cursor.key });
  if (passed > 0) return;
  const range: KeyRange = {
    prefix: namespaces?.length === 1 && span.stream.apiResource.namespaced ? `${namespaces[0]}/` : undefined,
    after: passed === 0 ? cursor?.key : undefined,
  };
  const { newFrom, ...common } = span;
  // Both versions were found in the log, which may have grown past the watermark since the stream was read.
  const grown = {
    ...span.stream,
    watermark: [span.beforeVersion, span.version].reduce(laterOf, span.stream.watermark),
  };
  const older = await requireView(table, grown, span.beforeVersion);
  const newer = await requireView(table, grown, span.version);
  for await (const [key, was, is] of pairs(entriesOf(older, range), entriesOf(newer, range))) {
    const step = { order: { ...place, key }, cost: costOf([was, is]) };
    const item = { type: 'transition', ...common, key, after: stateOf(is, newer.apiResource) } as const;
    if (!isWanted(span.stream, key, wanted)) yield step;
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
    const order = a === undefined ? 1 : b === undefined ? -1 : compareKeys(a.key, b.key);
    yield [(order <= 0 ? a : b)?.key ?? '', order <= 0 ? a : undefined, order >= 0 ? b : undefined];
    if (order <= 0) a = (await left.next()).value;
    if (order >= 0) b = (await right.next()).value;
  }
}

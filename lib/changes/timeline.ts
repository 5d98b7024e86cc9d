// This folder turns history into timelines of changes, and into manifests for export. It may import history, inventory
// and the layers below them. This file lists every change in a range of time, by merging one walk (walk.ts) for each
// stream. page.ts then turns the steps into a page of the reply.
import pMap from 'p-map';
import { StatusError } from '../common/errors.ts';
import { rfc3339 } from '../common/time.ts';
import type { GapItem } from '../contract/changes.ts';
import type { Stream } from '../history/model/streams.ts';
import { joinedLater, startOf } from '../history/read/start.ts';
import type { Table } from '../store/table.ts';
import { stepsBetween } from './between.ts';
import { endOf, type LoadedEpoch } from './epochs.ts';
import { netOfStream } from './net.ts';
import { comparePositions } from './position.ts';
import type { TimelineStep } from './steps.ts';
import { walkStream, type TimeWindow } from './walk.ts';

interface TimelineQuery extends TimeWindow {
  /** Whether to compare only the two ends of the window. */
  net: boolean;
  wantsStream: (stream: Stream) => boolean;
  /** The streams in which nothing happened during the window, though something did later. */
  quiet: ReadonlySet<Stream>;
}

export async function* timeline(
  table: Table,
  epochs: readonly LoadedEpoch[],
  query: TimelineQuery,
): AsyncGenerator<TimelineStep> {
  const { since, until, after, net, quiet } = query;
  if (net && epochs[1] !== undefined) {
    const { startedAt, reason } = epochs[1].epoch;
    throw new StatusError(
      `the two ends cannot be compared: a new epoch began at ${rfc3339(startedAt)} (${reason})`,
      409,
    );
  }
  const sources = epochs.flatMap((loaded, i): AsyncIterable<TimelineStep>[] => {
    const streams = loaded.streams.filter(query.wantsStream);
    const previous = epochs[i - 1];
    const lead: GapItem = {
      type: 'gap',
      time: previous === undefined ? since : Math.max(since, endOf(previous)),
      until: Math.min(until, startOf(loaded, streams)),
      reason: previous === undefined ? 'before history' : 'new epoch',
    };
    // A stream whose log ends before the window has no changes in it, and is not read. Nor is a quiet one.
    const active = streams.filter((one) => one.time >= (net ? since : (after?.time ?? since)) && !quiet.has(one));
    const walks = active.map((stream) => stepsOf(table, loaded, stream, query));
    return previous !== undefined || since < lead.until ? [gapSteps(lead, loaded.epoch.epoch), ...walks] : walks;
  });
  for await (const step of merged(sources)) {
    if (after === undefined || comparePositions(step.position, after) > 0) yield step;
  }
}

async function* gapSteps(item: GapItem, epoch: number): AsyncGenerator<TimelineStep> {
  yield { position: { time: item.time, epoch, version: '1', resource: item.resource ?? '', key: '' }, cost: 0, item };
}

/** The steps of one stream. If its recording began in the window, the new objects of its first baseline come first. */
async function* stepsOf(
  table: Table,
  loaded: LoadedEpoch,
  stream: Stream,
  query: TimelineQuery,
): AsyncGenerator<TimelineStep> {
  const { epoch, resource } = stream.id;
  const { since, until } = query;
  const { floor: version, floorTime: time } = stream;
  const joins = joinedLater(stream, loaded) && time >= since;
  const newFrom = joins ? Math.max(since, loaded.epoch.startedAt) : undefined;
  // A custom resource needs no gap here, because it had no objects before its CRD was created.
  if (joins && stream.apiResource.custom === undefined) {
    yield* gapSteps(
      { type: 'gap', time: since, until: Math.min(time, until), resource, reason: 'before history' },
      epoch,
    );
  }
  if (query.net) return yield* netOfStream(table, stream, query, newFrom);
  if (joins && time <= until)
    yield* stepsBetween(
      table,
      { stream, time, version, beforeVersion: version, newFrom },
      { time, epoch, version, resource },
      query,
    );
  yield* walkStream(table, stream, query);
}

async function* merged(sources: readonly AsyncIterable<TimelineStep>[]): AsyncGenerator<TimelineStep> {
  type PeekedSource = { step: TimelineStep; rest: AsyncIterator<TimelineStep> };
  const advance = async (rest: AsyncIterator<TimelineStep>): Promise<PeekedSource[]> => {
    const next = await rest.next();
    return next.done ? [] : [{ step: next.value, rest }];
  };
  const first = await pMap(sources, (source) => advance(source[Symbol.asyncIterator]()), { concurrency: 8 });
  // The array is sorted latest first. The source just used is often the next one too, so the search starts at the end.
  const peeked = first.flat().sort((a, b) => comparePositions(b.step.position, a.step.position));
  for (let earliest; (earliest = peeked.pop());) {
    yield earliest.step;
    for (const next of await advance(earliest.rest)) {
      peeked.splice(
        peeked.findLastIndex(({ step }) => comparePositions(step.position, next.step.position) > 0) + 1,
        0,
        next,
      );
    }
  }
}

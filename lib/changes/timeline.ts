// Every change in a cluster in a range of time: its streams' walks, merged.
import pMap from 'p-map';
import { StatusError } from '../common/errors.ts';
import { rfc3339 } from '../common/time.ts';
import type { GapItem } from '../contract/changes.ts';
import type { Stream } from '../history/model/streams.ts';
import type { Table } from '../store/table.ts';
import { stepsBetween } from './between.ts';
import { endOf, joinedLater, startOf, type LoadedEpoch } from './epochs.ts';
import { netOfStream } from './net.ts';
import { compareOrder } from './position.ts';
import type { TimelineStep } from './steps.ts';
import { walkStream, type Window } from './walk.ts';

export interface Question extends Window {
  net: boolean;
  isAsked: (stream: Stream) => boolean;
}

export async function* timeline(
  table: Table,
  eras: readonly LoadedEpoch[],
  question: Question,
): AsyncGenerator<TimelineStep> {
  const { since, until, after, net } = question;
  if (net && eras[1] !== undefined) {
    const { startedAt, reason } = eras[1].epoch;
    throw new StatusError(
      `the two ends cannot be compared: a new epoch began at ${rfc3339(startedAt)} (${reason})`,
      409,
    );
  }
  const sources = eras.flatMap((era, i): AsyncIterable<TimelineStep>[] => {
    const streams = era.streams.filter(question.isAsked);
    const previous = eras[i - 1];
    const lead: GapItem = {
      type: 'gap',
      time: previous === undefined ? since : Math.max(since, endOf(previous)),
      until: Math.min(until, startOf(era, streams)),
      reason: previous === undefined ? 'before history' : 'new epoch',
    };
    // A stream whose log ends before the window has nothing to say, and is not read.
    const active = streams.filter(({ time }) => time >= (net ? since : (after?.time ?? since)));
    const walks = active.map((stream) => stepsOf(table, era, stream, question));
    return previous !== undefined || since < lead.until ? [gapSteps(lead, era.epoch.epoch), ...walks] : walks;
  });
  for await (const step of merged(sources)) {
    if (after === undefined || compareOrder(step.order, after) > 0) yield step;
  }
}

async function* gapSteps(item: GapItem, epoch: number): AsyncGenerator<TimelineStep> {
  yield { order: { time: item.time, epoch, version: '1', resource: item.resource ?? '', key: '' }, cost: 0, item };
}

/** A resource that joins in the window starts with the new objects that its first baseline found. */
async function* stepsOf(
  table: Table,
  era: LoadedEpoch,
  stream: Stream,
  question: Question,
): AsyncGenerator<TimelineStep> {
  const { epoch, resource } = stream.id;
  const { since, until } = question;
  const { floor: version, floorTime: time } = stream;
  const joins = joinedLater(stream, era) && time >= since;
  const newFrom = joins ? Math.max(since, era.epoch.startedAt) : undefined;
  // Before its CRD was made, a custom resource had no objects to miss.
  if (joins && stream.apiResource.custom === undefined) {
    yield* gapSteps(
      { type: 'gap', time: since, until: Math.min(time, until), resource, reason: 'before history' },
      epoch,
    );
  }
  if (question.net) return yield* netOfStream(table, stream, question, newFrom);
  if (joins && time <= until)
    yield* stepsBetween(
      table,
      { stream, time, version, beforeVersion: version, newFrom },
      { time, epoch, version, resource },
      question,
    );
  yield* walkStream(table, stream, question);
}

async function* merged(sources: readonly AsyncIterable<TimelineStep>[]): AsyncGenerator<TimelineStep> {
  type Head = { step: TimelineStep; rest: AsyncIterator<TimelineStep> };
  const advance = async (rest: AsyncIterator<TimelineStep>): Promise<Head[]> => {
    const next = await rest.next();
    return next.done ? [] : [{ step: next.value, rest }];
  };
  const first = await pMap(sources, (source) => advance(source[Symbol.asyncIterator]()), { concurrency: 8 });
  // Latest first. The source that was just taken from is most often the next too, so its place is near the end.
  const heads = first.flat().sort((a, b) => compareOrder(b.step.order, a.step.order));
  for (let head; (head = heads.pop());) {
    yield head.step;
    for (const next of await advance(head.rest)) {
      heads.splice(heads.findLastIndex(({ step }) => compareOrder(step.order, next.step.order) > 0) + 1, 0, next);
    }
  }
}

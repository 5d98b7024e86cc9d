import { messageOf, StatusError } from '../../common/errors.ts';
import { validate } from '../../common/validate.ts';
import { parseJson } from '../../kube/json.ts';
import { resourceId } from '../../kube/resource.ts';
import { isBefore, padVersion } from '../../kube/version.ts';
import { getBlob, hasBlobs, putBlob, putPart } from '../../store/blobs.ts';
import { queryDocs, toItem } from '../../store/documents.ts';
import type { Key, Table } from '../../store/table.ts';
import { blobId, hashOf, partCount, type BlobRef } from '../../wire/blob.ts';
import { checkChanges } from '../../wire/entries.ts';
import { decompress } from '../../wire/format.ts';
import { IndexSchema, type MessageOf } from '../../wire/messages.ts';
import { putDisconnect } from '../model/disconnects.ts';
import { readHead, type Head } from '../model/head.ts';
import { streamName, streamPartition, type StreamId } from '../model/keys.ts';
import { logBytesOf } from '../model/log-size.ts';
import { putBatch, type Batch } from '../model/log.ts';
import { putSnapshot, sizeOfPages } from '../model/snapshots.ts';
import { markStream } from '../model/streams.ts';
import { checkDisconnect, checkTimes } from './clock.ts';
import { catchUp, moveOver, moveToBaseline, type OnPassed } from './log-end.ts';

export interface RecordListener {
  onPassed: OnPassed;
  onBaseline: (head: Head) => Promise<void>;
}

/** A message, and when the bus took it. One that the first release left waiting for its parts has no such time. */
type TimedMessage<Type extends 'part' | 'batch' | 'baseline'> = MessageOf<Type> & { sentAt?: number };
type Whole = TimedMessage<'batch' | 'baseline'>;

/** A batch as the forwarder gave it, with the range of its changes' times. */
interface Offered {
  batch: Batch;
  earliest: number;
  latest: number;
}

/** Stores one message of a stream. It may come late, twice, or beside any other. Malformed ones are a `Refusal`. */
export async function record(
  table: Table,
  cluster: string,
  message: TimedMessage<'part' | 'batch' | 'baseline'>,
  /** For a batch: its stream's head, read after the message came. */
  head: Head | undefined,
  listener: RecordListener,
): Promise<void> {
  const id = { cluster, epoch: message.epoch, resource: message.resource };
  const { ref } = message;
  const pk = streamPartition('pending', id);

  if (message.type === 'part') {
    if (message.n >= partCount(ref)) throw new StatusError(`part ${message.n} is beyond the end of its blob`);
    await markStream(table, id);
    await putPart(table, streamName(id), ref, message.n, Buffer.from(message.bytes, 'base64'));
    for await (const { key, value } of queryDocs<Whole>(table, { pk, prefix: `${ref.version}#` })) {
      await complete(table, id, key, value, listener);
    }
    return;
  }

  if (ref.version !== padVersion(message.type === 'batch' ? message.to : message.version)) {
    throw new StatusError(`the ${message.type} names a blob of another version`);
  }
  const stored = message.bytes === undefined ? undefined : Buffer.from(message.bytes, 'base64');
  if (stored !== undefined) {
    if (hashOf(stored) !== ref.hash || stored.length !== ref.size)
      throw new StatusError(`the ${message.type} is damaged`);
    if (message.type === 'batch')
      return recordBatch(table, id, toBatch(message, unpacked(stored), stored), message, head, listener);
  }
  await markStream(table, id);
  if (stored !== undefined) await putBlob(table, streamName(id), { ref, stored });
  // This and each part first write and then look for the other, so whichever comes last completes the whole.
  const key = { pk, sk: `${blobId(ref)}#${message.type}` };
  await table.put(toItem(key, { ...message, bytes: undefined }));
  await complete(table, id, key, message, listener);
}

export function unpacked(stored: Buffer): Buffer {
  try {
    return decompress(stored);
  } catch (error) {
    throw new StatusError(`the message does not decompress: ${messageOf(error)}`);
  }
}

async function complete(table: Table, id: StreamId, key: Key, message: Whole, listener: RecordListener): Promise<void> {
  const { ref } = message;
  const isStored = (refs: BlobRef[]): Promise<boolean> => hasBlobs(table, streamName(id), ref.version, refs);
  if (!(await isStored([ref]))) return;
  const raw = await getBlob(table, streamName(id), ref);
  if (message.type === 'batch') {
    await recordBatch(table, id, toBatch(message, raw, undefined), message, await readHead(table, id), listener);
  } else {
    const pages = validate(IndexSchema, parseJson(raw), "the baseline's index");
    if (!(await isStored(pages.map((page) => page.ref)))) return;
    await recordBaseline(table, id, message, sizeOfPages(pages), listener);
  }
  await table.delete(key);
}

function toBatch({ from, to, apiVersion, ref }: MessageOf<'batch'>, raw: Buffer, stored: Buffer | undefined): Offered {
  const changes = checkChanges(raw);
  const last = changes.at(-1);
  const inOrder = changes.every(
    ({ version }, i) => !isBefore(version, changes[i - 1]?.version ?? from) && version !== from,
  );
  if (last === undefined || !inOrder || isBefore(to, last.version)) {
    throw new StatusError(`the batch's changes are not in order within (${from}, ${to}]`);
  }
  const weight = logBytesOf(ref.size, raw.length);
  return {
    batch: { from, to, apiVersion, time: last.time, count: changes.length, weight, body: { ref, stored } },
    earliest: changes.reduce((least, { time }) => Math.min(least, time), Infinity),
    latest: changes.reduce((most, { time }) => Math.max(most, time), 0),
  };
}

async function recordBatch(
  table: Table,
  id: StreamId,
  { batch: stated, ...times }: Offered,
  { away, sentAt }: TimedMessage<'batch'>,
  seen: Head | undefined,
  { onPassed }: RecordListener,
): Promise<void> {
  let head = seen;
  if (head === undefined) await markStream(table, id);
  const isKnown = head !== undefined && addsNothing(head, stated);
  const stands =
    isKnown ||
    sentAt === undefined ||
    (await checkTimes(table, id, head, { type: 'batch', version: stated.to, ...times }, sentAt));
  const batch: Batch = stands ? stated : { ...stated, time: sentAt, retimed: true };
  if (away !== undefined) await putDisconnect(table, id, checkDisconnect(away, head?.time ?? 0, sentAt, !stands));
  if (head !== undefined && isKnown) {
    // An earlier delivery may have stopped before it told anyone, or before it looked further.
    await onPassed(head, [batch]);
  } else {
    await putBatch(table, id, batch);
    const continues = head?.apiVersion === batch.apiVersion && !isBefore(head.logEnd, batch.from);
    head = head && continues ? await moveOver(table, head, [batch], onPassed) : await readHead(table, id);
  }
  if (head !== undefined) await catchUp(table, head, onPassed);
}

// Storing a second forwarder's copy would cost as much again, and could change which version a time resolves to.
function addsNothing(head: Head, batch: Batch): boolean {
  if (!isBefore(head.floor, batch.to) && head.floorTime > head.since) return true;
  return (
    head.apiVersion === batch.apiVersion && !isBefore(head.logEnd, batch.to) && !isBefore(batch.from, head.baseline)
  );
}

async function recordBaseline(
  table: Table,
  id: StreamId,
  { version, time, shape, ref, sentAt }: TimedMessage<'baseline'>,
  bytes: number,
  listener: RecordListener,
): Promise<void> {
  if (resourceId(shape) !== id.resource)
    throw new StatusError(`the baseline of ${id.resource} describes another resource`);
  const before = await readHead(table, id);
  // The log already covers it. If that is at another apiVersion, the forwarder will see so and send a later one.
  const isCovered = before !== undefined && isBefore(before.baseline, version) && !isBefore(before.logEnd, version);
  if (isCovered || isBefore(version, before?.floor ?? version)) return;
  const stands =
    before?.baseline === version ||
    sentAt === undefined ||
    (await checkTimes(table, id, before, { type: 'baseline', version, earliest: time, latest: time }, sentAt));
  const baseline = { version, time: stands ? time : sentAt, shape, index: ref, bytes };
  await putSnapshot(table, id, baseline);
  const head = await moveToBaseline(table, id, baseline);
  await listener.onBaseline(await catchUp(table, head, listener.onPassed));
}

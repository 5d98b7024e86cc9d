// history/write stores what forwarders send. This file stores batches and baselines, log-end.ts makes them readable,
// heartbeat.ts stores heartbeats, and clock.ts checks the times in all three. workers/ingest.ts shows the whole flow.
// It may import history/model, common, kube, wire and store. It cannot import lib/work, so it is given `FollowUpWork`.
import type { HasTime } from '../../common/deadline.ts';
import { messageOf, StatusError } from '../../common/errors.ts';
import { validate } from '../../common/validate.ts';
import { parseJson } from '../../kube/json.ts';
import { resourceId } from '../../kube/resource.ts';
import { isBefore, padVersion } from '../../kube/version.ts';
import { getBlob, putBlob, putPart } from '../../store/blobs.ts';
import { queryDocs, toItem } from '../../store/documents.ts';
import type { Key, Table } from '../../store/table.ts';
import { blobId, hashOf, partCount, type BlobRef } from '../../wire/blob.ts';
import { checkChanges, type Change } from '../../wire/entries.ts';
import { decompress } from '../../wire/format.ts';
import { IndexSchema, type MessageOf } from '../../wire/messages.ts';
import { putDisconnect } from '../model/disconnects.ts';
import { readHead, type Head } from '../model/head.ts';
import { streamName, streamPartition, type StreamId } from '../model/keys.ts';
import { logBytesOf } from '../model/log-size.ts';
import { putBatch, type Batch } from '../model/log.ts';
import { masked } from '../model/mask.ts';
import { askToErase, lastPurgeNumber, markPurged } from '../model/purges.ts';
import { openOrReplacement } from '../model/replacements.ts';
import { putSnapshot, sizeOfPages } from '../model/snapshots.ts';
import { markStream } from '../model/streams.ts';
import { checkDisconnect, checkTimes } from './clock.ts';
import { catchUp, moveOver, moveToBaseline, type QueueRepairsAndCompaction } from './log-end.ts';
import { addQuietUntil, cutDisconnect, cutFromQuiet, endQuietAtBaseline } from './quiet.ts';
import { secureBlobs } from './whole-blobs.ts';

/** Queues the work that newly readable history calls for. workers/ingest.ts implements it. */
export interface FollowUpWork {
  queueRepairsAndCompaction: QueueRepairsAndCompaction;
  /** Is called after a baseline has been stored. */
  queueChecks: (head: Head) => Promise<void>;
  /** Is called after something was stored that may hold a purged value. */
  queueErasing: (head: Head) => Promise<void>;
  /** Says whether there is time to make more batches readable and to queue their work. */
  hasTime: HasTime;
}

/** `sentAt` is when the bus accepted the message. It is absent from pending messages that the first release stored. */
type TimedMessage<Type extends 'part' | 'batch' | 'baseline'> = MessageOf<Type> & { sentAt?: number };
/** A message whose content is a blob. The blob is either inline, or sent separately in `part` messages. */
type BlobMessage = TimedMessage<'batch' | 'baseline'>;

/** A batch as the forwarder sent it, with the earliest and the latest time of its changes. */
interface ReceivedBatch {
  batch: Batch;
  changes: Change[];
  earliest: number;
  latest: number;
}

/**
 * Stores one message of a stream. Messages may arrive late, twice, or at the same time as any other. A malformed one
 * throws a `StatusError`.
 */
export async function storeMessage(
  table: Table,
  cluster: string,
  message: TimedMessage<'part' | 'batch' | 'baseline'>,
  /** If the message is a batch, this is its stream's head, which must have been read after the message arrived. */
  head: Head | undefined,
  followUp: FollowUpWork,
): Promise<void> {
  const id = { cluster, epoch: message.epoch, resource: message.resource };
  const { ref } = message;
  const pk = streamPartition('pending', id);

  if (message.type === 'part') {
    if (message.n >= partCount(ref)) throw new StatusError(`part ${message.n} is beyond the end of its blob`);
    await markStream(table, id);
    await putPart(table, streamName(id), ref, message.n, Buffer.from(message.bytes, 'base64'));
    let isRecorded = false;
    for await (const { key, value } of queryDocs<BlobMessage>(table, { pk, prefix: `${ref.version}#` })) {
      if (await recordIfComplete(table, id, key, value, followUp)) isRecorded = true;
    }
    return askToEraseBlobs(table, id, ref, isRecorded, followUp);
  }

  if (ref.version !== padVersion(message.type === 'batch' ? message.to : message.version)) {
    throw new StatusError(`the ${message.type} names a blob of another version`);
  }
  const stored = message.bytes === undefined ? undefined : Buffer.from(message.bytes, 'base64');
  if (stored !== undefined) {
    if (hashOf(stored) !== ref.hash || stored.length !== ref.size)
      throw new StatusError(`the ${message.type} is damaged`);
    if (message.type === 'batch')
      return recordBatch(table, id, toBatch(message, decompressMessage(stored), stored), message, head, followUp);
  }
  await markStream(table, id);
  if (stored !== undefined) await putBlob(table, streamName(id), { ref, stored });
  // The message and each of its parts first store themselves and then look for the others, so whichever arrives last
  // finds the blob complete.
  const key = { pk, sk: `${blobId(ref)}#${message.type}` };
  await table.put(toItem(key, { ...message, bytes: undefined }));
  await askToEraseBlobs(table, id, ref, await recordIfComplete(table, id, key, message, followUp), followUp);
}

/** In a purged stream any blob may hold an old version. While parts are still arriving, erasing is left to `sync`. */
async function askToEraseBlobs(
  table: Table,
  id: StreamId,
  { version }: BlobRef,
  isRecorded: boolean,
  followUp: FollowUpWork,
): Promise<void> {
  const head = await readHead(table, id);
  if (head?.id.purged === undefined) return;
  await askToErase(table, head, version);
  if (isRecorded) await followUp.queueErasing(head);
}

export function decompressMessage(stored: Buffer): Buffer {
  try {
    return decompress(stored);
  } catch (error) {
    throw new StatusError(`the message does not decompress: ${messageOf(error)}`);
  }
}

/**
 * Records a pending message if all its parts are stored, and says whether it did. The pending item is deleted last, so
 * a crash is retried.
 */
async function recordIfComplete(
  table: Table,
  id: StreamId,
  key: Key,
  message: BlobMessage,
  followUp: FollowUpWork,
): Promise<boolean> {
  const { ref } = message;
  const isStored = (refs: BlobRef[]): Promise<boolean> => secureBlobs(table, id, ref.version, refs);
  if (!(await isStored([ref]))) return false;
  const raw = await openOrReplacement(table, id, ref, () => getBlob(table, streamName(id), ref));
  if (message.type === 'batch') {
    await recordBatch(table, id, toBatch(message, raw, undefined), message, await readHead(table, id), followUp);
  } else {
    const pages = validate(IndexSchema, parseJson(raw), "the baseline's index");
    if (!(await isStored(pages.map((page) => page.ref)))) return false;
    await recordBaseline(table, id, message, sizeOfPages(pages), followUp);
  }
  await table.delete(key);
  return true;
}

function toBatch(
  { from, to, apiVersion, ref }: MessageOf<'batch'>,
  raw: Buffer,
  stored: Buffer | undefined,
): ReceivedBatch {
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
    batch: {
      from,
      to,
      apiVersion,
      time: last.time,
      count: changes.length,
      weight,
      body: { ref, stored, rawSize: raw.length },
    },
    changes,
    earliest: changes.reduce((least, { time }) => Math.min(least, time), Infinity),
    latest: changes.reduce((most, { time }) => Math.max(most, time), 0),
  };
}

async function recordBatch(
  table: Table,
  id: StreamId,
  { batch: stated, changes, ...times }: ReceivedBatch,
  { away, heldMs, sentAt }: TimedMessage<'batch'>,
  seen: Head | undefined,
  { queueRepairsAndCompaction, queueErasing, hasTime }: FollowUpWork,
): Promise<void> {
  let head = seen;
  if (head === undefined) await markStream(table, id);
  const isKnown = head !== undefined && addsNothing(head, stated);
  const timesAreValid =
    isKnown ||
    sentAt === undefined ||
    (await checkTimes(table, id, head, { type: 'batch', version: stated.to, ...times, heldMs }, sentAt));
  const batch: Batch = timesAreValid ? stated : { ...stated, time: sentAt, retimed: true };
  const busy = timesAreValid ? { from: times.earliest, to: times.latest } : { from: sentAt, to: sentAt };
  if (head !== undefined) await cutFromQuiet(table, head, busy);
  if (away !== undefined) {
    const disconnect = checkDisconnect(away, head?.time ?? 0, sentAt, !timesAreValid);
    if (head !== undefined) await cutDisconnect(table, head, disconnect);
    await putDisconnect(table, id, disconnect);
  }
  if (head !== undefined && isKnown) {
    // An earlier delivery may have moved `logEnd`, and then crashed before it queued the repairs or ran `catchUp`.
    await queueRepairsAndCompaction(head, [batch]);
  } else {
    await putBatch(table, id, batch);
    const continues = head?.apiVersion === batch.apiVersion && !isBefore(head.logEnd, batch.from);
    if (head && continues && isBefore(head.logEnd, batch.to)) await addQuietUntil(table, head, busy.from);
    head =
      head && continues ? await moveOver(table, head, [batch], queueRepairsAndCompaction) : await readHead(table, id);
  }
  if (head === undefined) return;
  // A batch that is known may have been stored by a delivery that crashed before it came this far.
  if ((await masked(table, head.id, changes)) !== changes) {
    await askToErase(table, head, padVersion(batch.to));
    await queueErasing(head);
  }
  await catchUp(table, head, queueRepairsAndCompaction, hasTime);
}

// Whether retention has already passed the batch, or the log already has its range. Storing a second forwarder's copy
// would double the cost, and could change which version a time resolves to.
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
  followUp: FollowUpWork,
): Promise<void> {
  if (resourceId(shape) !== id.resource)
    throw new StatusError(`the baseline of ${id.resource} describes another resource`);
  const before = await readHead(table, id);
  // The log already includes this version. If the log has another apiVersion, the forwarder notices that and sends a
  // later baseline.
  const isCovered = before !== undefined && isBefore(before.baseline, version) && !isBefore(before.logEnd, version);
  if (isCovered || isBefore(version, before?.floor ?? version)) return;
  const timesAreValid =
    before?.baseline === version ||
    sentAt === undefined ||
    (await checkTimes(table, id, before, { type: 'baseline', version, earliest: time, latest: time }, sentAt));
  const baseline = { version, time: timesAreValid ? time : sentAt, shape, index: ref, bytes };
  if (before !== undefined) await endQuietAtBaseline(table, before, baseline);
  await putSnapshot(table, id, baseline);
  let head = await moveToBaseline(table, id, baseline);
  // A purge marks only the heads that it finds, so one that came while this head was being made has missed it.
  const purged = head.floor === version ? await lastPurgeNumber(table, id) : undefined;
  if (purged !== undefined) head = (await markPurged(table, id, purged)) ?? head;
  await followUp.queueChecks(await catchUp(table, head, followUp.queueRepairsAndCompaction, followUp.hasTime));
}

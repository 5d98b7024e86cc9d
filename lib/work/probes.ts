// A probe is a test message that `tidemark doctor` uses to show that a worker receives its messages. `api` writes an
// empty item, sends the probe, waits for the worker to put its answer in that item, and deletes the item.
import * as v from 'valibot';
import { timedId, timeKey } from '../bundles/contents.ts';
import { timeFor } from '../common/deadline.ts';
import { messageOf } from '../common/errors.ts';
import { HOUR, SECOND } from '../common/time.ts';
import { backoff, sleep, within } from '../common/wait.ts';
import { ClusterName } from '../contract/clusters.ts';
import { readDoc, writeDoc } from '../store/documents.ts';
import type { QueueMessage, Services } from '../store/services.ts';
import type { Key, Table } from '../store/table.ts';
import type { BusEntry } from '../wire/bus.ts';
import { SOURCE_PREFIX } from '../wire/messages.ts';
import { RightSchema, type ClusterReview } from './access-review.ts';

/**
 * The EventBridge rule for forwarders also matches this source. No cluster's name starts with "-", so the right to send
 * probes cannot be used to write history.
 */
export const PROBE_SOURCE = `${SOURCE_PREFIX}-doctor`;

export const ProbeSchema = v.object({
  type: v.literal('probe'),
  id: v.string(),
  /**
   * Asks the worker to forward the probe to a queue that `api` cannot send to: `sync` to compact, `ingest` to repair.
   */
  relay: v.optional(v.boolean()),
  /** Asks the worker that answers to try the bucket, for this long. */
  bucketTimeoutMs: v.optional(v.number()),
  /** Asks the worker to connect to this cluster, and to check these rights there. */
  review: v.optional(v.object({ cluster: ClusterName, rights: v.array(RightSchema), timeoutMs: v.number() })),
});
export type Probe = v.InferOutput<typeof ProbeSchema>;

export interface ProbeAnswer {
  /** Why the worker could not forward the probe. */
  relayError?: string;
  /** Why the worker could not read the bucket. */
  bucketError?: string;
  review?: ClusterReview;
}

interface ProbeItem {
  answer?: ProbeAnswer;
}

const PARTITION = 'probes';

function keyOf(id: string): Key {
  return { pk: PARTITION, sk: id };
}

/** Each probe has its own message group, so it delays no other message. */
export function probeMessage(probe: Probe): QueueMessage {
  return { group: `probe#${probe.id}`, cause: probe.id, body: probe };
}

export function probeEvent(probe: Probe): BusEntry {
  return { Source: PROBE_SOURCE, DetailType: probe.type, Detail: JSON.stringify(probe) };
}

/** Runs `use` with the id of a new item, which is deleted afterwards. */
export async function withProbeItem<T>({ table, now }: Services, use: (id: string) => Promise<T>): Promise<T> {
  const id = timedId(now());
  await writeDoc<ProbeItem>(table, keyOf(id), {}, undefined);
  try {
    return await use(id);
  } finally {
    await table.delete(keyOf(id));
  }
}

export async function hasProbeItem(table: Table, id: string): Promise<boolean> {
  return (await table.get(keyOf(id))) !== undefined;
}

/** Returns undefined if no answer came within `ms`. */
export async function awaitAnswer(table: Table, id: string, ms: number): Promise<ProbeAnswer | undefined> {
  const hasTime = timeFor(ms);
  for (let attempt = 0; ; attempt++) {
    const isLastRead = !hasTime();
    const answer = (await readDoc<ProbeItem>(table, keyOf(id)))?.value.answer;
    if (answer !== undefined || isLastRead) return answer;
    await sleep(backoff(attempt, 5, 100));
  }
}

/** Does nothing if the probe was answered or its item is gone, so a late or repeated message leaves no item behind. */
export async function answerProbe(
  table: Table,
  id: string,
  work: () => Promise<ProbeAnswer | undefined>,
): Promise<void> {
  const seen = await readDoc<ProbeItem>(table, keyOf(id));
  if (seen === undefined || seen.value.answer !== undefined) return;
  const answer = await work();
  if (answer !== undefined) await writeDoc<ProbeItem>(table, seen.key, { answer }, seen);
}

/** Returns why the bucket cannot be read, if it cannot. No object has this key, and S3 says so only to those who may read. */
export async function tryBucket({ bucket }: Table, ms: number): Promise<string | undefined> {
  return within(ms, bucket.get('batches/doctor/absent')).then(
    () => undefined,
    (error: unknown) => messageOf(error).slice(0, 1000),
  );
}

/** Deletes the items of runs that crashed. */
export async function sweepProbes({ table, now }: Services): Promise<void> {
  await table.clear(timeFor(SECOND), [{ pk: PARTITION, to: timeKey(now() - HOUR) }]);
}

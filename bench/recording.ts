import pMap from 'p-map';
import { putCluster } from '../lib/clusters/clusters.ts';
import { collect } from '../lib/common/streams.ts';
import { Outbox } from '../lib/forwarder/outbox.ts';
import { AWS_INTERVALS } from '../lib/forwarder/settings.ts';
import { windowFor } from '../lib/forwarder/windows.ts';
import { openEpoch } from '../lib/history/model/epochs.ts';
import { snapshotsFrom } from '../lib/history/model/snapshots.ts';
import { laterOf } from '../lib/kube/version.ts';
import type { LocalQueue } from '../lib/local/queue.ts';
import { dollarsFor, MONTH } from '../lib/service/clusters/cost.ts';
import { makeBatch } from '../lib/wire/batch.ts';
import type { BusEntry } from '../lib/wire/bus.ts';
import { unpackChanges, type Change } from '../lib/wire/entries.ts';
import { decompress } from '../lib/wire/format.ts';
import { SOURCE_PREFIX, type BusMessage } from '../lib/wire/messages.ts';
import { usedSince } from './support/meter.ts';
import type { Pods } from './support/pods.ts';
import { figure, ms, timed, type Report } from './support/report.ts';
import { atRate, until } from './support/scope.ts';
import type { Stack } from './support/stack.ts';

export const lastOf = (versions: readonly string[]): string => versions.reduce(laterOf);

export async function snapshotsOf({ runtime }: Stack, cluster: string): Promise<string[]> {
  const snapshots = await collect(snapshotsFrom(runtime.services.table, { cluster, epoch: 1, resource: 'pods' }, '1'));
  return snapshots.map(({ version }) => version);
}

function batchesIn(entries: readonly BusEntry[]): Change[][] {
  return entries.flatMap(({ Detail }) => {
    const message = JSON.parse(Detail) as BusMessage;
    if (message.type !== 'batch' || message.resource !== 'pods') return [];
    return [unpackChanges(decompress(Buffer.from(message.bytes ?? '', 'base64')))];
  });
}

/**
 * Records from the baseline until the next snapshot is written, so that one whole cycle is counted. Returns its
 * batches, and what a million events cost if they are kept for a month.
 */
export async function steadyRecording(
  stack: Stack,
  name: string,
  pods: Pods,
  report: Report,
): Promise<{ batches: Change[][]; dollarsPerMillion: number }> {
  const [before, mark] = [{ ...stack.usage }, stack.captured.length];
  const stop = atRate(100, () => pods.touch());
  await until('a snapshot is due', () => stack.runtime.queues.compact.size > 0);
  const rate = await stop();
  await stack.untilIdle(name, lastOf(pods.versions));
  const usage = usedSince(before, stack.usage);
  const batches = batchesIn(stack.captured.slice(mark));
  const sizes = batches.flat().map(({ body }) => body.length);
  const [events, raw] = [sizes.length, sizes.reduce((sum, size) => sum + size)];
  const itemEach = sizes.reduce((sum, size) => sum + Math.ceil(size / 1024), 0) / events;
  const work = `Recording ${figure(pods.count * pods.copies)} pods at ${figure(rate)} events a second`;
  report({
    work: `${work}: write units an event`,
    tidemark: `${figure(usage.writeUnits)} for ${figure(events)}`,
    peer: `an item per version: ${figure(itemEach)} each`,
    result: usage.writeUnits / events,
    atMost: 1,
  });
  const bytes = usage.keptBytes + usage.bucketBytes;
  report({
    work: `${work}: % of the bytes`,
    tidemark: `${figure(bytes / events)} bytes each`,
    peer: `raw: ${figure(raw / events)}`,
    result: (100 * bytes) / raw,
    atMost: 20,
  });
  return { batches, dollarsPerMillion: (1e6 * dollarsFor(usage, MONTH)) / events };
}

/**
 * Events a second. `recorded` counts until the last event is readable, and `compacted` until the last snapshot is
 * written.
 */
interface Rates {
  recorded: number;
  compacted: number;
}

/** Delivers the baseline and `times` copies of the batches under the name of a new cluster. */
export async function replay(stack: Stack, name: string, batches: Change[][], times: number): Promise<Rates> {
  const { services, bus, queues } = stack.runtime;
  await putCluster(services, name, {});
  await openEpoch(services.table, undefined, { cluster: name, uid: name, reason: 'a replay', startedAt: 0 });
  const ofPods = stack.captured.filter(
    ({ Source, Detail }) => Source.endsWith('/live') && Detail.includes('"resource":"pods"'),
  );
  const baseline = ofPods.slice(0, 1 + ofPods.findIndex(({ DetailType }) => DetailType === 'baseline'));
  for (const entry of baseline) await bus.send({ ...entry, Source: SOURCE_PREFIX + name });
  let version = Number((JSON.parse(baseline.at(-1)?.Detail ?? '') as { version: string }).version);
  await stack.untilIdle(name, String(version));

  const entries: BusEntry[] = [];
  const outbox = new Outbox({ send: async (entry) => void entries.push(entry) }, name, 1);
  for (const batch of Array.from({ length: times }, () => batches).flat()) {
    const from = String(version);
    const changes = batch.map((change) => ({ ...change, version: String(++version) }));
    const body = await outbox.carry('pods', makeBatch(String(version), changes));
    await outbox.send({ type: 'batch', ...body, apiVersion: 'v1', from, to: String(version) });
  }
  // On AWS `compact` has processors of its own. Here it would share a thread with `ingest`, so it runs afterwards.
  const [send, held] = [queues.compact.send.bind(queues.compact), [] as Parameters<LocalQueue['send']>[]];
  queues.compact.send = (...message) => void held.push(message);
  const recorded = await timed(async () => {
    for (const entry of entries) await bus.send(entry);
    await stack.untilRecorded(name, String(version));
  });
  queues.compact.send = send;
  for (const message of held) send(...message);
  const compacted = recorded + (await timed(() => stack.untilIdle(name, String(version))));
  const events = batches.flat().length * times;
  return { recorded: (1000 * events) / recorded, compacted: (1000 * events) / compacted };
}

/** The API server takes writes as fast as it can, and then the record's lag is measured. */
export async function fullSpeed(stack: Stack, pods: Pods, report: Report): Promise<void> {
  const count = 5000;
  const writing = await timed(() => pMap(Array.from({ length: count }), () => pods.touch(), { concurrency: 32 }));
  const lag = await timed(() => stack.untilRecorded('live', lastOf(pods.versions)));
  report({
    work: 'Ingest at the most that the server writes: seconds behind',
    tidemark: `recorded ${ms(lag)} after the last write`,
    peer: `${figure((1000 * count) / writing)} writes a second`,
    result: lag / 1000,
    // A change may wait for a whole window of one busy stream, and must then be recorded within a second.
    atMost: windowFor(1, AWS_INTERVALS) / 1000 + 1,
  });
}

// How each worker answers a probe, which is the test message that `tidemark doctor` sends (see work/probes.ts).
import * as v from 'valibot';
import { requireCluster, type ClusterServices } from '../clusters/clusters.ts';
import { messageOf } from '../common/errors.ts';
import type { QueueMessage, Services } from '../store/services.ts';
import { reviewCluster } from '../work/access-review.ts';
import {
  answerProbe,
  PROBE_SOURCE,
  probeMessage,
  ProbeSchema,
  tryBucket,
  type Probe,
  type ProbeAnswer,
} from '../work/probes.ts';

const ProbeEventSchema = v.object({ source: v.literal(PROBE_SOURCE), detail: ProbeSchema });

export function isProbe(body: unknown): body is Probe {
  return v.is(ProbeSchema, body);
}

export function isProbeEvent(body: unknown): body is { detail: Probe } {
  return v.is(ProbeEventSchema, body);
}

/** For `compact` and `notify`, which pass no probe on and reach no cluster. */
export async function probeWorker(services: Services, probe: Probe): Promise<void> {
  await answer(services, probe.id, () => readBucket(services, probe));
}

export async function probeIngest(services: Services, probe: Probe): Promise<void> {
  await answer(services, probe.id, () =>
    probe.relay ? passedOn(services.queues.send('repair', [onward(probe)])) : readBucket(services, probe),
  );
}

export async function probeSync(services: ClusterServices, probe: Probe): Promise<void> {
  await answer(services, probe.id, () =>
    probe.relay ? passedOn(services.queues.send('compact', [onward(probe)])) : review(services, probe),
  );
}

export async function probeReconcile(services: ClusterServices, probe: Probe): Promise<void> {
  await answer(services, probe.id, () => review(services, probe));
}

/** This never throws, because nobody would still be waiting for the answer by the time SQS redelivered the probe. */
async function answer(services: Services, id: string, work: () => Promise<ProbeAnswer | undefined>): Promise<void> {
  await answerProbe(services.table, id, work).catch((error: unknown) =>
    services.log.error('a probe could not be answered', { reason: messageOf(error) }),
  );
}

function onward({ type, id, bucketTimeoutMs }: Probe): QueueMessage {
  return probeMessage({ type, id, bucketTimeoutMs });
}

async function readBucket({ table }: Services, { bucketTimeoutMs }: Probe): Promise<ProbeAnswer> {
  return bucketTimeoutMs === undefined ? {} : { bucketError: await tryBucket(table, bucketTimeoutMs) };
}

/** Gives an answer only if sending failed. Otherwise the worker that receives the probe answers it. */
async function passedOn(sending: Promise<void>): Promise<ProbeAnswer | undefined> {
  return sending.then(
    () => undefined,
    (error: unknown) => ({ relayError: messageOf(error).slice(0, 1000) }),
  );
}

/** This bypasses the circuit breaker, so it tries a cluster that is marked offline, and never marks one offline. */
async function review(services: ClusterServices, probe: Probe): Promise<ProbeAnswer> {
  const { review: request } = probe;
  if (request === undefined) return readBucket(services, probe);
  const cluster = await requireCluster(services.table, request.cluster);
  return { review: await reviewCluster(() => services.connect(cluster), request) };
}

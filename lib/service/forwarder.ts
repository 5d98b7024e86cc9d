import { authorize, isForOneCluster } from '../auth/policy.ts';
import { changeCluster, digestKeyOf, requireCluster } from '../clusters/clusters.ts';
import { StatusError } from '../common/errors.ts';
import { oneLine } from '../common/text.ts';
import { SECOND } from '../common/time.ts';
import type { EpochRequest } from '../contract/forwarder.ts';
import { currentEpoch, openEpoch } from '../history/model/epochs.ts';
import { readForwarderStatus } from '../history/model/forwarder-status.ts';
import { listStreams, type Stream } from '../history/model/streams.ts';
import { relayOf } from '../store/relay.ts';
import { MAX_HELD_MS, SOURCE_PREFIX, type BusMessage } from '../wire/messages.ts';
import type { OutageReport } from '../wire/outage.ts';
import type { Positions, StreamPosition } from '../wire/positions.ts';
import type { ForwarderCredentials } from '../wire/relay.ts';
import type { Caller } from './caller.ts';

/**
 * Tells a forwarder how far each of its streams has been stored. This is the only acknowledgement that it gets for the
 * batches that it sends: it resends whatever the positions show to be missing. With `resources`, it tells of those alone.
 */
export async function getPositions(
  { services, token }: Caller,
  name: string,
  { resources, redacts }: { resources?: readonly string[] | undefined; redacts: boolean },
): Promise<Positions> {
  authorize(token, 'forward', name);
  const { table } = services;
  const cluster = await requireCluster(table, name);
  if (cluster.redact !== undefined && !redacts) {
    throw new StatusError(`"${name}" has redaction rules, which this forwarder is too old to follow: upgrade it`, 409);
  }
  const epoch = await currentEpoch(table, cluster.name);
  const streams = epoch === undefined ? [] : await listStreams(table, epoch, resources);
  const forwarder = epoch && (streams[0]?.forwarder ?? (await readForwarderStatus(table, epoch)));
  return {
    epoch: epoch && { epoch: epoch.epoch, uid: epoch.uid },
    digestKey: (await digestKeyOf(services, cluster)).toString('base64'),
    redact: cluster.redact,
    // The forwarder compares this with its own clock, so it gets back the time that it stated itself.
    heardAt: forwarder?.statedTime ?? forwarder?.time,
    streams: streams.map(positionOf),
    managed: cluster.managed,
    maxHeldMs: MAX_HELD_MS,
  };
}

function positionOf({ id, apiVersion, logEnd, watermark, seenAt, baseline, apiResource }: Stream): StreamPosition {
  return {
    resource: id.resource,
    apiVersion,
    end: logEnd,
    version: watermark,
    time: seenAt,
    baseline,
    crd: apiResource.crd,
  };
}

/** Opens an epoch, unless one has been opened since `after`. */
export async function requestEpoch(
  { services: { table, now }, token }: Caller,
  cluster: string,
  { after, uid, reason }: EpochRequest,
): Promise<void> {
  authorize(token, 'forward', cluster);
  await requireCluster(table, cluster);
  await openEpoch(table, after, { cluster, uid, reason, startedAt: now() });
}

/** A forwarder that cannot reach its API server sends no heartbeat. Without this, it would look dead itself. */
export async function reportOutage(
  { services, token }: Caller,
  name: string,
  { reason, everyMs }: OutageReport,
): Promise<void> {
  authorize(token, 'forward', name);
  await requireCluster(services.table, name);
  const at = services.now();
  // The next report can be late by a request to the API server that times out.
  const unreachable = { reason: oneLine(reason), at, until: at + 3 * everyMs + 10 * SECOND };
  await changeCluster(services.table, name, (cluster) => ({ ...cluster, unreachable }));
}

/** Lets a forwarder that has no identity in AWS reach the bus and its cluster's queue. */
export async function issueCredentials({ services, token }: Caller, name: string): Promise<ForwarderCredentials> {
  authorize(token, 'forward', name);
  await requireCluster(services.table, name);
  return { aws: await relayOf(services).credentialsFor?.(name, { withQueue: isForOneCluster(token) }) };
}

/** The event's source is the cluster that the token was checked for, as IAM ensures on AWS. */
export async function putEvent({ services, token }: Caller, name: string, message: BusMessage): Promise<void> {
  authorize(token, 'forward', name);
  const bus = services.relay?.local && services.bus;
  if (bus === undefined) throw new StatusError('on AWS a forwarder sends its events to the bus', 404);
  await bus.send({ Source: SOURCE_PREFIX + name, DetailType: message.type, Detail: JSON.stringify(message) });
}

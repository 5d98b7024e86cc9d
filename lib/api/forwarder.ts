import * as v from 'valibot';
import { checkNamespace } from '../auth/scope.ts';
import { digestKeyOf, requireCluster } from '../clusters/clusters.ts';
import { currentEpoch, openEpoch } from '../history/model/epochs.ts';
import { readForwarderStatus } from '../history/model/forwarder-status.ts';
import { listStreams, type Stream } from '../history/model/streams.ts';
import type { StreamPosition, Positions } from '../wire/positions.ts';
import { bodyOf, json, type ApiResponse, type Call, type Route } from './http.ts';

const Short = v.pipe(v.string(), v.maxLength(200));
const NewEpoch = v.object({ after: v.optional(v.number()), uid: Short, reason: Short });

export const forwarderRoutes: Route[] = [
  {
    method: 'GET',
    path: '/v1/clusters/:cluster/positions',
    roles: ['forwarder'],
    summary: "Each stream's watermark, the managed resources, and the cluster's digest key",
    handle: positions,
  },
  {
    method: 'POST',
    path: '/v1/clusters/:cluster/epochs',
    roles: ['forwarder'],
    summary: 'Open an epoch, unless one has been opened since `after`',
    body: NewEpoch,
    handle: newEpoch,
  },
];

async function positions({ services, param, token }: Call): Promise<ApiResponse> {
  const { table } = services;
  checkNamespace(token, undefined);
  const cluster = await requireCluster(table, param('cluster'));
  const epoch = await currentEpoch(table, cluster.name);
  const streams = epoch === undefined ? [] : await listStreams(table, epoch);
  const pulse = epoch && (streams[0]?.forwarder ?? (await readForwarderStatus(table, epoch)));
  return json({
    epoch: epoch && { epoch: epoch.epoch, uid: epoch.uid },
    digestKey: (await digestKeyOf(services, cluster)).toString('base64'),
    // The forwarder compares this with its own clock.
    heardAt: pulse?.statedTime ?? pulse?.time,
    streams: streams.map(positionOf),
    managed: cluster.managed,
  } satisfies Positions);
}

function positionOf({
  id,
  apiVersion,
  logEnd,
  watermark,
  seenAt,
  baseline,
  apiResource: shape,
}: Stream): StreamPosition {
  return { resource: id.resource, apiVersion, end: logEnd, version: watermark, time: seenAt, baseline, crd: shape.crd };
}

async function newEpoch(call: Call): Promise<ApiResponse> {
  const { table, now } = call.services;
  checkNamespace(call.token, undefined);
  const { after, uid, reason } = bodyOf(call, NewEpoch);
  const { name: cluster } = await requireCluster(table, call.param('cluster'));
  await openEpoch(table, after, { cluster, uid, reason, startedAt: now() });
  return json({});
}

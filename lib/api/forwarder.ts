import * as v from 'valibot';
import { authorize, rolesFor } from '../auth/policy.ts';
import { validate } from '../common/validate.ts';
import { EpochRequestSchema } from '../contract/forwarder.ts';
import { ResourceIdSchema } from '../kube/resource.ts';
import { getPositions, issueCredentials, putEvent, reportOutage, requestEpoch } from '../service/forwarder.ts';
import { BusMessageSchema } from '../wire/messages.ts';
import { OutageReportSchema } from '../wire/outage.ts';
import { MAX_NAMED_STREAMS } from '../wire/positions.ts';
import { bodyOf, json, type ApiResponse, type Call, type Route } from './http.ts';

const SomeResources = v.optional(v.pipe(v.array(ResourceIdSchema), v.maxLength(MAX_NAMED_STREAMS)));

export const forwarderRoutes: Route[] = [
  {
    method: 'GET',
    path: '/v1/clusters/:cluster/positions',
    roles: rolesFor('forward'),
    summary: "Each stream's watermark, the managed resources, and the cluster's digest key and redaction rules",
    query: ['resources', 'redacts'],
    handle: positions,
  },
  {
    method: 'POST',
    path: '/v1/clusters/:cluster/epochs',
    roles: rolesFor('forward'),
    summary: 'Open an epoch, unless one has been opened since `after`',
    body: EpochRequestSchema,
    handle: newEpoch,
  },
  {
    method: 'POST',
    path: '/v1/clusters/:cluster/outages',
    roles: rolesFor('forward'),
    summary: 'Say why the API server cannot be reached, in place of a heartbeat',
    body: OutageReportSchema,
    handle: newOutage,
  },
  {
    method: 'POST',
    path: '/v1/clusters/:cluster/credentials',
    roles: rolesFor('forward'),
    summary: "On AWS, short-lived credentials for the cluster's event source and queue",
    handle: async (call) => json(await issueCredentials(call, call.param('cluster'))),
  },
  {
    method: 'POST',
    path: '/v1/clusters/:cluster/events',
    roles: rolesFor('forward'),
    summary: "In local mode, put one event's detail on the bus",
    handle: newEvent,
  },
];

async function positions(call: Call): Promise<ApiResponse> {
  authorize(call.token, 'forward', call.param('cluster'));
  const named = call.query.get('resources')?.split(',').filter(Boolean);
  const resources = validate(SomeResources, named, 'the parameter "resources"');
  return json(
    await getPositions(call, call.param('cluster'), { resources, redacts: call.query.get('redacts') === 'true' }),
  );
}

async function newEpoch(call: Call): Promise<ApiResponse> {
  // The use case checks this too. It is checked before parsing so that a 403 comes before a 400.
  authorize(call.token, 'forward', call.param('cluster'));
  await requestEpoch(call, call.param('cluster'), bodyOf(call, EpochRequestSchema));
  return json({});
}

async function newOutage(call: Call): Promise<ApiResponse> {
  authorize(call.token, 'forward', call.param('cluster'));
  await reportOutage(call, call.param('cluster'), bodyOf(call, OutageReportSchema));
  return json({});
}

async function newEvent(call: Call): Promise<ApiResponse> {
  authorize(call.token, 'forward', call.param('cluster'));
  await putEvent(call, call.param('cluster'), bodyOf(call, BusMessageSchema));
  return json({});
}

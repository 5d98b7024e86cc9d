import * as v from 'valibot';
import { rolesFor } from '../auth/policy.ts';
import {
  DEFAULT_TIMEOUT_MS,
  MAX_TIMEOUT_MS,
  SERVER_LINKS,
  type ChecksReply,
  type EchoReply,
} from '../contract/doctor.ts';
import { checkClusterLinks } from '../service/doctor/cluster.ts';
import { checkServer } from '../service/doctor/server.ts';
import { bodyOf, json, type ApiResponse, type Call, type Route } from './http.ts';

const Timeout = v.optional(v.pipe(v.number(), v.minValue(1), v.maxValue(MAX_TIMEOUT_MS)), DEFAULT_TIMEOUT_MS);
const ServerRequest = v.strictObject({ timeoutMs: Timeout });
const ClusterRequest = v.strictObject({
  timeoutMs: Timeout,
  broken: v.optional(v.array(v.picklist(SERVER_LINKS)), []),
});

export const doctorRoutes: Route[] = [
  {
    method: 'GET',
    path: '/v1/doctor/echo/*',
    roles: rolesFor('readOwnToken'),
    summary: 'The rest of the path and `name`, as they reached the server',
    query: ['name'],
    handle: async ({ rest, query }) => json({ segments: rest, name: query.get('name') } satisfies EchoReply),
  },
  {
    method: 'POST',
    path: '/v1/doctor',
    roles: rolesFor('diagnose'),
    summary: 'Check the table, the bus, and each queue with its worker',
    body: ServerRequest,
    handle: server,
  },
  {
    method: 'POST',
    path: '/v1/clusters/:cluster/doctor',
    roles: rolesFor('diagnoseCluster'),
    summary: "Check a cluster's forwarder, access and rights, but for what needs a `broken` link",
    body: ClusterRequest,
    handle: cluster,
  },
];

async function server(call: Call): Promise<ApiResponse> {
  const { services, token } = call;
  const checks = await checkServer({ services, token, ...bodyOf(call, ServerRequest) });
  return json({ checks } satisfies ChecksReply);
}

async function cluster(call: Call): Promise<ApiResponse> {
  const { services, token } = call;
  const { timeoutMs, broken } = bodyOf(call, ClusterRequest);
  const checks = await checkClusterLinks({ services, token, timeoutMs }, call.param('cluster'), broken);
  return json({ checks } satisfies ChecksReply);
}

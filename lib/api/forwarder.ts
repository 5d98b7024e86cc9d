import { authorize, rolesFor } from '../auth/policy.ts';
import { EpochRequestSchema } from '../contract/forwarder.ts';
import { getPositions, requestEpoch } from '../service/forwarder.ts';
import { bodyOf, json, type ApiResponse, type Call, type Route } from './http.ts';

export const forwarderRoutes: Route[] = [
  {
    method: 'GET',
    path: '/v1/clusters/:cluster/positions',
    roles: rolesFor('forward'),
    summary: "Each stream's watermark, the managed resources, and the cluster's digest key",
    handle: async (call) => json(await getPositions(call, call.param('cluster'))),
  },
  {
    method: 'POST',
    path: '/v1/clusters/:cluster/epochs',
    roles: rolesFor('forward'),
    summary: 'Open an epoch, unless one has been opened since `after`',
    body: EpochRequestSchema,
    handle: newEpoch,
  },
];

async function newEpoch(call: Call): Promise<ApiResponse> {
  // The use case checks this too. It is checked before parsing so that a 403 comes before a 400.
  authorize(call.token, 'forward', call.param('cluster'));
  await requestEpoch(call, call.param('cluster'), bodyOf(call, EpochRequestSchema));
  return json({});
}

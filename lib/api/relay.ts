import { authorize, rolesFor } from '../auth/policy.ts';
import { validate } from '../common/validate.ts';
import { answerRequest, awaitRequests, claimRequest, startRelay } from '../service/relay.ts';
import { RelayStartSchema, ReplyPartSchema, RequestId, TakeSchema } from '../wire/relay.ts';
import { bodyOf, json, type Call, type Route } from './http.ts';

const roles = rolesFor('relay');

export const relayRoutes: Route[] = [
  {
    method: 'POST',
    path: '/v1/clusters/:cluster/relay',
    roles,
    summary: "Start relaying: gives the cluster's key and queue",
    body: RelayStartSchema,
    handle: async (call) => json(await startRelay(call, clusterOf(call), bodyOf(call, RelayStartSchema).uid)),
  },
  {
    method: 'GET',
    path: '/v1/clusters/:cluster/relay/requests',
    roles,
    summary: 'In local mode, wait up to 20 seconds for the ids of requests',
    handle: async (call) => json({ ids: await awaitRequests(call, clusterOf(call), call.signal) }),
  },
  {
    method: 'POST',
    path: '/v1/clusters/:cluster/relay/requests/:id/claim',
    roles,
    summary: 'Take a sealed request, which no other forwarder can then take',
    body: TakeSchema,
    handle: async (call) => json(await claimRequest(call, requestOf(call), bodyOf(call, TakeSchema).claim)),
  },
  {
    method: 'POST',
    path: '/v1/clusters/:cluster/relay/requests/:id/reply',
    roles,
    summary: 'Store a part of the sealed reply',
    body: ReplyPartSchema,
    async handle(call) {
      await answerRequest(call, requestOf(call), bodyOf(call, ReplyPartSchema));
      return json({});
    },
  },
];

function clusterOf(call: Call): string {
  // The use cases check this too. It is checked before parsing so that a 403 comes before a 400.
  authorize(call.token, 'relay', call.param('cluster'));
  return call.param('cluster');
}

function requestOf(call: Call): { cluster: string; id: string } {
  return { cluster: clusterOf(call), id: validate(RequestId, call.param('id'), 'the path') };
}

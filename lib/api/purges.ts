import { rolesFor } from '../auth/policy.ts';
import { PurgeRequestSchema } from '../contract/purges.ts';
import { getPurges, purgeObject } from '../service/purge/purge.ts';
import { bodyOf, json, type Route } from './http.ts';

export const purgeRoutes: Route[] = [
  {
    method: 'POST',
    path: '/v1/clusters/:cluster/purges',
    roles: rolesFor('purgeHistory'),
    summary: "Hide an object's values in every recorded version, and then erase them",
    body: PurgeRequestSchema,
    handle: async (call) => json(await purgeObject(call, call.param('cluster'), bodyOf(call, PurgeRequestSchema))),
  },
  {
    method: 'GET',
    path: '/v1/clusters/:cluster/purges',
    roles: rolesFor('readHistory'),
    summary: 'Who purged what and when, and whether it is erased yet',
    handle: async (call) => json({ purges: await getPurges(call, call.param('cluster')) }),
  },
];

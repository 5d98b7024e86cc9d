import { authorize, rolesFor } from '../auth/policy.ts';
import { validate } from '../common/validate.ts';
import { ClusterName, ClusterUpdateSchema, type ClusterList } from '../contract/clusters.ts';
import { removeCluster, resetCluster, setCluster } from '../service/clusters/manage.ts';
import { listClusterNames, listClusterReports } from '../service/clusters/report.ts';
import { bodyOf, json, type ApiResponse, type Call, type Route } from './http.ts';

export const clusterRoutes: Route[] = [
  {
    method: 'GET',
    path: '/v1/clusters',
    roles: rolesFor('listClusters'),
    summary: 'Clusters with their lag, floor, gaps and unrecorded resources; `view=names` for the names alone',
    query: ['view'],
    handle: list,
  },
  {
    method: 'PUT',
    path: '/v1/clusters/:cluster',
    roles: rolesFor('manageCluster'),
    summary: 'Add a cluster, or change the settings that are given. `mustExist` refuses to add one',
    body: ClusterUpdateSchema,
    handle: put,
  },
  {
    method: 'DELETE',
    path: '/v1/clusters/:cluster',
    roles: rolesFor('manageCluster'),
    summary: 'Forget a cluster and delete its history. Its workloads are not touched',
    handle: async (call) => json(await removeCluster(call, call.param('cluster'), call.deadline)),
  },
  {
    method: 'POST',
    path: '/v1/clusters/:cluster/reset',
    roles: rolesFor('manageCluster'),
    summary: 'Open a new epoch by hand',
    handle: async (call) => json(await resetCluster(call, call.param('cluster'))),
  },
];

async function list(call: Call): Promise<ApiResponse> {
  if (call.query.get('view') === 'names') return json({ clusters: await listClusterNames(call) });
  const isLocal = call.services.stack === undefined;
  return json({ clusters: await listClusterReports(call), isLocal } satisfies ClusterList);
}

async function put(call: Call): Promise<ApiResponse> {
  // The use case checks this too. It is checked before parsing so that a 403 comes before a 400.
  authorize(call.token, 'manageCluster', call.param('cluster'));
  const name = validate(ClusterName, call.param('cluster'), "the cluster's name");
  return json(await setCluster(call, name, bodyOf(call, ClusterUpdateSchema), call.deadline));
}

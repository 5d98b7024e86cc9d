import pMap from 'p-map';
import { seesCluster } from '../auth/scope.ts';
import { listClusters, type Cluster } from '../clusters/clusters.ts';
import type { ClusterReport } from '../contract/clusters.ts';
import { gapsOf } from '../history/read/gaps.ts';
import { clusterHealth, lagOf, type RecordingHealth } from '../history/read/health.ts';
import { put, remove, reset, Settings } from '../service/clusters/manage.ts';
import { estimateMonth } from '../service/clusters/cost.ts';
import type { Services } from '../store/services.ts';
import { ADMINS, json, READERS, type ApiResponse, type Call, type Route } from './http.ts';

export const clusterRoutes: Route[] = [
  {
    method: 'GET',
    path: '/v1/clusters',
    roles: READERS,
    summary: 'Clusters with their lag, floor, gaps and unrecorded resources; `view=names` for the names alone',
    query: ['view'],
    handle: list,
  },
  {
    method: 'PUT',
    path: '/v1/clusters/:cluster',
    roles: ADMINS,
    summary: 'Add a cluster, or change the settings that are given. `mustExist` refuses to add one',
    body: Settings,
    handle: put,
  },
  {
    method: 'DELETE',
    path: '/v1/clusters/:cluster',
    roles: ADMINS,
    summary: 'Forget a cluster and delete its history. Its workloads are not touched',
    handle: remove,
  },
  {
    method: 'POST',
    path: '/v1/clusters/:cluster/reset',
    roles: ADMINS,
    summary: 'Open a new epoch by hand',
    handle: reset,
  },
];

const GAPS_SHOWN = 100;

async function list({ services, token, query }: Call): Promise<ApiResponse> {
  const clusters = (await listClusters(services.table)).filter(({ name }) => seesCluster(token, name));
  if (query.get('view') === 'names') return json({ clusters: clusters.map(({ name }) => ({ name })) });
  return json({ clusters: await pMap(clusters, (cluster) => reportOn(services, cluster), { concurrency: 8 }) });
}

async function reportOn(services: Services, { name, labels, access, retentionMs }: Cluster): Promise<ClusterReport> {
  const health = await clusterHealth(services, name);
  const { epoch, alive, heardAt, streams, unrecorded } = health;
  const gaps: ClusterReport['gaps'] = [];
  await pMap(
    streams,
    async (stream) => {
      for await (const gap of gapsOf(services.table, stream)) gaps.push({ resource: stream.id.resource, ...gap });
    },
    { concurrency: 8 },
  );
  return {
    name,
    labels,
    access: access.type,
    retentionMs,
    state: alive ? 'Recording' : epoch === undefined ? 'NeverConnected' : 'Silent',
    epoch: epoch?.epoch,
    heardAt,
    lagMs: lagOf(health, services.now()),
    floorTime: floorOf(streams),
    estimatedDollarsPerMonth: epoch && Number(estimateMonth(streams, retentionMs, services.now()).toFixed(2)),
    estimatedOverMs: epoch && Math.max(0, services.now() - epoch.startedAt),
    resources: streams.length,
    gapCount: gaps.length,
    gaps: gaps.sort((a, b) => b.to.time - a.to.time).slice(0, GAPS_SHOWN),
    unrecorded,
  };
}

function floorOf(streams: RecordingHealth['streams']): number | undefined {
  const raised = streams.filter(({ floorTime, since }) => floorTime > since).map(({ floorTime }) => floorTime);
  return streams.length === 0 ? undefined : Math.max(Math.min(...streams.map(({ since }) => since)), ...raised);
}

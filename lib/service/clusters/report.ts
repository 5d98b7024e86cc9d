import pMap from 'p-map';
import { authorize } from '../../auth/policy.ts';
import { seesCluster } from '../../auth/scope.ts';
import { listClusters, type Cluster } from '../../clusters/clusters.ts';
import { groupOverlapping } from '../../common/overlaps.ts';
import type { ClusterReport } from '../../contract/clusters.ts';
import { gapsOf } from '../../history/read/gaps.ts';
import { clusterHealth, lagOf, type RecordingHealth } from '../../history/read/health.ts';
import type { Services } from '../../store/services.ts';
import type { Caller } from '../caller.ts';
import { estimateMonth } from './cost.ts';
import { redactionWarnings } from './redaction.ts';
import { silenceOf } from './silence.ts';

const GAPS_SHOWN = 100;

export async function listClusterNames(caller: Caller): Promise<{ name: string }[]> {
  return (await visibleClusters(caller)).map(({ name }) => ({ name }));
}

export async function listClusterReports(caller: Caller): Promise<ClusterReport[]> {
  return pMap(await visibleClusters(caller), (cluster) => reportOn(caller.services, cluster), { concurrency: 8 });
}

async function visibleClusters({ services, token }: Caller): Promise<Cluster[]> {
  authorize(token, 'listClusters');
  return (await listClusters(services.table)).filter(({ name }) => seesCluster(token, name));
}

async function reportOn(services: Services, cluster: Cluster): Promise<ClusterReport> {
  const { name, labels, values = {}, access, retentionMs } = cluster;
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
  const outages = outagesOf(gaps);
  return {
    name,
    labels,
    values,
    access: access.type,
    retentionMs,
    redact: cluster.redact,
    warnings:
      cluster.redact &&
      redactionWarnings(
        cluster,
        streams.map(({ apiResource }) => apiResource),
        streams[0]?.forwarder,
        services.now(),
      ),
    state: alive ? 'Recording' : epoch === undefined ? 'NeverConnected' : 'Silent',
    epoch: epoch?.epoch,
    heardAt,
    silence: await silenceOf(services, cluster, health),
    lagMs: lagOf(health, services.now()),
    floorTime: floorOf(streams),
    estimatedDollarsPerMonth: epoch && Number(estimateMonth(streams, retentionMs, services.now()).toFixed(2)),
    estimatedOverMs: epoch && Math.max(0, services.now() - epoch.startedAt),
    resources: streams.length,
    outageCount: outages.length,
    outages: outages.slice(0, GAPS_SHOWN),
    gapCount: gaps.length,
    gaps: gaps.sort((a, b) => b.to.time - a.to.time).slice(0, GAPS_SHOWN),
    unrecorded,
  };
}

/** Newest first. */
export function outagesOf(gaps: ClusterReport['gaps']): ClusterReport['outages'] {
  return groupOverlapping(gaps.map(({ resource, from, to }) => ({ resource, time: from.time, until: to.time })))
    .map((group) => ({
      from: Math.min(...group.map(({ time }) => time)),
      to: Math.max(...group.map(({ until }) => until)),
      resources: [...new Set(group.map(({ resource }) => resource))].sort(),
    }))
    .reverse();
}

function floorOf(streams: RecordingHealth['streams']): number | undefined {
  const raised = streams.filter(({ floorTime, since }) => floorTime > since).map(({ floorTime }) => floorTime);
  return streams.length === 0 ? undefined : Math.max(Math.min(...streams.map(({ since }) => since)), ...raised);
}

import { execFileSync } from 'node:child_process';
import { afterAll, beforeAll, expect, inject, it, onTestFinished } from 'vitest';
import { openRig } from '../api/kube/rig.ts';
import { startCluster, type PrivateCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { atLeast, serverVersion } from '../support/server-version.ts';

declare module 'vitest' {
  interface TaskMeta {
    /** For the table that scripts/test-versions.ts prints. */
    servers?: { apiServer: string; etcd: string; listsFrom: string };
  }
}

const PATH = '/api/v1/namespaces/default/configmaps';

let cluster: PrivateCluster;
let servers: { apiServer: string; etcd: string; listsFrom: string };

beforeAll(async () => {
  cluster = await startCluster();
  const etcd = execFileSync(inject('binaries').etcd, ['--version'], { encoding: 'utf8' });
  servers = { apiServer: await serverVersion(cluster), etcd: /etcd Version: (\S+)/.exec(etcd)![1]!, listsFrom: '-' };
});
afterAll(() => cluster?.stop());

/** The API server does this from 1.31, if its etcd is one that reports a watch's progress correctly when asked. */
function servesListsFromCache() {
  const leastEtcd = servers.etcd.startsWith('3.4.') ? '3.4.31' : '3.5.13';
  return atLeast(servers.apiServer, '1.31') && atLeast(servers.etcd, leastEtcd);
}

/** How many consistent lists of ConfigMaps the watch cache has answered, by the server's own count. */
async function listsFromCache(): Promise<number> {
  const lines: string[] = (await cluster.ok('GET', '/metrics')).split('\n');
  const parts = ['apiserver_watch_cache_consistent_read_total{', 'configmaps"', 'success="true"', 'fallback="false"'];
  const line = lines.find((candidate) => parts.every((part) => candidate.includes(part)));
  return Number(line?.split(' ').at(-1) ?? 0);
}

it('the API server is the release that was asked for', ({ task }) => {
  task.meta.servers = servers;
  const expected = process.env['EXPECTED_KUBERNETES_VERSION']!.split('.');
  expect(servers.apiServer.split('.').slice(0, expected.length)).toEqual(expected);
});

it('a baseline of several pages is exact, and is listed from the watch cache where the servers allow it', async ({
  task,
}) => {
  // More than the forwarder's first page holds.
  for (let index = 0; index < 120; index++) await cluster.ok('POST', PATH, { metadata: { name: `before-${index}` } });
  // The server learns what its etcd can do in the background.
  await eventually(async () => {
    await cluster.ok('GET', PATH);
    expect((await listsFromCache()) > 0).toBe(servesListsFromCache());
  });
  // A write to another resource puts etcd ahead of this one's watch cache, which must then wait for progress.
  await cluster.namespace();

  const before = await listsFromCache();
  const rig = await openRig(cluster, ['configmaps']);
  onTestFinished(() => rig.stop());
  const baseline = await eventually(async () => {
    const { body } = await rig.get(PATH);
    expect(body.items).toHaveLength(120);
    return body.metadata.resourceVersion;
  });
  const cached = (await listsFromCache()) - before;
  task.meta.servers = { ...servers, listsFrom: cached > 0 ? 'watch cache' : 'etcd' };
  expect(cached > 0).toBe(servesListsFromCache());

  const after = (await cluster.ok('POST', PATH, { metadata: { name: 'after' } })).metadata.resourceVersion;
  await rig.reach(PATH, after);
  for (const version of [baseline, after]) {
    const exactly = `${PATH}?resourceVersion=${version}&resourceVersionMatch=Exact`;
    expect((await rig.get(exactly)).body).toEqual(await cluster.ok('GET', exactly));
  }
});

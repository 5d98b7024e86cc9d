import { expect, onTestFinished, test } from 'vitest';
import { sleep } from '../../lib/common/wait.ts';
import { discover, discoverAgain, discoverVersion } from '../../lib/kube/discovery.ts';
import { resourceId } from '../../lib/kube/resource.ts';
import { sharedCluster, startCluster } from '../support/cluster.ts';

test('a server that is starting is never taken to have lost resources', async () => {
  const cluster = await startCluster();
  onTestFinished(() => cluster.stop());
  const missingFrom = async (all: string[]) => {
    const { resources, failed } = await discover(cluster.client);
    const served = resources.map(resourceId);
    return all.filter((id) => !served.includes(id) && !failed.has(id.slice(0, Math.max(0, id.indexOf('/')))));
  };
  const all = (await discover(cluster.client)).resources.map(resourceId);
  const restarted = new AbortController();
  const restart = cluster.restartApiServer().finally(() => restarted.abort());
  const missing = new Set<string>();
  for (; !restarted.signal.aborted; await sleep(10)) {
    for (const id of await missingFrom(all).catch(() => [])) missing.add(id);
  }
  await restart;
  expect([...missing]).toEqual([]);
  expect(await missingFrom(all)).toEqual([]);
});

test.each([
  [403, '{"kind":"Status","message":"forbidden"}'],
  [500, '[+]ping ok\n[-]kms-providers failed: reason withheld\n[+]poststarthook/crd-informer-synced ok\n'],
])('a /readyz that answers %i for another reason does not stop discovery', async (status, text) => {
  const { client } = await sharedCluster();
  const send: typeof client.send = async (request) =>
    request.path === '/readyz' ? { status, headers: {}, body: Buffer.from(text) } : client.send(request);
  expect((await discover({ ...client, send })).resources.map(resourceId)).toContain('apps/deployments');
});

test('nor is one resource or apiVersion taken to be missing while the server starts', async () => {
  const { client } = await sharedCluster();
  const body = Buffer.from('[-]poststarthook/crd-informer-synced failed: reason withheld\n');
  const send: typeof client.send = async (request) =>
    request.path === '/readyz' ? { status: 500, headers: {}, body } : client.send(request);
  const starting = { ...client, send };
  const [deployments] = await discoverVersion(starting, 'apps/v1');
  const { signal } = new AbortController();
  await expect(discoverVersion(starting, 'late.example.com/v1')).rejects.toThrow('still starting');
  await expect(discoverAgain(starting, { ...deployments, name: 'lates' }, signal)).rejects.toThrow('still starting');
  expect(await discoverVersion(client, 'late.example.com/v1')).toEqual([]);
});

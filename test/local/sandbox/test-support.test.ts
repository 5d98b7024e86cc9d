import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { sharedCluster, startCluster, type PrivateCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';
import { proxyCluster } from '../../support/fault-proxy.ts';

describe('a private cluster', () => {
  let cluster: PrivateCluster;
  beforeAll(async () => {
    cluster = await startCluster({ audit: true });
  });
  afterAll(() => cluster.stop());
  const maps = '/api/v1/namespaces/default/configmaps';

  it('lists a write once in the audit log, with its body', async () => {
    await cluster.ok('POST', maps, { metadata: { name: 'audited' } });
    await eventually(() => {
      const mine = cluster.auditLog().filter((event) => event.userAgent === 'test');
      expect(mine).toMatchObject([{ verb: 'create', requestObject: { metadata: { name: 'audited' } } }]);
    });
  });

  it('goes back to saved data, and forgets old versions when compacted', async () => {
    const kept = await cluster.ok('POST', maps, { metadata: { name: 'kept' } });
    const saved = await cluster.saveEtcd();
    await cluster.ok('POST', maps, { metadata: { name: 'lost' } });
    await cluster.restoreEtcd(saved);
    expect((await cluster.ok('GET', `${maps}/kept`)).metadata.uid).toBe(kept.metadata.uid);
    expect((await cluster.request('GET', `${maps}/lost`)).status).toBe(404);

    const exact = `${maps}?resourceVersionMatch=Exact&resourceVersion=${kept.metadata.resourceVersion}`;
    expect((await cluster.request('GET', exact)).status).toBe(200);
    await cluster.compactEtcd();
    await cluster.restartApiServer();
    expect((await cluster.request('GET', exact)).status).toBe(410);
  });
});

it('an AWS client with no endpoint of its own stays on loopback', () => {
  expect(process.env['AWS_ENDPOINT_URL']).toMatch(/^http:\/\/127\.0\.0\.1:/);
});

it('the fault proxy fails a write before or after it takes effect, and carries kubectl', async ({ onTestFinished }) => {
  const cluster = await sharedCluster();
  const proxy = await proxyCluster(cluster);
  onTestFinished(() => proxy.stop());
  const path = `/api/v1/namespaces/${await cluster.namespace()}/configmaps`;
  const create = (name: string) => proxy.client.send({ method: 'POST', path, body: `{"metadata":{"name":"${name}"}}` });

  proxy.inject(({ body }) => body.includes('before'), { fail: { status: 503 } });
  proxy.inject(({ body }) => body.includes('after'), { cut: true, after: true });
  expect((await create('before')).status).toBe(503);
  await expect(create('after')).rejects.toThrow('cannot reach');

  const { stdout } = await cluster.kubectl(['--kubeconfig', proxy.kubeconfig, 'get', '--raw', path]);
  expect(JSON.parse(stdout).items).toMatchObject([{ metadata: { name: 'after' } }]);
  expect(proxy.requests.filter((request) => request.path.startsWith(path)).map(({ status }) => status)).toEqual([
    undefined,
    201,
    200,
  ]);
});

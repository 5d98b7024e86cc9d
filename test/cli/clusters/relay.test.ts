import { afterAll, beforeAll, expect, test } from 'vitest';
import { sharedCluster, type TestCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';
import { runCli, startTidemark, type TestTidemark } from '../../support/tidemark.ts';
import { startForward, tempFile } from './support.ts';

let cluster: TestCluster, tidemark: TestTidemark, namespace: string;

beforeAll(async () => {
  cluster = await sharedCluster();
  namespace = await cluster.namespace();
  tidemark = await startTidemark({ clusters: { edge: cluster }, selection: { include: ['configmaps'] } });
});
afterAll(() => tidemark.stop());

const json = async (...args: string[]) => JSON.parse((await tidemark.cli([...args, '-o', 'json'])).stdout);
const reach = () => ['--kubeconfig', cluster.kubeconfig, '--include=configmaps'];

test('a cluster changes over with its history and bundles, is Unknown while away, and catches up', async () => {
  const path = `/api/v1/namespaces/${namespace}/configmaps/app`;
  const apply = (mode: string, ...more: string[]) => {
    const input = JSON.stringify({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'app', namespace },
      data: { mode },
    });
    return tidemark.cli(['apply', 'app', '-f', '-', ...more], { input });
  };
  const becomes = (mode: string) =>
    eventually(async () => expect((await cluster.ok('GET', path)).data).toEqual({ mode }));
  expect((await apply('direct', '--wait')).code).toBe(0);
  const first = await cluster.ok('GET', path);
  await eventually(async () => expect((await tidemark.request('GET', `/clusters/edge${path}`)).status).toBe(200));
  await tidemark.local.forwarders.get('edge')!.stop();

  const added = await json('cluster', 'add', 'edge', '--relay');
  const printed: string = added.steps[0].commands[0];
  expect(printed).toBe(
    `tidemark forward --cluster edge --relay --endpoint ${tidemark.endpoint} --token ${added.token.secret}`,
  );
  await apply('relayed');
  await eventually(async () => expect((await json('status', 'app')).clusters[0].state).toBe('Unknown'));
  expect((await tidemark.cli(['doctor'])).stdout).toContain('runs with --relay');

  await tidemark.idle();
  const startedAt = Date.now();
  const forwarder = await startForward([...printed.split(' ').slice(1), ...reach()], {});
  await forwarder.ready();
  // Its start brings a check at once. On a busy machine that check's probe can time out, and the next sync tries again.
  await eventually(async () => expect((await json('status', 'app')).clusters[0].checkedAt).toBeGreaterThan(startedAt));
  if ((await json('status', 'app')).clusters[0].blocked) await tidemark.sync();
  await becomes('relayed');
  await cluster.ok('PUT', path, { metadata: { name: 'app' }, data: { mode: 'drifted' } });
  await becomes('relayed');
  const then = `resourceVersion=${first.metadata.resourceVersion}&resourceVersionMatch=Exact`;
  const list = await tidemark.request('GET', `/clusters/edge/api/v1/namespaces/${namespace}/configmaps?${then}`);
  expect(list.body.items).toMatchObject([{ data: { mode: 'direct' } }]);
  await eventually(async () => expect(await tidemark.cli(['doctor'])).toMatchObject({ code: 0 }));
  expect(await forwarder.metric('relay_requests_total')).toBeGreaterThan(1);
  expect((await json('cluster', 'add', 'edge', '--label', 'a=b')).cluster.access).toBe('relay');
  expect(await forwarder.stop()).toBe(0);
  expect(JSON.stringify(forwarder.log())).not.toContain(added.token.secret.split('.')[0]);
});

test('a forwarder that cannot relay ends with one message', async () => {
  await tidemark.request('PUT', '/v1/clusters/watched', {});
  const own = await tidemark.newToken({ role: 'forwarder', clusters: ['watched'] });
  const refusal = async (token: string, ...more: string[]) => {
    const args = ['forward', '--cluster=watched', '--relay', '--endpoint', tidemark.endpoint, '--token', token];
    const { code, stderr } = await runCli(`${tempFile('')}.none`, [...args, ...reach(), ...more]);
    return `${code} ${stderr}`;
  };
  expect(await refusal(own, '--ca-file', tempFile(tidemark.ca))).toMatch(/^2 .*cluster add watched --relay"\n$/);
  expect(await refusal(`${own}.${'x'.repeat(43)}`)).toMatch(/^2 .*does not have the certificate.*\n$/);
});

import { afterAll, beforeAll, expect, test } from 'vitest';
import { sharedCluster, type TestCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../../support/tidemark.ts';
import { BUS, startAws, type TestAws } from './mock-aws.ts';
import { startForward, tempFile } from './support.ts';

let cluster: TestCluster, tidemark: TestTidemark, aws: TestAws, token: string;

beforeAll(async () => {
  [cluster, tidemark] = await Promise.all([sharedCluster(), startTidemark({ clusters: {} })]);
  aws = await startAws((entry) => tidemark.local.runtime.bus.send(entry));
  await tidemark.request('PUT', '/v1/clusters/prod', {});
  token = await tidemark.newToken({ role: 'forwarder', clusters: ['prod', 'unknown'] });
});
afterAll(async () => (aws.stop(), tidemark.stop()));

const args = () => ['forward', '--cluster=prod', '--kubeconfig', cluster.kubeconfig, '--include=configmaps'];
const env = () => ({
  ...aws.env,
  TIDEMARK_BUS: BUS,
  TIDEMARK_ENDPOINT: tidemark.endpoint,
  TIDEMARK_TOKEN: token,
  TIDEMARK_CA_FILE: tempFile(tidemark.ca),
});

test('it records, says when what it sends is lost, makes up for it, and stops cleanly', async () => {
  const forwarder = await startForward([...args(), '--heartbeat=9s', '--heartbeat=1s'], env());
  await forwarder.ready();
  expect(JSON.stringify(forwarder.log())).toContain('--heartbeat was given more than once');
  expect(forwarder.address).toBe('127.0.0.1');
  expect(await forwarder.metric('streams_connected')).toBe(1);
  expect(await forwarder.metric('delivery_failing')).toBe(0);

  aws.dropping = true;
  const path = `/api/v1/namespaces/${await cluster.namespace()}/configmaps`;
  await cluster.ok('POST', path, { metadata: { name: 'lost' } });
  await eventually(async () => expect(await forwarder.metric('delivery_failing')).toBe(1));
  expect(await forwarder.get('/readyz')).toEqual({ status: 503, text: expect.stringContaining('does not arrive') });
  expect(await forwarder.metric('ready')).toBe(0);
  expect((await forwarder.get('/healthz')).status).toBe(200);
  await eventually(() =>
    expect(forwarder.log()).toContainEqual(
      expect.objectContaining({ level: 'ERROR', message: expect.stringContaining('does not arrive') }),
    ),
  );

  aws.dropping = false;
  await eventually(async () => expect((await tidemark.request('GET', `/clusters/prod${path}/lost`)).status).toBe(200));
  await forwarder.ready();
  expect(await forwarder.stop()).toBe(0);
  expect(forwarder.log().at(-1)).toMatchObject({ message: 'stopped', cluster: 'prod' });
  expect(JSON.stringify(forwarder.log())).not.toContain(token);
});

test('a policy for another source shows in readiness and metrics', async () => {
  aws.failures = Array(1000).fill('NotAuthorizedForSourceException');
  const forwarder = await startForward(args(), env());
  await eventually(async () => expect((await forwarder.get('/readyz')).text).toContain('NotAuthorizedForSource'));
  expect(await forwarder.metric('send_failures_total')).toBeGreaterThan(0);
  await forwarder.stop();
  aws.failures = [];
});

test.each([
  ['a bad token', () => ['--token=tmk_wrong'], 'the token is not valid'],
  ['an unknown cluster', () => ['--cluster=unknown'], 'there is no cluster "unknown"'],
  ["another cluster's token", () => ['--cluster=staging'], 'no access to the cluster "staging"'],
  ['a mistyped bus', () => [`--bus=${BUS}x`], 'there is no bus'],
  ['a port in use', () => [`--port=${new URL(aws.env.AWS_ENDPOINT_URL).port}`], 'EADDRINUSE'],
  ['a heartbeat out of range', () => ['--heartbeat=5m'], '--heartbeat: must be from 1s to 1m'],
])('%s ends it with one message', async (_, more, message) => {
  const before = aws.puts;
  const { code, stdout, stderr } = await tidemark.cli([...args(), ...more()], { env: env() });
  expect({ code, stdout, puts: aws.puts }).toEqual({ code: 2, stdout: '', puts: before });
  expect(stderr.trimEnd().split('\n')).toEqual([expect.stringContaining(message)]);
});

// A cluster is enrolled in the packaged stack with the printed helm command. moto enforces no IAM, so the roles and the
// session policies are checked as data, against the calls that were made.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, type AddressInfo } from 'node:net';
import { createServer } from 'node:tls';
import { DeleteQueueCommand, GetQueueAttributesCommand, ListQueuesCommand } from '@aws-sdk/client-sqs';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { relayQueueName } from '../../lib/aws/relay-names.ts';
import { ApiClient } from '../../lib/cli/api-client.ts';
import { shell, tempFile } from '../cli/clusters/support.ts';
import { cert, key, startProxy } from '../cli/support.ts';
import { startCluster, type PrivateCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { runCli } from '../support/tidemark.ts';
import { allows } from './support/iam.ts';
import { DEPLOYMENT, podEnv, RELEASE, startPod } from './support/pod.ts';
import { startStack, type Stack } from './support/stack.ts';
import { arn, FUNCTIONS, STACK } from './support/template.ts';

const QUEUE = relayQueueName(STACK, 'edge');
const CONFIG_MAPS = '/api/v1/namespaces/shop/configmaps';
const UPGRADE = `helm upgrade ${RELEASE} infra/chart -n tidemark --reuse-values`;
let cluster: PrivateCluster, stack: Stack;

beforeAll(async () => {
  await Promise.all([startCluster().then((one) => (cluster = one)), startStack('Relay').then((one) => (stack = one))]);
  await stack.tidemark(['login', '--with-aws']);
});
afterAll(() => Promise.all([stack?.stop(), cluster?.stop()]));

const json = async (...args: string[]) => JSON.parse(await stack.tidemark([...args, '-o', 'json']));
const mayFail = async (...args: string[]) => (await runCli(stack.config, args, { env: stack.env })).stdout;
const queues = async () =>
  (await stack.cloud.sqs.send(new ListQueuesCommand({ QueueNamePrefix: `${STACK}_` }))).QueueUrls ?? [];
const configMap = (name: string, namespace: string, content = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, namespace },
  ...content,
});

/** Runs the printed steps that need neither AWS nor Docker, and returns all that was printed as a command. */
async function follow(...args: string[]): Promise<string[]> {
  const commands: string[] = (await json('cluster', ...args)).steps.flatMap((step) => step.commands);
  const runnable = commands.filter((line) => /^(kubectl|helm|printf) /.test(line));
  await shell(cluster, runnable, { IMAGE: 'registry.example/tidemark:1' });
  return commands;
}

/** The pod has no identity in AWS, and knows no region. */
function runPod(env = {}, apiHost?: string) {
  const none = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined, AWS_REGION: undefined };
  const files = { AWS_CONFIG_FILE: tempFile(''), AWS_SHARED_CREDENTIALS_FILE: tempFile('') };
  const args = ['--heartbeat=1s', '--include=namespaces', '--include=configmaps'];
  return startPod(cluster, { env: { ...none, ...files, ...stack.env, ...env }, args, apiHost });
}

async function expectRepair() {
  await cluster.ok('PATCH', `${CONFIG_MAPS}/app`, { data: { mode: 'drifted' } });
  await eventually(async () => expect((await cluster.ok('GET', `${CONFIG_MAPS}/app`)).data.mode).toBe('wanted'));
}

function expectUnknown(bundle: string, reason: RegExp) {
  return eventually(async () => {
    const status = await mayFail('status', bundle, '-o', 'json');
    expect([JSON.parse(status).clusters[0].state, status]).toEqual(['Unknown', expect.stringMatching(reason)]);
  });
}

/** Has SQS refuse to make a queue, as it does for a minute after a deletion. moto has no such wait. */
function refuseQueues() {
  stack.cloud.refusals.set('AmazonSQS.CreateQueue', { __type: 'com.amazonaws.sqs#QueueDeletedRecently' });
  const allow = () => stack.cloud.refusals.clear();
  onTestFinished(allow);
  return allow;
}

const forwarderCalls = (since = 0) => stack.cloud.calls.slice(since).filter(({ caller }) => caller.startsWith('ASIA'));
const sessions = () =>
  stack.cloud.calls.filter(({ target }) => target === 'sts.AssumeRole').map(({ body }) => JSON.parse(body));

test('cluster add makes the queue, and prints one command, which helm installs', async () => {
  expect(await follow('add', 'edge', '--relay')).toEqual([expect.stringMatching(/^helm /)]);
  const [QueueUrl, ...others] = await queues();
  expect([QueueUrl!.split('/').at(-1), others]).toEqual([QUEUE, []]);
  const { Attributes } = await stack.cloud.sqs.send(
    new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['All'] }),
  );
  expect(Attributes).toMatchObject({ MessageRetentionPeriod: '60', SqsManagedSseEnabled: 'true' });
  expect(await podEnv(cluster)).toEqual({
    TIDEMARK_ENDPOINT: expect.stringContaining(new URL(stack.functionUrl.url).host),
    TIDEMARK_TOKEN: expect.stringMatching(/^tmk_/),
    AWS_EC2_METADATA_DISABLED: 'true',
  });
});

test("the chart's rights suffice to apply, repair, prune and stamp", { timeout: 300_000 }, async () => {
  await (await runPod()).ready();
  const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } };
  const secret = { ...configMap('payments', 'shop'), kind: 'Secret', stringData: { key: 'not-a-real-key' } };
  const app = configMap('app', 'shop', { data: { mode: 'wanted' } });
  const bytes = randomBytes(500_000).toString('base64');
  // The forwarder does not hold this right itself, so granting it takes "escalate".
  const rules = [{ nonResourceURLs: ['/metrics'], verbs: ['get'] }];
  const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'scrape' }, rules };
  const kept = [namespace, secret, app, role];
  const items = [...kept, configMap('big', 'shop', { binaryData: { bytes } })];
  await stack.tidemark(['apply', 'app', '-f', '-', '--wait'], { apiVersion: 'v1', kind: 'List', items });
  expect((await cluster.ok('GET', `${CONFIG_MAPS}/big`)).binaryData).toEqual({ bytes });
  expect((await cluster.ok('GET', '/api/v1/namespaces/shop/secrets/payments')).data.key).toBe(btoa('not-a-real-key'));
  await stack.tidemark(['apply', 'app', '-f', '-', '--wait', '--prune'], {
    apiVersion: 'v1',
    kind: 'List',
    items: kept,
  });
  expect((await cluster.request('GET', `${CONFIG_MAPS}/big`)).status).toBe(404);
  await expectRepair();

  await stack.tidemark(['stamp', 'set', 'wake', '--resource', 'configmaps', '-n', 'shop', '--every', '1h']);
  await stack.onSchedule(async () =>
    expect((await cluster.ok('GET', `${CONFIG_MAPS}/app`)).metadata.annotations).toHaveProperty([
      'tidemark.dev/last-sync',
    ]),
  );
  await stack.tidemark(['doctor']);
  await stack.tidemark(['stamp', 'remove', 'wake']);
});

test('the forwarder renews its credentials, and uses the new ones for both the bus and the queue', async () => {
  const { api } = stack.lambdas;
  const { invoke } = api;
  // The forwarder is told that they last four seconds. The padding keeps the reply's length.
  const shortened = vi.spyOn(api, 'invoke').mockImplementation(async (event) => {
    const reply = await invoke(event);
    if (!event['rawPath'].endsWith('/credentials')) return reply;
    return new Response((await reply.text()).replace('"lifetimeMs":900000', '"lifetimeMs":  4000'));
  });
  onTestFinished(() => shortened.mockRestore());
  const mark = stack.cloud.calls.length;
  const pod = await runPod();
  await pod.ready();
  const keysFor = (call: string) =>
    new Set(forwarderCalls(mark).flatMap(({ target, caller }) => (target.endsWith(call) ? caller : [])));
  await eventually(async () => {
    await expectRepair();
    expect(Math.min(keysFor('.PutEvents').size, keysFor('.ReceiveMessage').size)).toBeGreaterThan(2);
  });
  // On a busy machine a heartbeat of one second can be late, which has nothing to do with credentials.
  const warnings = pod
    .log()
    .filter(({ level, reason }) => level !== 'INFO' && reason !== 'the cluster does not answer');
  expect(warnings).toEqual([]);
});

test('a refusal by AWS makes the cluster Unknown, and status names no ARN', async () => {
  const message = `not authorized on ${arn('sqs', QUEUE)}`;
  stack.cloud.refusals.set('AmazonSQS.SendMessage', { __type: 'AccessDenied', message });
  onTestFinished(() => stack.cloud.refusals.clear());
  await stack.tidemark(['apply', 'denied', '-f', '-'], configMap('denied', 'shop'));
  await expectUnknown('denied', /not authorized on \(an ARN\)/);
  expect(await mayFail('status', 'denied')).not.toContain('arn:aws');
});

test('without its queue the cluster is Unknown, until the forwarder has had it made again', async () => {
  const allow = refuseQueues();
  await stack.cloud.sqs.send(new DeleteQueueCommand({ QueueUrl: (await queues())[0] }));
  const pod = await runPod();
  await eventually(async () => expect(JSON.stringify(pod.log())).toContain('only after 60 seconds'));
  await stack.tidemark(['apply', 'late', '-f', '-'], configMap('late', 'shop'));
  await expectUnknown('late', /its queue is missing.*tidemark cluster add edge --relay/);
  allow();
  await eventually(() => cluster.ok('GET', `${CONFIG_MAPS}/late`));
  expect(await queues()).toHaveLength(1);
});

test('two replicas behind a proxy write in the listed namespaces and in no other', async () => {
  const gatewayPort = Number(new URL(stack.cloud.endpoint).port);
  const aws = createServer({ key, cert }, (socket) => {
    const onward = connect(gatewayPort, '127.0.0.1').on('error', () => socket.destroy());
    socket
      .on('error', () => onward.destroy())
      .pipe(onward)
      .pipe(socket);
  });
  await once(aws.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void aws.close());
  const hosts = [new URL(stack.functionUrl.url).port, (aws.address() as AddressInfo).port].map(
    (port) => `server.test:${port}`,
  );
  const proxy = await startProxy();
  await shell(cluster, [
    `kubectl create secret generic proxy -n tidemark --from-literal=url=http://me:p%40ss@${proxy.host}`,
    `${UPGRADE} --set 'relay.namespaces={shop},replicas=2,networkPolicy.enabled=true,proxy.secretName=proxy,endpoint=https://${hosts[0]}'`,
  ]);
  expect((await cluster.ok('GET', DEPLOYMENT)).spec.replicas).toBe(2);

  // Loopback addresses never go through a proxy, so all three have names. The pod can resolve only the API server's.
  const resolver = `require('node:dns').lookup = (name, { all }, done) => name === 'server.test'
    ? done(new Error('no such host')) : done(null, all ? [{ address: '127.0.0.1', family: 4 }] : '127.0.0.1', 4);`;
  const env = {
    NODE_OPTIONS: `--require ${tempFile(resolver)}`,
    NODE_EXTRA_CA_CERTS: stack.env.TIDEMARK_CA_FILE,
    AWS_ENDPOINT_URL: `https://${hosts[1]}`,
  };
  const pods = await Promise.all([runPod(env, 'cluster.test'), runPod(env, 'cluster.test')]);
  await Promise.all(pods.map((pod) => pod.ready()));

  await stack.tidemark(['apply', 'inside', '-f', '-', '--wait'], configMap('inside', 'shop'));
  await cluster.ok('GET', `${CONFIG_MAPS}/inside`);
  const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'outside' } };
  const items = [configMap('outside', 'default'), namespace];
  await stack.tidemark(['apply', 'outside', '-f', '-'], { apiVersion: 'v1', kind: 'List', items });
  await eventually(async () => expect(await mayFail('status', 'outside')).toMatch(/forbidden[^]*forbidden/));
  for (const path of ['default/configmaps/outside', 'outside']) {
    expect((await cluster.request('GET', `/api/v1/namespaces/${path}`)).status).toBe(404);
  }
  expect(await mayFail('doctor')).toMatch(/may not .*create namespaces[^]*relay values/);

  expect(await pods[0].stop()).toBe(0);
  await expectRepair();
  expect(new Set(proxy.targets)).toEqual(new Set(hosts));
});

test('its NetworkPolicy selects the pod, and admits nothing', async () => {
  const { spec } = await cluster.ok('GET', `/apis/networking.k8s.io/v1/namespaces/tidemark/networkpolicies/${RELEASE}`);
  expect(spec).toEqual({ podSelector: (await cluster.ok('GET', DEPLOYMENT)).spec.selector, policyTypes: ['Ingress'] });
});

test("a session reaches its own cluster's source and queue, and a token that clusters share gets no queue", async () => {
  const { template } = stack.cloud;
  const own = sessions().at(-1);
  expect(own).toMatchObject({ RoleArn: template.values['ForwarderRole.Arn'], DurationSeconds: '900' });
  const permits =
    ({ Policy }) =>
    (access) =>
      allows(template.roleStatements('ForwarderRole'), access) && allows(JSON.parse(Policy).Statement, access);
  const keys = new Set(forwarderCalls().map(({ caller }) => caller));
  const made = (await Promise.all([...keys].map(stack.accessesBy))).flat();
  expect(new Set(made.map(({ action }) => action))).toEqual(
    new Set(['events:PutEvents', 'sqs:ReceiveMessage', 'sqs:DeleteMessage']),
  );
  expect(made.filter((access) => !permits(own)(access))).toEqual([]);

  const put = (name: string) => ({
    action: 'events:PutEvents',
    resource: template.values['Bus.Arn'],
    source: `tidemark.cluster/${name}`,
  });
  const onQueue = (action: string, name: string) => ({ action, resource: arn('sqs', name) });
  const receive = onQueue('sqs:ReceiveMessage', QUEUE);
  const foreign = [
    put('edge2'),
    put('-doctor'),
    onQueue('sqs:ReceiveMessage', relayQueueName(STACK, 'edge2')),
    onQueue('sqs:ReceiveMessage', `${STACK}-ingest`),
    onQueue('sqs:SendMessage', QUEUE),
  ];
  expect(foreign.filter(permits(own))).toEqual([]);

  await stack.tidemark(['cluster', 'add', 'other', '--record-only']);
  const { secret } = await json('token', 'create', 'shared', '--role=forwarder', '--cluster=edge', '--cluster=other');
  const api = new ApiClient({ endpoint: stack.functionUrl.url, token: secret, ca: cert });
  await api.send('POST', '/v1/clusters/edge/credentials', {});
  expect([put('edge'), put('other'), receive].filter(permits(sessions().at(-1)))).toEqual([put('edge')]);
});

test('a change back deletes the queue, and its steps leave a forwarder with a token and no right to write', async () => {
  const { TIDEMARK_TOKEN } = await podEnv(cluster);
  await follow('add', 'edge', '--record-only');
  expect(await queues()).toEqual([]);
  const env = await podEnv(cluster);
  expect(env).toMatchObject({
    TIDEMARK_BUS: stack.cloud.template.values['Bus.Arn'],
    TIDEMARK_TOKEN: expect.any(String),
  });
  expect(env['TIDEMARK_TOKEN']).not.toBe(TIDEMARK_TOKEN);
  const { stdout } = await cluster.kubectl(['get', '-A', '-o', 'name', 'clusterrolebinding,rolebinding']);
  expect(stdout).not.toContain(':relay');
});

test('a changeover within the minute succeeds, and the forwarder no longer needs its identity in AWS', async () => {
  const allow = refuseQueues();
  await follow('add', 'edge', '--relay');
  expect(await queues()).toEqual([]);
  expect(await podEnv(cluster)).not.toHaveProperty('TIDEMARK_BUS');
  expect((await cluster.ok('GET', DEPLOYMENT)).spec.template.spec.containers[0].envFrom).toBeUndefined();
  allow();
  await (await runPod()).ready();
  await expectRepair();
});

test('a forwarder with --bus sends with its own identity, and still relays', async () => {
  const mark = stack.cloud.calls.length;
  const identity = { AWS_ACCESS_KEY_ID: 'own', AWS_SECRET_ACCESS_KEY: 'dummy' };
  await (await runPod({ ...identity, TIDEMARK_BUS: stack.cloud.template.values['Bus.Arn'] })).ready();
  await expectRepair();
  const puts = stack.cloud.calls.slice(mark).filter(({ target }) => target.endsWith('.PutEvents'));
  expect(puts.at(-1)!.caller).toBe('own');
});

test('removal deletes the queue and ends the token, and its step leaves nothing in the cluster', async () => {
  const api = new ApiClient({
    endpoint: stack.functionUrl.url,
    token: (await podEnv(cluster))['TIDEMARK_TOKEN']!,
    ca: cert,
  });
  await follow('remove', 'edge', '--yes');
  expect(await queues()).toEqual([]);
  await expect(api.send('POST', '/v1/clusters/edge/credentials', {})).rejects.toThrow('revoked');
  const { stdout } = await cluster.kubectl(['get', '-A', '-o', 'name', 'deploy,sa,clusterrole,clusterrolebinding']);
  expect(stdout).not.toContain(RELEASE);
});

test.each(FUNCTIONS)('%s made no call that its role denies', async (name) => {
  const statements = stack.cloud.template.statements(name);
  expect((await stack.accessesBy(name)).filter((access) => !allows(statements, access))).toEqual([]);
});

test("no error was logged, and a Secret's value is in no log, queue or item", () => {
  expect(stack.logs().filter(({ level }) => level === 'ERROR')).toEqual([]);
  const everything = JSON.stringify([stack.cloud.calls, stack.logs()]);
  expect(everything).toContain('relay#edge');
  for (const value of ['not-a-real-key', btoa('not-a-real-key')]) expect(everything).not.toContain(value);
});

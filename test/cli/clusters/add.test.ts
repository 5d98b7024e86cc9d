import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { findCluster, putCluster, requireCluster } from '../../../lib/clusters/clusters.ts';
import { connector } from '../../../lib/aws/connect.ts';
import { openEpoch } from '../../../lib/history/model/epochs.ts';
import { sharedCluster, type TestCluster } from '../../support/cluster.ts';
import { startTidemark, type TestTidemark } from '../../support/tidemark.ts';
import { BUS, ROLES, startAws, type TestAws } from './mock-aws.ts';
import { kubeconfigText, serviceAccountToken, shell, tempFile } from './support.ts';

let cluster: TestCluster, tidemark: TestTidemark, aws: TestAws;

beforeAll(async () => {
  [cluster, tidemark, aws] = await Promise.all([sharedCluster(), startTidemark({ clusters: {} }), startAws(() => {})]);
});
afterAll(async () => (aws.stop(), tidemark.stop()));

const run = (...args: string[]) => tidemark.cli(['cluster', ...args], { env: aws.env });
const stored = (name: string) => requireCluster(tidemark.services.table, name);
const connect = async (name: string) => connector(async (id) => aws.secrets.get(id) ?? '')(await stored(name));

async function succeed(...args: string[]) {
  const { code, stdout, stderr } = await run(...args, '-o', 'json');
  expect(code, `${args.join(' ')}: ${stderr}`).toBe(0);
  const reply = JSON.parse(stdout);
  const commands: string[] = reply.steps.flatMap((step: { commands: string[] }) => step.commands);
  return { ...reply, commands, stderr };
}

test('a record-only cluster gets a token and a policy for itself alone, and adding it again updates it', async () => {
  const { token, policy } = await succeed('add', 'edge', '--label', 'env=edge');
  expect(policy.Statement).toEqual([
    {
      Effect: 'Allow',
      Action: 'events:PutEvents',
      Resource: BUS,
      Condition: { StringEquals: { 'events:source': 'tidemark.cluster/edge' } },
    },
    { Effect: 'Allow', Action: 'events:DescribeEventBus', Resource: BUS },
  ]);
  const asForwarder = { authorization: `Bearer ${token.secret}` };
  const statusOf = async (path: string) => (await tidemark.request('GET', path, undefined, asForwarder)).status;
  expect(await statusOf('/v1/clusters/edge/positions')).toBe(200);
  expect(await statusOf('/v1/clusters/other/positions')).toBe(403);
  expect(await statusOf('/v1/clusters')).toBe(403);
  await expect(connect('edge')).rejects.toThrow('only recorded');

  // The command succeeds even if it cannot read the stack.
  const again = await succeed('add', 'edge', '--retention', '2d', '--stack', 'absent');
  expect(again.cluster).toMatchObject({ labels: { env: 'edge' }, retentionMs: 172_800_000, access: 'none' });
  expect(again.token).toBeUndefined();
  expect(again.stderr).toContain('fill in BUS_ARN');
  expect((await succeed('add', 'edge', '--new-token')).commands).toContain(`tidemark token revoke ${token.id}`);
});

test('one context goes to Secrets Manager with its files inlined, and can write after the printed step', async () => {
  const namespace = await cluster.namespace();
  await cluster.ok('POST', `/api/v1/namespaces/${namespace}/serviceaccounts`, { metadata: { name: 'writer' } });
  const token = await serviceAccountToken(cluster, namespace, 'writer');
  const byFile = { 'certificate-authority-data': undefined, 'certificate-authority': tempFile(cluster.ca) };
  const file = tempFile(kubeconfigText(cluster, { token }, byFile));
  const added = await succeed('add', 'lab:1', '--kubeconfig', file);
  const { secretId } = added.cluster;
  expect(secretId).toMatch(/:secret:tidemark-prod\/clusters\/lab-1-\w{10}$/);
  expect(aws.secrets.get(secretId)).not.toContain('token-of-another-context');
  expect(JSON.stringify([added, await stored('lab:1'), tidemark.log.lines])).not.toContain(token);

  const path = `/api/v1/namespaces/${namespace}/configmaps`;
  const write = async () =>
    (await (await connect('lab:1')).send({ method: 'POST', path, body: '{"metadata":{"generateName":"a"}}' })).status;
  expect(await write()).toBe(403);
  await shell(cluster, added.commands.slice(-1));
  await expect.poll(write, { timeout: 30_000 }).toBe(201);

  await succeed('add', 'lab:1', '--kubeconfig', cluster.kubeconfig);
  expect(aws.secrets.get(secretId)).toContain(cluster.token);
  expect((await succeed('add', 'lab:1', '--label', 'a=b')).cluster.access).toBe('secret');

  const { commands } = await succeed('remove', 'lab:1');
  expect(commands).toContain(`tidemark token revoke ${added.token.id}`);
  expect(commands.join('\n')).toContain(`delete-secret --secret-id ${secretId} `);
  await shell(cluster, commands.slice(-1));
});

test('an EKS cluster is described, or given by flags, and the printed RBAC is what each function needs', async () => {
  aws.eks.set('prod-eu', cluster);
  const { commands } = await succeed('add', 'prod', '--eks', 'prod-eu');
  const access = { type: 'eks', eksName: 'prod-eu', region: 'eu-west-1', server: cluster.server, ca: cluster.ca };
  expect((await stored('prod')).access).toEqual(access);
  expect(commands.join('\n')).toContain(`--principal-arn ${ROLES}/sync --kubernetes-groups tidemark:sync`);
  // The TLS handshake succeeds, and then this server rejects the token because it is not EKS.
  expect((await (await connect('prod')).send({ path: '/version' })).status).toBe(401);

  await shell(
    cluster,
    commands.filter((line: string) => line.startsWith('kubectl create clusterrole')),
  );
  const may = async (group: string, verb: string) => {
    const spec = { groups: [group], resourceAttributes: { verb, group: 'apps', resource: 'deployments' } };
    return (await cluster.ok('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec })).status.allowed;
  };
  await expect.poll(() => may('tidemark:sync', 'patch'), { timeout: 30_000 }).toBe(true);
  expect([await may('tidemark:sync', 'delete'), await may('tidemark:reconcile', 'delete')]).toEqual([false, true]);
  await shell(cluster, (await succeed('remove', 'prod')).commands.slice(-1));

  const address = ['--server', cluster.server, '--certificate-authority', tempFile(cluster.ca)];
  const { stdout } = await run('add', 'us', '--eks', 'unlisted', '--region', 'us-east-2', ...address);
  expect((await stored('us')).access).toEqual({ ...access, eksName: 'unlisted', region: 'us-east-2' });
  expect(await shell(cluster, [`sh -n ${tempFile(stdout)}`])).toEqual({ stdout: '', stderr: '' });
});

const withUser = (user: object) => ['--kubeconfig', tempFile(kubeconfigText(cluster, user))];

test.each([
  ['an exec plugin', () => withUser({ exec: { command: 'false' } }), 'from a plugin'],
  ['credentials that the cluster turns down', () => withUser({ token: 'wrong' }), 'does not accept'],
  ['an unknown EKS cluster', () => ['--eks', 'absent'], 'cannot describe the EKS cluster "absent"'],
  ['an unknown stack', () => ['--eks', 'prod-eu', '--stack', 'absent'], 'cannot read the stack'],
  ['a bad label', () => [...withUser({ token: cluster.token }), '--label', 'a b=c'], 'is not a label key'],
])('%s is refused, and nothing is stored', async (_, args, message) => {
  const before = new Map(aws.secrets);
  expect(await run('add', 'bad', ...args())).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  expect(await findCluster(tidemark.services.table, 'bad')).toBeUndefined();
  expect(aws.secrets).toEqual(before);
});

test('credentials for another cluster than the recorded one are refused', async () => {
  await tidemark.request('PUT', '/v1/clusters/recorded', {});
  await openEpoch(tidemark.services.table, undefined, { cluster: 'recorded', uid: 'other', reason: '', startedAt: 1 });
  expect((await run('add', 'recorded', '--kubeconfig', cluster.kubeconfig)).stderr).toContain('for another cluster');
  expect((await stored('recorded')).access).toEqual({ type: 'none' });
});

test("the admin of one cluster cannot point it at another's credentials", async () => {
  const authorization = `Bearer ${await tidemark.newToken({ role: 'admin', clusters: ['mine'] })}`;
  const put = async (body: object) =>
    (await tidemark.request('PUT', '/v1/clusters/mine', body, { authorization })).status;
  await tidemark.request('PUT', '/v1/clusters/mine', {});
  expect(await put({ retentionMs: 1e9 })).toBe(200);
  expect(await put({ access: { type: 'secret', secretId: 'tidemark-prod/clusters/prod' } })).toBe(403);
});

test('local mode adds a name with no AWS, and takes no credentials', async () => {
  const local = await startTidemark({ clusters: {} });
  onTestFinished(() => local.stop());
  await putCluster(local.services, 'kind', { access: { type: 'local', server: cluster.server } });
  expect(await local.cli(['cluster', 'add', 'edge'])).toMatchObject({ code: 0, stderr: '' });
  expect((await local.cli(['cluster', 'add', 'prod', '--eks', 'prod'])).stderr).toContain('local mode');
  expect((await local.cli(['cluster', 'add', 'kind', '--record-only'])).stderr).toContain('a context of "tidemark up"');
});

describe('a function refuses a secret', () => {
  const token = 'canary';
  test.each([
    [{ token, exec: { command: 'false' } }, {}, 'exec: is refused'],
    [{ token, 'auth-provider': { name: 'oidc' } }, {}, 'auth-provider: is refused'],
    [{ 'token-file': 'absent' }, {}, 'token-file: is refused'],
    [{ tokenFile: 'absent' }, {}, 'tokenFile: is refused'],
    [{ token, 'client-key': 'absent' }, {}, 'client-key: is refused'],
    [{ token, 'client-certificate': 'absent' }, {}, 'client-certificate: is refused'],
    [{ token }, { 'certificate-authority': 'absent' }, 'certificate-authority: is refused'],
    [{ token }, { 'insecure-skip-tls-verify': true }, 'insecure-skip-tls-verify: is refused'],
    [{ token }, { server: 'http://127.0.0.1' }, 'must be an https:// URL'],
    [{}, {}, 'needs a token'],
  ])('with the user %j and the cluster %j', async (user, server, message) => {
    const failure = await refusalOf(kubeconfigText(cluster, user, server));
    expect(failure).toContain(message);
    expect(failure).not.toContain(token);
  });

  test('that does not parse, without quoting it', async () => {
    expect(await refusalOf(`token: "${token}`)).toBe(
      'Refusal: the kubeconfig in the secret of "x" is neither YAML nor JSON',
    );
  });

  test('that cannot be read, without naming the account', async () => {
    const one = await putCluster(tidemark.services, 'x', { access: { type: 'secret', secretId: 'x' } });
    const denied = 'User: arn:aws:sts::123456789012:assumed-role/reconcile/f is not authorized';
    expect(await connector(() => Promise.reject(new Error(denied)))(one).catch(String)).toBe(
      'Refusal: cannot read the kubeconfig in the secret of "x": User: (an ARN) is not authorized',
    );
  });

  async function refusalOf(secret: string) {
    const one = await putCluster(tidemark.services, 'x', { access: { type: 'secret', secretId: 'x' } });
    return connector(async () => secret)(one).catch(String);
  }
});

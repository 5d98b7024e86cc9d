// The chart with the relay off. relay.test.ts installs it with the relay on.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { BUS, startAws, type TestAws } from '../cli/clusters/mock-aws.ts';
import { serviceAccountToken, shell, tempFile } from '../cli/clusters/support.ts';
import { startCluster, type PrivateCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { DEPLOYMENT, podEnv, RELEASE as NAME, startPod } from './support/pod.ts';

const REQUIRED = '--set cluster=c,endpoint=https://e,image=i';
let cluster: PrivateCluster, tidemark: TestTidemark, aws: TestAws;

/** Runs the printed steps that need neither AWS nor Docker. */
async function follow(...args: string[]) {
  const { stdout } = await tidemark.cli(['cluster', ...args], { env: aws.env });
  const commands = stdout.split('\n').filter((line) => /^(kubectl|helm|printf) /.test(line));
  await shell(cluster, commands, { IMAGE: 'registry.example/tidemark:1' });
}

beforeAll(async () => {
  [cluster, tidemark] = await Promise.all([startCluster(), startTidemark({ clusters: {} })]);
  aws = await startAws((entry) => tidemark.local.runtime.bus.send(entry));
  await follow('add', 'prod');
});
afterAll(() => (aws.stop(), Promise.all([tidemark.stop(), cluster.stop()])));

const template = async () => (await cluster.ok('GET', DEPLOYMENT)).spec.template;

test('the chart passes lint, takes its options, and names a value that is missing', async () => {
  const options =
    'aws.roleArn=arn:role,podMonitor.enabled=true,include={pods,apps/*},env[0].name=A,podLabels.a=b,window=5s';
  await shell(cluster, [`helm lint --strict infra/chart ${REQUIRED} --set '${options}'`]);
  const { stdout } = await shell(cluster, [`helm template infra/chart ${REQUIRED} --set '${options}'`]);
  for (const part of [
    '"eks.amazonaws.com/role-arn":"arn:role"',
    'kind: PodMonitor',
    '"--include=apps/*"',
    '"--window=5s"',
  ]) {
    expect(stdout).toContain(part);
  }
  await expect(shell(cluster, [`helm template infra/chart ${REQUIRED},endpoint=`])).rejects.toThrow('ApiUrl');
});

test('a new token makes new pods, and the settings of the proxy and of egress are passed on', async () => {
  const options =
    'proxy.url=http://p:3128,proxy.noProxy={a.test},networkPolicy.enabled=true,networkPolicy.egress[0].ports[0].port=443';
  const render = async (token: string) =>
    (await shell(cluster, [`helm template infra/chart ${REQUIRED},token.value=${token} --set '${options}'`])).stdout;
  const [one, two] = await Promise.all([render('one'), render('two')]);
  const annotations = (text: string) => /annotations: .*prometheus.*/.exec(text)![0];
  expect(annotations(one)).not.toBe(annotations(two));
  for (const part of ['"http://p:3128"', '"$(KUBERNETES_SERVICE_HOST),a.test"', 'egress: [{"ports":[{"port":443}]}]']) {
    expect(one).toContain(part);
  }
});

test.each(['relay.namespace={shop}', 'relay.namespaces=shop', 'relay.namespaces={}'])(
  '%s is refused, and does not come to mean the whole cluster',
  async (slip) => {
    const render = shell(cluster, [`helm template infra/chart ${REQUIRED},relay.enabled=true --set '${slip}'`]);
    await expect(render).rejects.toThrow('schema');
  },
);

test('for OpenShift the pod names no user or group, and is still not root', async () => {
  const { stdout } = await shell(cluster, [`helm template infra/chart ${REQUIRED},openShift=true`]);
  expect(stdout).not.toMatch(/runAsUser|runAsGroup|fsGroup/);
  expect(stdout).toContain('runAsNonRoot: true');
  expect((await template()).spec.securityContext).toMatchObject({ runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000 });
});

test('the restricted Pod Security level admits its pod, and not one without its settings', async () => {
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  await cluster.ok('PATCH', '/api/v1/namespaces/tidemark', { metadata: { labels } });
  const { spec } = await template();
  const create = (pod: object) =>
    cluster.request('POST', '/api/v1/namespaces/tidemark/pods?dryRun=All', { metadata: { name: 'p' }, spec: pod });
  await eventually(async () =>
    expect((await create({ ...spec, securityContext: {} })).body.message).toContain('violates PodSecurity'),
  );
  expect((await create(spec)).status).toBe(201);
  expect(spec.containers[0].securityContext.readOnlyRootFilesystem).toBe(true);
});

test(
  "with the pod's arguments, environment and service account it records every resource",
  { timeout: 300_000 },
  async () => {
    const [container] = (await template()).spec.containers;
    expect((await podEnv(cluster))['TIDEMARK_BUS']).toBe(BUS);
    const forwarder = await startPod(cluster, { env: { ...aws.env, TIDEMARK_CA_FILE: tempFile(tidemark.ca) } });
    for (const probe of [container.livenessProbe, container.readinessProbe]) {
      // With the chart's heartbeat of 30 s, a slow machine can need several.
      await eventually(
        async () => expect(await forwarder.get(probe.httpGet.path)).toEqual({ status: 200, text: 'ok\n' }),
        { timeoutMs: 180_000, everyMs: 300 },
      );
    }
    expect(await forwarder.metric('streams_connected')).toBeGreaterThan(40);
    expect(await forwarder.metric('streams_failing')).toBe(0);

    const schema = { openAPIV3Schema: { type: 'object' } };
    await cluster.ok('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
      metadata: { name: 'widgets.example.com' },
      spec: {
        group: 'example.com',
        scope: 'Cluster',
        names: { plural: 'widgets', kind: 'Widget' },
        versions: [{ name: 'v1', served: true, storage: true, schema }],
      },
    });
    const path = '/apis/example.com/v1/widgets';
    await eventually(() =>
      cluster.ok('POST', path, { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'w' } }),
    );
    await eventually(async () => expect((await tidemark.request('GET', `/clusters/prod${path}/w`)).status).toBe(200));
    expect(await forwarder.stop()).toBe(0);
    expect(forwarder.log().filter(({ level }) => level !== 'INFO')).toEqual([]);
  },
);

test('its service account cannot write, nor run a command in a pod or on a node', async () => {
  const as = { authorization: `Bearer ${await serviceAccountToken(cluster, 'tidemark', NAME)}` };
  const secrets = '/api/v1/namespaces/tidemark/secrets';
  expect((await cluster.request('GET', secrets, undefined, as)).status).toBe(200);
  for (const [method, path, body] of [
    ['POST', secrets, { metadata: { name: 'new' } }],
    ['PATCH', `${secrets}/${NAME}`, {}],
    ['PUT', `${secrets}/${NAME}`, { metadata: { name: NAME } }],
    ['DELETE', `${secrets}/${NAME}`],
    ['DELETE', secrets],
    ['GET', '/api/v1/namespaces/tidemark/pods/absent/exec'],
    ['GET', '/api/v1/nodes/absent/proxy'],
  ] as const) {
    expect((await cluster.request(method, path, body, as)).status, `${method} ${path}`).toBe(403);
  }
});

test('the steps that removal prints leave nothing of it in the cluster', async () => {
  const left = async () =>
    (await cluster.kubectl(['get', '-A', '-o', 'name', 'deploy,sa,secret,clusterrole,clusterrolebinding'])).stdout;
  expect(await left()).toContain(NAME);
  await follow('remove', 'prod');
  expect(await left()).not.toContain(NAME);
});

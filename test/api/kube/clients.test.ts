import { CoreV1Api, KubeConfig, makeInformer } from '@kubernetes/client-node';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { sharedCluster, type TestCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';
import { openRig, type Rig } from './rig.ts';
import { containers } from './samples.ts';

let cluster: TestCluster;
let rig: Rig;
let namespace: string;
let pods: string;
let version: string;

beforeAll(async () => {
  cluster = await sharedCluster();
  const workloads = ['pods', 'services', 'replicationcontrollers', 'apps/*', 'batch/*', 'autoscaling/*'];
  rig = await openRig(cluster, [...workloads, 'events', 'configmaps', 'namespaces']);
  namespace = await cluster.namespace();
  const core = `/api/v1/namespaces/${namespace}`;
  pods = `${core}/pods`;
  await cluster.kubectl(['-n', namespace, 'create', 'deployment', 'web', '--image=web']);
  await cluster.ok('POST', `${core}/services`, { metadata: { name: 'web' }, spec: { clusterIP: 'None' } });
  for (const name of ['one', 'two', 'three']) {
    const labels = { owner: namespace, name };
    const { metadata } = await cluster.ok('POST', pods, {
      metadata: { name, labels },
      spec: { containers, nodeName: 'n1' },
    });
    const involvedObject = { apiVersion: 'v1', kind: 'Pod', namespace, name, uid: metadata.uid };
    const event = {
      metadata: { name },
      involvedObject,
      type: 'Normal',
      reason: 'Pulled',
      message: `pulled for ${name}`,
    };
    version = (await cluster.ok('POST', `${core}/events`, event)).metadata.resourceVersion;
  }
  for (const path of [pods, `${core}/events`, `${core}/services`, '/apis/apps/v1/deployments'])
    await rig.reach(path, version);
});

afterAll(() => rig?.stop());

const withoutAges = (text: string) => text.replace(/\b(\d+m)?\d+[ms]\b/g, 'AGE').replace(/ +/g, ' ');

describe('kubectl', () => {
  it.each([
    'get po -o wide --show-labels',
    'get pods -A -l owner=NS,name!=two',
    'get pods --field-selector spec.nodeName=n1 --chunk-size 2',
    'get pods --sort-by .metadata.resourceVersion',
    'get pods -o yaml',
    'get deploy/web svc/web -o yaml',
    'get all',
    'get pod missing',
    'describe pod two',
    'describe deployment web',
    'events',
    'events --for pod/one',
  ])('%s prints what it prints against the server', async (command) => {
    const args = ['-n', namespace, ...command.replace('NS', namespace).split(' ')];
    const [ours, theirs] = await Promise.all([rig.kubectl(args), cluster.kubectl(args)]);
    expect(theirs.stdout + theirs.stderr).not.toBe('');
    expect({ ...ours, stdout: withoutAges(ours.stdout) }).toEqual({ ...theirs, stdout: withoutAges(theirs.stdout) });
  });

  it('lists the recorded resources, with their short names', async () => {
    const { stdout } = await rig.kubectl(['api-resources', '-o', 'wide']);
    expect(withoutAges(stdout)).toContain('deployments deploy apps/v1 true Deployment get,list,watch all');
    expect(stdout).not.toContain('secrets');
  });

  it.each([
    'delete pod one',
    'create configmap new',
    'scale deployment web --replicas 2',
    'logs one',
    'exec one -- true',
    'apply -f -',
  ])('%s gets an error that explains', async (command) => {
    const manifest = JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'new' } });
    const { code, stderr } = await rig.kubectl(['-n', namespace, ...command.split(' ')], undefined, manifest);
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining('read-only history') });
  });

  it.each([
    ['2001-01-01T00:00:00Z', 'does not hold 2001-01-01'],
    ['yesterday', 'RFC 3339'],
  ])('shows why /at/%s is refused', async (when, words) => {
    expect(await rig.kubectl(['get', 'pods'], when)).toMatchObject({ code: 1, stderr: expect.stringContaining(words) });
  });

  it('waits for an idle resource to reach a version that another has just reached', async () => {
    const services = `/api/v1/namespaces/${namespace}/services`;
    const fresh = (await cluster.ok('PATCH', `${services}/web`, { metadata: { labels: { a: 'b' } } })).metadata
      .resourceVersion;
    const { stdout } = await rig.kubectl(['-n', namespace, 'get', 'deployments,events', '-o', 'name'], fresh);
    expect(stdout).toBe('deployment.apps/web\nevent/one\nevent/three\nevent/two\n');
  });

  it('describes the past under /at/, and follows the present with -w', async () => {
    const watching = rig.spawnKubectl([
      '-n',
      namespace,
      'get',
      'pods',
      '-w',
      '-l',
      'name=one',
      '--output-watch-events',
    ]);
    try {
      await eventually(() => expect(watching.output()).toMatch(/ADDED +one /));
      await cluster.ok('PATCH', `${pods}/one`, { metadata: { labels: { name: 'renamed' } } });
      await eventually(() => expect(watching.output()).toMatch(/DELETED +one +0\/2 +Pending/));
    } finally {
      watching.stop();
    }
    const { stdout } = await rig.kubectl(['-n', namespace, 'describe', 'pod', 'one'], version);
    expect(stdout).toContain('name=one');
    expect(stdout).toContain('pulled for one');
  });
});

describe('OpenAPI', () => {
  it('does not let kubectl take a manifest for valid', async () => {
    const manifest = JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'new' }, dta: {} });
    expect(await rig.kubectl(['create', '--dry-run=client', '-f', '-'], undefined, manifest)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('read-only history'),
    });
  });
});

describe('self-reviews', () => {
  const ACCESS = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
  const PROTOBUF = { 'content-type': 'application/vnd.kubernetes.protobuf' };
  let limited: string;
  const asLimited = (command: string, when?: string) =>
    rig.kubectl(['--token', limited, '-n', namespace, ...command.split(' ')], when);
  const post = (path: string, body: unknown, headers?: Record<string, string>) =>
    rig.tidemark.request('POST', rig.prefix + path, body, headers);

  beforeAll(async () => {
    limited = await rig.tidemark.newToken({ name: 'dev', role: 'viewer', namespaces: [namespace] });
  });

  it.each([
    ['list pods', 'yes'],
    ['get /version', 'yes'],
    ['get /metrics', 'no - Tidemark does not serve'],
    ['delete pods', 'no - Tidemark serves a read-only'],
    ['get pods --subresource log', 'no - Tidemark serves a read-only'],
    ['list pods -A', 'no - this token is limited'],
    ['list namespaces', 'no - this token is limited'],
  ])('kubectl auth can-i %s, with a token for one namespace: %s', async (question, answer) => {
    const { code, stdout } = await asLimited(`auth can-i ${question}`);
    expect([code, stdout.slice(0, answer.length)]).toEqual([answer === 'yes' ? 0 : 1, answer]);
  });

  it('allow in JSON just the requests that succeed', async () => {
    const collections = [
      ['pods', namespace, pods],
      ['pods', 'default', '/api/v1/namespaces/default/pods'],
      ['pods', '', '/api/v1/pods'],
      ['namespaces', namespace, '/api/v1/namespaces'],
    ];
    for (const token of [limited, rig.tidemark.token]) {
      const headers = { authorization: `Bearer ${token}` };
      for (const [resource, within, path] of collections) {
        for (const [verb, method] of Object.entries({ list: 'GET', create: 'POST' } as const)) {
          const spec = { resourceAttributes: { verb, resource, namespace: within } };
          const { status } = await rig.tidemark.request(method, rig.prefix + path, undefined, headers);
          expect(await post(ACCESS, { spec }, headers)).toMatchObject({
            status: 201,
            body: { kind: 'SelfSubjectAccessReview', spec, status: { allowed: status === 200 } },
          });
        }
      }
    }
  });

  it('list the rules of a namespace, and say whose the token is, under /at/ too', async () => {
    const [own, other, who] = await Promise.all([
      asLimited('auth can-i --list', version),
      asLimited('auth can-i --list -n default'),
      asLimited('auth whoami', version),
    ]);
    expect(own.stdout).toMatch(/^deployments\.apps .*\[get list watch\]$/m);
    expect(own.stdout).not.toMatch(/^namespaces/m);
    expect(other.stdout).toContain('selfsubjectaccessreviews');
    expect(other.stdout).not.toContain('list');
    expect(who.stdout).toMatch(new RegExp(`Username +dev\n.*tidemark:viewer.*${namespace}`, 's'));
  });

  it('are refused for another user, and for a cluster that the token does not see', async () => {
    expect(await asLimited('auth can-i list pods --as bob')).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('only its own tokens'),
    });
    const elsewhere = await rig.tidemark.newToken({ role: 'admin', clusters: ['other'] });
    expect((await post(ACCESS, {}, { authorization: `Bearer ${elsewhere}` })).status).toBe(403);
    expect((await post(ACCESS.replace('self', ''), {})).status).toBe(405);
  });

  it.each([
    [{ spec: {} }, {}, 422, 'exactly one of'],
    [{ spec: { resourceAttributes: {}, nonResourceAttributes: {} } }, {}, 422, 'exactly one of'],
    [{ spec: { resourceAttributes: { verb: 1 } } }, {}, 400, 'spec: resourceAttributes.verb'],
    [{ kind: 'Pod' }, {}, 400, 'kind'],
    [{}, { accept: PROTOBUF['content-type'] }, 406, 'application/json only'],
    ['{}', PROTOBUF, 400, 'does not start with'],
    ['k8s\0\x12\x7fabc', PROTOBUF, 400, 'cut short'],
    ['k8s\0\x13', PROTOBUF, 400, 'wire type 3'],
  ])('explain what is wrong with %j %j', async (body, headers, code, words) => {
    expect((await post(ACCESS, body, headers)).body).toMatchObject({ code, message: expect.stringContaining(words) });
  });
});

describe('the informer of client-node', () => {
  it('sees objects added, changed and deleted', async () => {
    const config = new KubeConfig();
    config.loadFromFile(rig.kubeconfig());
    const path = `/api/v1/namespaces/${namespace}/configmaps`;
    await rig.reach(path, (await cluster.ok('POST', path, { metadata: { name: 'listed' } })).metadata.resourceVersion);
    const informer = makeInformer(config, path, () =>
      config.makeApiClient(CoreV1Api).listNamespacedConfigMap({ namespace }),
    );
    const seen: string[] = [];
    for (const verb of ['add', 'update', 'delete'] as const)
      informer.on(verb, (object) => seen.push(`${verb} ${object.metadata?.name}`));
    await informer.start();
    try {
      await cluster.ok('POST', path, { metadata: { name: 'watched' } });
      await cluster.ok('PATCH', `${path}/watched`, { data: { a: 'b' } });
      await cluster.ok('DELETE', `${path}/listed`);
      await eventually(() => expect(seen).toEqual(['add listed', 'add watched', 'update watched', 'delete listed']));
    } finally {
      await informer.stop();
    }
  });
});

// The worked incident of docs/investigating.md, through the built command.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { sleep } from '../../lib/common/wait.ts';
import { CATCH_UP } from '../../lib/contract/changes.ts';
import { readJob, readResult, startJob } from '../../lib/work/jobs.ts';
import { runJob } from '../../lib/workers/jobs.ts';
import { installWidgets } from '../api/kube/widgets.ts';
import { startCluster, type PrivateCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startReceiver } from '../support/receiver.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';

const WEB = '/apis/apps/v1/namespaces/shop/deployments/web';
const MAPS = '/api/v1/namespaces/shop/configmaps';
const IMAGE = 'spec.template.spec.containers[name=web].image';

let cluster: PrivateCluster;
let tidemark: TestTidemark;

async function cli(...args: string[]) {
  const result = await tidemark.cli(args);
  expect(result.code, result.stderr).toBe(0);
  return result;
}

const now = () => new Date().toISOString();
const changes = async (since: string, query = '', headers?: Record<string, string>) =>
  (await tidemark.request('GET', `/v1/clusters/c/changes?since=${since}&${query}`, undefined, headers)).body;
const named = (items) => items.map(({ action, kind, name }) => `${action} ${kind}/${name}`);

/** Returns a time, once every resource is recorded beyond it. */
async function recordedTime() {
  const time = now();
  await eventually(async () => {
    const [{ lagMs }] = (await tidemark.request('GET', '/v1/clusters')).body.clusters;
    expect(Date.now() - lagMs).toBeGreaterThan(Date.parse(time) + 200);
  });
  return time;
}

beforeAll(async () => {
  cluster = await startCluster();
  const include = ['ns', 'cm', 'secrets', 'svc', 'deploy', 'rs', 'pods', 'events', 'jobs', 'crd', 'example.com/*'];
  tidemark = await startTidemark({ clusters: { c: cluster }, selection: { include: [...include, 'roles'] } });
  await cli('apply', 'shop', '-f', 'examples/shop.yaml', '--wait');
});
afterAll(async () => {
  await tidemark?.stop();
  await cluster?.stop();
});

describe('changes', () => {
  test('tie a repair to the edit that it undid, and not to what came between', async () => {
    const since = now();
    await cli('pause', 'shop');
    await cluster.kubectl(['set', 'image', 'deploy/web', 'web=nginx:oops', '-n', 'shop']);
    await cluster.ok('PATCH', `${WEB}?fieldManager=labeller`, { metadata: { labels: { team: 'a' } } });
    await cluster.ok('PATCH', `${WEB}/status?fieldManager=controller`, { status: { replicas: 2 } });
    await cli('resume', 'shop');

    const { items } = await eventually(async () => {
      const page = await changes(since, 'namespace=shop');
      expect(page.items.at(-1).write).toBeDefined();
      return page;
    });
    const [edit, label, repair] = items;
    expect(items).toHaveLength(3);
    expect(edit).toMatchObject({
      managers: ['kubectl-set'],
      fields: [{ path: IMAGE, old: 'nginx:1.27', new: 'nginx:oops', manager: 'kubectl-set' }],
      drift: { bundle: 'shop', repairedVersion: repair.version },
    });
    expect([label.managers, label.drift]).toEqual([['labeller'], undefined]);
    expect(repair.write).toEqual({ cause: 'repair', bundle: 'shop', revision: 1, undoes: edit.version });

    const { stdout } = await cli('changes', '--since', since, '-n', 'shop');
    expect(stdout).toContain('(UTC)');
    expect(stdout).toMatch(
      /modified Deployment shop\/web by kubectl-set {2}\[DRIFT .*\n {4}\S+image: nginx:1.27 → nginx:oops/,
    );
    expect(stdout).toContain('not a person');
    const json = async (...flags: string[]) =>
      JSON.parse((await cli('changes', '--since', since, '-o', 'json', ...flags)).stdout).items;
    expect(await json('--manager', 'labeller')).toEqual([label]);
    expect((await json('--net'))[0].fields).toEqual([{ path: 'metadata.labels.team', new: 'a', manager: 'labeller' }]);
    expect((await json('--include', 'status', '--kind', 'deploy', '--name', 'web'))[2].fields).toEqual([
      { path: 'status.replicas', new: 2, manager: 'controller' },
    ]);
  });

  test('hide Events and stamps unless asked', async () => {
    const since = now();
    await cluster.ok('POST', '/api/v1/namespaces/shop/events', {
      metadata: { name: 'e' },
      involvedObject: { namespace: 'shop' },
    });
    await cluster.ok('PATCH', '/api/v1/namespaces/shop/services/web', {
      metadata: { annotations: { 'tidemark.dev/last-sync': since } },
    });
    await eventually(async () =>
      expect(named((await changes(since, 'include=events,stamps')).items).sort()).toEqual([
        'created Event/e',
        'modified Service/web',
      ]),
    );
    expect((await changes(since)).items).toEqual([]);
    expect(named((await changes(since, 'kind=ev')).items)).toEqual(['created Event/e']);
  });

  test("show that a Secret's value changed, and not to what", async () => {
    const since = now();
    await cluster.ok('POST', '/api/v1/namespaces/shop/secrets', {
      metadata: { name: 's' },
      stringData: { key: 'canary-1' },
    });
    await cluster.ok('PATCH', '/api/v1/namespaces/shop/secrets/s', { stringData: { key: 'canary-2' } });
    await eventually(async () => expect((await changes(since)).items).toHaveLength(2));
    const { stdout } = await cli('changes', '--since', since);
    expect(stdout).toMatch(/data\.key: redacted:\w+ → redacted:\w+/);
    expect(stdout).not.toMatch(/canary|Y2FuYXJ5/);
  });

  test('include the first object of a new CRD', async () => {
    const since = now();
    await installWidgets(cluster, 'Widget');
    await cluster.ok('POST', '/apis/example.com/v1/namespaces/shop/widgets', {
      apiVersion: 'example.com/v1',
      kind: 'Widget',
      metadata: { name: 'w' },
    });
    await eventually(async () =>
      expect((await changes(since, 'namespace=shop')).items).toMatchObject([{ kind: 'Widget', name: 'w' }]),
    );
  });

  test("show a namespace's token nothing else", async () => {
    const headers = {
      authorization: `Bearer ${await tidemark.newToken({ role: 'viewer', namespaces: ['shop', 'other'] })}`,
    };
    const since = '2020-01-01T00:00:00Z';
    await cluster.ok('POST', '/api/v1/namespaces/default/configmaps', { metadata: { name: 'hidden' } });
    await cluster.ok('POST', '/api/v1/namespaces/kube-public/configmaps', { metadata: { name: 'hidden' } });
    const hidden = await eventually(
      async () => (await changes(since, 'name=hidden')).items.at(2) ?? Promise.reject(new Error('not yet')),
    );
    const seen = (await changes(since, '', headers)).items.filter(({ type }) => type === 'change');
    expect([...new Set(seen.map(({ namespace }) => namespace))]).toEqual(['shop']);
    const { continue: admins } = await changes(since, 'limit=1');
    // An admin's continue token grants no more access. test/auth/fields.test.ts checks what a token's text reveals.
    const rest = (await changes(since, `continue=${admins}`, headers)).items.filter(({ type }) => type === 'change');
    expect([...new Set(rest.map(({ namespace }) => namespace))]).toEqual(['shop']);
    const { continue: atHidden } = await changes(since, 'name=hidden&limit=2');
    expect(Buffer.from(atHidden.split(':').at(-1), 'base64url').toString()).not.toContain('default/hidden');
    for (const path of [
      `changes?since=${since}&namespace=default`,
      `changes?since=${since}&kind=ns`,
      `changes?since=${since}&kind=ns&namespace=shop`,
      `change?resource=configmaps&namespace=default&name=hidden&epoch=1&version=${hidden.version}`,
      `change?resource=namespaces&name=default&epoch=1&version=${hidden.version}`,
      'history?kind=cm&name=hidden',
      'history?kind=ns&namespace=shop&name=default',
      'export?kind=cm',
      'export?kind=ns&name=default&namespace=shop',
      'export?kind=crd&namespace=shop',
    ]) {
      expect((await tidemark.request('GET', `/v1/clusters/c/${path}`, undefined, headers)).status, path).toBe(403);
    }
    expect(named((await changes(since, 'namespace=shop&name=shop', headers)).items)).not.toContain(
      'created Namespace/shop',
    );
    const exported = await tidemark.request('GET', '/v1/clusters/c/export?kind=ns&name=shop', undefined, headers);
    expect(exported.body.warnings).toContain('the Namespace itself is left out: this token cannot read it');
  });

  test("of a namespace include the Namespace's own, and no other's", async () => {
    const since = now();
    for (const name of ['doomed', 'spared']) await cluster.ok('POST', '/api/v1/namespaces', { metadata: { name } });
    await cluster.ok('DELETE', '/api/v1/namespaces/doomed');
    await eventually(async () =>
      expect(named((await changes(since, 'namespace=doomed')).items)).toEqual([
        'created Namespace/doomed',
        'modified Namespace/doomed',
      ]),
    );
    expect(named((await changes(since, 'namespace=doomed&net=true')).items)).toEqual(['created Namespace/doomed']);
    expect((await cli('changes', '--since', since, '-n', 'doomed')).stdout).toContain('doomed  [deletion requested]');
    expect((await changes(since, 'namespace=doomed&kind=crd')).message).toContain('are in no namespace');
  });

  test('name who replaced an object, and let no text start a line', async () => {
    const path = '/apis/example.com/v1/namespaces/default/widgets';
    const widget = (n) => ({
      apiVersion: 'example.com/v1',
      kind: 'Widget',
      metadata: { name: 'twice' },
      spec: { parts: [{ name: 'a\nforged', n }] },
    });
    await cluster.ok('POST', path, widget(1));
    await cluster.ok('PATCH', `${path}/twice`, widget(2));
    await recordedTime();
    const since = now();
    await cluster.ok('DELETE', `${path}/twice`);
    await cluster.ok('POST', `${path}?fieldManager=restorer`, widget(2));
    await eventually(async () =>
      expect((await changes(since, 'name=twice&net=true')).items).toMatchObject([
        { action: 'replaced', managers: ['restorer'] },
      ]),
    );
    expect((await cli('changes', '--since', '1h', '--name', 'twice')).stdout).toContain('[name=a\\nforged].n: 1 → 2');
  });

  test('claim no time that has not come', async () => {
    expect((await cli('changes', '--since', '1s', '--until', '2999-01-01')).stdout).not.toContain('2999');
  });
});

describe('history', () => {
  test('crosses a deletion and its repair', async () => {
    const [{ metadata }] = (await cluster.ok('GET', MAPS)).items;
    await cluster.ok('DELETE', `${MAPS}/${metadata.name}`);
    const history = async () =>
      JSON.parse((await cli('history', `cm/${metadata.name}`, '-n', 'shop', '-o', 'json')).stdout).items;
    await eventually(async () =>
      expect(await history()).toMatchObject([
        { action: 'created', write: { cause: 'repair', undoes: expect.any(String) } },
        { action: 'deleted', uid: metadata.uid, drift: { bundle: 'shop' } },
        { action: 'created', uid: metadata.uid, write: { cause: 'revision', revision: 1 } },
      ]),
    );
  });

  test('shows a text file as a diff, with nothing in it for a terminal', async () => {
    const lines = Array.from({ length: 40 }, (_, i) => `line ${i}\n`).join('');
    await cluster.ok('POST', MAPS, { metadata: { name: 'file' }, data: { 'app.conf': lines } });
    await cluster.ok('PATCH', `${MAPS}/file`, { data: { 'app.conf': lines.replace('line 20', '\u001b[2Jline') } });
    await eventually(async () =>
      expect((await cli('history', 'cm', 'file', '-n', 'shop')).stdout).toMatch(/ -line 20\n +\+\\u001b\[2Jline\n/),
    );
    expect(await tidemark.cli(['history', 'cm/file'])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('pass -n'),
    });
  });
});

describe('export', () => {
  let before: string;
  let manifests: string;

  test('gives a namespace without Secrets, children or what the server filled in', async () => {
    const { metadata, spec } = await cluster.ok('GET', WEB);
    const ownerReferences = [
      { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web', uid: metadata.uid, controller: true },
    ];
    await cluster.ok('POST', '/apis/apps/v1/namespaces/shop/replicasets', {
      metadata: { name: 'web-1', ownerReferences },
      spec: { selector: spec.selector, template: spec.template },
    });
    const ports = [
      { name: 'given', port: 1 },
      { name: 'chosen', port: 2, nodePort: 30002 },
    ];
    await cluster.ok('POST', '/api/v1/namespaces/shop/services', {
      metadata: { name: 'door' },
      spec: { type: 'NodePort', ports },
    });
    await cluster.kubectl(['create', 'job', 'once', '--image=busybox', '-n', 'shop']);
    await cluster.kubectl(['run', 'debug', '--image=busybox', '-n', 'shop']);
    await eventually(async () =>
      expect((await changes(now().slice(0, 10) + 'T00:00:00Z', 'kind=po&name=debug')).items.at(-1).name).toBe('debug'),
    );
    before = await recordedTime();

    const { stdout, stderr } = await cli('export', 'ns/shop', '--at', before);
    manifests = stdout;
    const objects = parseAllDocuments(stdout).map((document) => document.toJS());
    expect([objects[0].kind, objects.at(-1).kind]).toEqual(['Namespace', 'Pod']);
    expect(new Set(objects.map(({ kind }) => kind))).toEqual(
      new Set(['Namespace', 'ConfigMap', 'Service', 'Deployment', 'Job', 'Widget', 'Pod']),
    );
    expect(stdout).not.toMatch(/uid|resourceVersion|managedFields|^status|clusterIP|last-sync|redacted/m);
    expect(objects.find((one) => one.metadata.name === 'door').spec.ports.map(({ nodePort }) => nodePort)).toEqual([
      undefined,
      30002,
    ]);
    expect(stderr).toMatch(/never recorded: Secret\/payments, Secret\/s\n/);
    expect(stderr).toContain('ReplicaSet/web-1');
    expect(stderr).toContain('(UTC)');
  });

  test('makes a running namespace a bundle, and changes nothing', async () => {
    await cli('delete', 'shop');
    const versions = async () =>
      (
        await cluster.kubectl([
          'get',
          'cm,svc,deploy,job,po,widgets',
          '-n',
          'shop',
          '-o',
          'jsonpath={.items[*].metadata.resourceVersion}',
        ])
      ).stdout;
    const untouched = await versions();
    const applied = await tidemark.cli(['apply', 'adopted', '-f', '-', '--wait'], { input: manifests });
    expect(applied.code, applied.stdout + applied.stderr).toBe(0);
    expect(await versions()).toBe(untouched);
    await cli('delete', 'adopted');
  });

  test('brings a deleted namespace back', async () => {
    await cluster.kubectl(['delete', 'cm,svc,deploy,rs,job,po,widgets', '--all', '-n', 'shop', '--wait=false']);
    await cluster.ok('DELETE', '/api/v1/namespaces/shop');
    const namespace = await cluster.ok('GET', '/api/v1/namespaces/shop');
    await cluster.ok('PUT', '/api/v1/namespaces/shop/finalize', { ...namespace, spec: {} });
    await eventually(async () =>
      expect((await tidemark.cli(['export', 'ns/shop'])).stderr).toContain('does not exist'),
    );

    const { stdout } = await cli('export', 'all', '-n', 'shop', '--at', before, '-o', 'json');
    expect(await cluster.kubectl(['apply', '-f', '-'], { input: stdout })).toMatchObject({ code: 0, stderr: '' });
    await eventually(async () => expect((await tidemark.cli(['export', 'ns/shop'])).stdout).toBe(manifests));
  });

  test('comes in pages when it is large', async () => {
    for (let i = 0; i < 6; i++) {
      await cluster.ok('POST', '/api/v1/namespaces/default/configmaps', {
        metadata: { name: `big-${i}` },
        data: { a: 'x'.repeat(1e6) },
      });
    }
    const names = async () =>
      JSON.parse((await tidemark.cli(['export', 'cm', '-o', 'json'])).stdout).items.map((one) => one.metadata.name);
    await eventually(async () =>
      expect(await names()).toEqual(['big-0', 'big-1', 'big-2', 'big-3', 'big-4', 'big-5', 'hidden']),
    );
    expect((await tidemark.request('GET', '/v1/clusters/c/export?kind=cm')).body.continue).toBeDefined();
  });

  test.each([
    [['export', 'secret/s', '-n', 'shop'], 'never recorded'],
    [['export', 'ns/shop', '--at', '2020-01-01'], 'does not hold'],
    [['export', 'deploy/a/b'], 'is not KIND/NAME'],
    [['changes', '--since', 'teatime'], 'is not a time'],
  ])('%j is refused', async (args, why) => {
    expect(await tidemark.cli(args)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(why) });
  });
});

test('a name of any length, in a managed resource, is recorded and read on every route', async () => {
  const namespace = await cluster.namespace();
  const roles = `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}/roles`;
  const managed = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role', metadata: { name: 'z', namespace } };
  expect((await tidemark.cli(['apply', 'roles', '-f', '-', '--wait'], { input: JSON.stringify(managed) })).code).toBe(
    0,
  );
  const get = async (path: string) => (await tidemark.request('GET', path)).body;
  const since = await recordedTime();
  // With the day, the kind and the namespace before it, the first makes a key of just under DynamoDB's limit.
  const near = 1022 - `2026-01-01#rbac.authorization.k8s.io/Role#${namespace}/#`.length;
  const names = ['a'.repeat(near), 'b'.repeat(1100), 'é'.repeat(10_000)];
  for (const name of names) await cluster.ok('POST', roles, { metadata: { name } });
  await recordedTime();

  const paged = async (path: string, tokenOf: (page) => string | undefined) => {
    const items: Awaited<ReturnType<typeof get>>[] = [];
    for (let token: string | undefined = ''; token !== undefined;) {
      const page = await get(`${path}&limit=1&continue=${token}`);
      items.push(...page.items);
      token = tokenOf(page);
    }
    return items;
  };
  const listed = await paged(`/clusters/c${roles}?`, (page) => page.metadata.continue);
  expect(listed.map(({ metadata }) => metadata.name)).toEqual(names.toSpliced(2, 0, 'z'));
  const changed = await paged(`/v1/clusters/c/changes?since=${since}&kind=roles`, (page) => page.continue);
  expect(changed.map(({ name }) => name)).toEqual(names);
  for (const { name, resource, version } of changed) {
    const query = `namespace=${namespace}&name=${encodeURIComponent(name)}`;
    const replies = [
      (await get(`/clusters/c${roles}/${encodeURIComponent(name)}`)).metadata,
      (await get(`/v1/clusters/c/changes?since=${since}&${query}`)).items?.[0],
      (await get(`/v1/clusters/c/history?kind=roles&${query}`)).items?.[0],
      (await get(`/v1/clusters/c/export?kind=roles&${query}`)).objects?.[0].metadata,
      (await get(`/v1/clusters/c/change?resource=${resource}&epoch=1&version=${version}&${query}`)).after?.metadata,
    ];
    expect(replies.map((reply) => reply?.name === name)).toEqual(Array(5).fill(true));
  }
  expect(tidemark.log.lines.filter(({ message }) => /(attempt|message) failed/.test(message))).toEqual([]);
});

test('verify with no time to spare goes on page by page, and finds what it finds in one run', async () => {
  const path = `/api/v1/namespaces/${await cluster.namespace()}/configmaps`;
  await Promise.all(Array.from({ length: 110 }, (_, n) => cluster.ok('POST', path, { metadata: { name: `m${n}` } })));
  await recordedTime();
  const { table } = tidemark.services;
  async function verify(deadline: number) {
    const causes: string[] = [];
    const send = async (_queue, messages) => void causes.push(messages[0].cause);
    const services = { ...tidemark.services, queues: { send } };
    const { id } = await startJob(services, 'c', { kind: 'verify' }, 'token');
    for (const _ of causes) await runJob(services, 'c', id, deadline);
    const { outcome } = (await readJob(table, 'c', id))!.value;
    const { ok, resources } = JSON.parse((await readResult(table, 'c', outcome!['result'])).toString());
    return { runs: new Set(causes).size, ok, objects: resources.map((one) => [one.resource, one.objects]) };
  }
  const [whole, stepwise] = [await verify(Infinity), await verify(0)];
  expect(whole).toMatchObject({ runs: 1, ok: true });
  expect(stepwise).toEqual({ ...whole, runs: expect.any(Number) });
  expect(stepwise.runs).toBeGreaterThanOrEqual(whole.objects.length + 2);
});

test('a rebuilt cluster is a gap, which history crosses and net refuses', async () => {
  const since = now();
  await cluster.restoreEtcd();
  await cluster.ok('POST', '/api/v1/namespaces/default/configmaps', { metadata: { name: 'hidden' } });
  await eventually(async () => {
    const { items } = (await tidemark.request('GET', '/v1/clusters/c/history?kind=cm&name=hidden')).body;
    expect(items).toMatchObject([{ epoch: 2 }, { type: 'gap', reason: 'new epoch' }, { epoch: 1, action: 'created' }]);
  });
  expect((await cli('changes', '--since', since)).stdout).toMatch(/GAP until .*rebuilt or restored/);
  expect((await changes(since, 'net=true')).code).toBe(409);
});

// This restarts the API server, so it comes last.
test('from the notification, to who did it, to the fix', async () => {
  const [dir, receiver] = [mkdtempSync(join(tmpdir(), 'tidemark-incident-')), await startReceiver()];
  onTestFinished(() => receiver.stop().then(() => rmSync(dir, { recursive: true })));
  const file = (name: string, text: string) => (writeFileSync(join(dir, name), text), join(dir, name));
  const unaudited = await cli('changes', '--since', '1m', '--user', 'ann');
  expect(unaudited.stderr).toContain('no user is known, because no audit event has come');

  const audit = JSON.parse((await cli('cluster', 'audit', 'c', '-o', 'json')).stdout);
  await cluster.restartWith([
    ...audit.flags,
    `--audit-policy-file=${file('policy.yaml', audit.policy)}`,
    `--audit-webhook-config-file=${file('webhook.yaml', audit.kubeconfig)}`,
    `--token-auth-file=${file('tokens.csv', `${cluster.token},admin,1,"system:masters"\nann,ann,2,"system:masters"\n`)}`,
  ]);
  const shop = readFileSync('examples/shop.yaml', 'utf8').replaceAll(/(name|namespace): shop/g, '$1: store');
  await cli('apply', 'store', '-f', file('store.yaml', shop), '--wait');
  await cluster.kubectl(['create', 'cm', 'routes', '-n', 'store', '--from-literal=checkout=payments:8080']);
  await cli('notify', 'set', 'ops', '--url', receiver.url, '--on', 'drift', '--bundle', 'store');
  await eventually(async () => {
    expect((await cli('history', 'cm/routes', '-n', 'store')).stdout).toContain('created by admin with kubectl-create');
  });
  // For this long after the restart a change may be a replayed one, and has no exact time.
  await sleep(CATCH_UP);
  const before = await recordedTime();

  const asAnn = (...args: string[]) => cluster.kubectl([...args, '-n', 'store', '--token=ann']);
  await asAnn('set', 'image', 'deploy/web', 'web=nginx:oops');
  await asAnn('patch', 'cm/routes', '-p', '{"data":{"checkout":"payments:8081"}}');
  await eventually(() => expect(receiver.events()).toHaveLength(1));
  const [{ summary, command }] = receiver.events();
  expect(summary).toBe(
    `store in c: Deployment store/web drifted in ${IMAGE} by ann with kubectl-set, and was repaired`,
  );
  expect(command).toBe('tidemark history deployment/web -n store --cluster c');
  expect((await cli(...command.split(' ').slice(1))).stdout).toContain('modified by ann with kubectl-set');

  await eventually(async () => {
    const { stdout } = await cli('changes', '--since', before, '--user', 'ann', '--all-clusters', '--roots');
    expect(stdout).toContain('  c  modified ConfigMap store/routes by ann with kubectl-patch\n');
    expect(stdout).not.toContain('REPAIR');
  });
  const exported = await cli('export', 'cm/routes', '-n', 'store', '--at', before);
  await cli('apply', 'routes', '-f', file('routes.yaml', exported.stdout), '--wait');
  const { data } = await cluster.ok('GET', '/api/v1/namespaces/store/configmaps/routes');
  expect(data).toEqual({ checkout: 'payments:8080' });
});

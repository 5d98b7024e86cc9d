import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import {
  configMap,
  deployment,
  job,
  namespaceNamed,
  secret,
  widget,
  widgetDefinition,
} from '../../reconcile/samples.ts';
import { sharedCluster, type TestCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';
import { proxyCluster, type ClusterProxy } from '../../support/fault-proxy.ts';
import { startTidemark, type TestTidemark } from '../../support/tidemark.ts';
import { statusOf, withObjects } from './support.ts';

let cluster: TestCluster;
let proxy: ClusterProxy;
let tidemark: TestTidemark;
/** The test's namespace, and the name of its bundle. */
let name: string;

beforeAll(async () => {
  cluster = await sharedCluster();
  proxy = await proxyCluster(cluster);
  const include = ['configmaps', 'secrets', 'namespaces', 'apps/deployments', 'batch/jobs', 'autoscaling/*'];
  tidemark = await startTidemark({ clusters: { one: proxy }, selection: { include } });
});
beforeEach(async () => void (name = await cluster.namespace()));
afterAll(async () => {
  await tidemark?.stop();
  await proxy?.stop();
});

const apply = (objects: object[], ...flags: string[]) =>
  withObjects(tidemark, ['apply', name, '-n', name, '--wait', ...flags], objects);
const diff = (objects: object[], ...flags: string[]) =>
  withObjects(tidemark, ['diff', name, '-n', name, ...flags], objects);
const pathOf = (object: string) => `/api/v1/namespaces/${name}/configmaps/${object}`;
const dataOf = async (object: string) => (await cluster.ok('GET', pathOf(object))).data;
const recorded = (path: string, { metadata }: { metadata: { resourceVersion: string } }) =>
  eventually(async () =>
    expect((await tidemark.request('GET', `/clusters/one${path}`)).body.metadata).toMatchObject(metadata),
  );

describe('apply', () => {
  it('creates objects, repairs an edit with one PATCH and a deletion, and shows both in status', async () => {
    expect(await apply([configMap('a'), configMap('b')])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('2 of 2 objects in sync'),
    });
    await recorded(pathOf('a'), await cluster.ok('GET', pathOf('a')));
    await tidemark.idle();
    const before = proxy.requests.length;
    const edited = await cluster.ok('PATCH', pathOf('a'), { data: { a: 'drift' } });
    await cluster.ok('DELETE', pathOf('b'));
    await eventually(async () => expect([await dataOf('a'), await dataOf('b')]).toEqual([{ a: '1' }, { a: '1' }]));
    await tidemark.idle();
    expect(proxy.requests.slice(before).filter(({ path }) => path.startsWith(pathOf('a')))).toMatchObject([
      { method: 'PATCH' },
    ]);

    const { code, stdout } = await tidemark.cli(['status', name]);
    expect(code).toBe(0);
    expect(stdout).toContain(`data.a (resourceVersion ${edited.metadata.resourceVersion} to `);
    expect(stdout).toContain('{"op":"replace","path":"/data/a","value":"1"}');
    expect(stdout).toContain('created again');
    expect((await apply([configMap('a'), configMap('b')])).stdout).toContain('unchanged, at revision 1');
  });

  it('takes several megabytes in chunks, and uploads only what changed', async () => {
    const big = (object: string) => ({
      ...configMap(object, {}),
      binaryData: { blob: randomBytes(1_000_000).toString('base64') },
    });
    const key = randomBytes(1_000_000).toString('base64');
    const objects = [big('a'), big('b'), big('c'), { ...secret('s', {}), data: { key } }];
    expect(await apply(objects)).toMatchObject({ code: 0 });
    expect((await cluster.ok('GET', `/api/v1/namespaces/${name}/secrets/s`)).data.key === key).toBe(true);
    const storedBytes = async () => {
      let sum = 0;
      for await (const part of tidemark.services.table.query({ pk: `blob#bundle#${name}` }))
        sum += (part['bytes'] as Buffer).length;
      return sum;
    };
    const before = await storedBytes();
    expect(await apply([...objects, configMap('small')])).toMatchObject({ code: 0 });
    expect((await storedBytes()) - before).toBeLessThan(2000);
  });

  it('names each failure, exits 1, and writes the rest', async () => {
    const { code, stdout } = await apply([{ ...configMap('bad'), dta: {} }, configMap('good')]);
    expect(code).toBe(1);
    expect(stdout).toMatch(/ConfigMap \S+\/bad: Failed: .*dta/);
    expect(await dataOf('good')).toEqual({ a: '1' });
    expect(await tidemark.cli(['status'])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/Failed .*ConfigMap \S+\/bad/),
    });
  });

  it.each([
    ['a malformed file', 'kind: [\n', /bad\.yaml:\d/],
    [
      'an unknown kind',
      '# A typo\napiVersion: apps/v1\nkind: Deploymnt\nmetadata: {name: a}\n',
      /bad\.yaml:2: unknown kind Deploymnt/,
    ],
    [
      'a redacted value',
      'apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {a: "redacted:00"}\n',
      /bad\.yaml:1: .*redacted/,
    ],
  ])('refuses %s in one line, and stores nothing', async (_, text, message) => {
    const dir = mkdtempSync(join(tmpdir(), 'tidemark-manifests-'));
    onTestFinished(() => rmSync(dir, { recursive: true }));
    writeFileSync(join(dir, 'a.json'), JSON.stringify(configMap('a')));
    writeFileSync(join(dir, 'bad.yaml'), text);
    const { code, stderr } = await tidemark.cli(['apply', name, '-f', dir]);
    expect({ code, lines: stderr.trimEnd().split('\n') }).toEqual({ code: 2, lines: [expect.stringMatching(message)] });
    expect((await statusOf(tidemark, name)).code).toBe(404);
    expect((await tidemark.services.table.query({ pk: `blob#bundle#${name}` }).next()).done).toBe(true);
  });

  it('refuses an empty folder with --prune, and names what it does prune', async () => {
    await apply([configMap('a'), configMap('b')]);
    const dir = mkdtempSync(join(tmpdir(), 'tidemark-manifests-'));
    onTestFinished(() => rmSync(dir, { recursive: true }));
    expect(await tidemark.cli(['apply', name, '-f', dir, '--prune', '--wait'])).toMatchObject({ code: 2 });
    expect([await dataOf('b'), (await statusOf(tidemark, name)).revision]).toEqual([{ a: '1' }, 1]);
    expect((await apply([configMap('a')], '--prune')).stdout).toContain(`ConfigMap ${name}/b was deleted`);
    expect((await apply([configMap('a')], '--prune')).stdout).not.toContain('was deleted');
  });

  it("fails a change to a Job's image once, and writes the other objects", async () => {
    await apply([job('migrate', 'one'), deployment('web', 'web:1')]);
    expect(await apply([job('migrate', 'two'), deployment('web', 'web:2')])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/1 of 2 objects in sync\n.*migrate: Failed: .*spec\.template/),
    });
    const before = proxy.requests.length;
    await tidemark.sync();
    await tidemark.sync();
    expect(proxy.requests.slice(before).filter(({ path }) => path.includes(`${name}/jobs/`))).toEqual([]);
  });

  it('removes a field that is rolled back before its event arrives', async () => {
    await apply([configMap('a')]);
    await recorded(pathOf('a'), await cluster.ok('GET', pathOf('a')));
    const { table } = tidemark.services;
    const put = table.put.bind(table);
    const { promise: released, resolve: release } = Promise.withResolvers<void>();
    const spy = vi.spyOn(table, 'put').mockImplementation(async (...args) => {
      if (/^log#.*configmaps/.test(args[0].pk)) await released;
      return put(...args);
    });
    onTestFinished(() => (release(), spy.mockRestore()));
    await apply([configMap('a', { a: '1', added: '1' })]);
    expect(await dataOf('a')).toEqual({ a: '1', added: '1' });
    expect((await tidemark.request('GET', `/clusters/one${pathOf('a')}?resourceVersion=0`)).body.data).toEqual({
      a: '1',
    });
    expect(await tidemark.cli(['rollback', name, '--wait'])).toMatchObject({ code: 0 });
    expect(await dataOf('a')).toEqual({ a: '1' });
  });

  it('leaves replicas to an autoscaler that history shows', async () => {
    await apply([deployment('web', 'web:1')]);
    const autoscalers = `/apis/autoscaling/v2/namespaces/${name}/horizontalpodautoscalers`;
    const spec = { maxReplicas: 9, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } };
    await recorded(`${autoscalers}/web`, await cluster.ok('POST', autoscalers, { metadata: { name: 'web' }, spec }));
    await cluster.kubectl(['-n', name, 'scale', 'deployment/web', '--replicas=5']);
    expect(await apply([deployment('web', 'web:2')])).toMatchObject({ code: 0 });
    const live = await cluster.ok('GET', `/apis/apps/v1/namespaces/${name}/deployments/web`);
    expect(live.spec).toMatchObject({ replicas: 5, template: { spec: { containers: [{ image: 'web:2' }] } } });
    expect(proxy.requests.filter(({ path }) => path.startsWith(autoscalers))).toEqual([]);
  });

  it('refuses an object that Helm manages until the user insists', async () => {
    await cluster.ok(
      'POST',
      `/api/v1/namespaces/${name}/configmaps`,
      configMap('a', { a: '0' }, { annotations: { 'meta.helm.sh/release-name': 'x' } }),
    );
    expect(await apply([configMap('a')])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/Helm.*--take-over/),
    });
    expect(await apply([configMap('a')], '--take-over')).toMatchObject({ code: 0 });
    expect(await dataOf('a')).toEqual({ a: '1' });
  });
});

it('checks objects that are in sync with no request to the cluster, and few to the table', async () => {
  const objects = [
    secret('s', { a: '1' }),
    deployment('web', 'web'),
    ...Array.from({ length: 200 }, (_, i) => configMap(`c${i}`)),
  ];
  expect(await apply(objects)).toMatchObject({ code: 0 });
  const { table } = tidemark.services;
  // Until history has caught up with the writes, a check asks the cluster.
  await eventually(async () => {
    const before = proxy.requests.length;
    await tidemark.sync();
    expect(proxy.requests.slice(before).filter(({ path }) => path.includes(name))).toEqual([]);
  });
  const spies = [vi.spyOn(table, 'get'), vi.spyOn(table, 'getMany'), vi.spyOn(table, 'put')];
  await tidemark.sync();
  // A check reads the bundle's item again every 200 ms, so the number of those reads depends only on the machine.
  const calls = spies
    .flatMap(({ mock }) => mock.calls)
    .filter(([keys]) => [keys].flat().some(({ pk }) => pk !== 'bundles'));
  expect(calls.filter((call) => JSON.stringify(call).includes(name)).length).toBeLessThan(objects.length / 10);
  vi.restoreAllMocks();
});

describe('diff', () => {
  it('shows what apply would do, and does none of it', async () => {
    await apply([configMap('a'), configMap('gone'), secret('s', { key: 'first-value' })]);
    expect(await diff([configMap('a'), configMap('gone'), secret('s', { key: 'first-value' })])).toMatchObject({
      code: 0,
    });
    const next = [configMap('a', { a: '2' }), configMap('new'), secret('s', { key: 'second-value' })];
    const { code, stdout } = await diff(next, '--prune');
    expect(code).toBe(1);
    expect(stdout).toContain('-  a: "1"\n+  a: "2"\n');
    expect(stdout).toContain('1 to create, 2 to change, 1 to delete');
    const asJson = (await diff(next, '-o', 'json')).stdout;
    expect(JSON.parse(asJson).clusters[0].differences[0].patch).toContainEqual({
      op: 'replace',
      path: '/data/a',
      value: '2',
    });
    for (const value of ['first-value', 'second-value'])
      expect(stdout + asJson).not.toMatch(new RegExp(`${value}|${btoa(value)}`));
    expect([await dataOf('a'), (await statusOf(tidemark, name)).revision]).toEqual([{ a: '1' }, 1]);
  });

  it('says that a custom resource will be created after its definition and namespace, as apply then does', async () => {
    const [group, fresh] = [`${name}.example.com`, `${name}-new`];
    const objects = [
      { ...widget(group, 'w'), metadata: { name: 'w', namespace: fresh } },
      widgetDefinition(group),
      namespaceNamed(fresh),
    ];
    expect(await diff(objects)).toMatchObject({ code: 1, stdout: expect.stringContaining('3 to create, 0 unchanged') });
    expect(await apply(objects)).toMatchObject({ code: 0 });
    expect((await tidemark.cli(['status', name])).stdout).toContain('its kind is not recorded');
  });
});

it('pauses, shows what resuming undoes, and resumes', async () => {
  await apply([configMap('a')]);
  await tidemark.cli(['pause', name, '--for', '1h', '--reason', 'an incident']);
  await recorded(pathOf('a'), await cluster.ok('PATCH', pathOf('a'), { data: { a: 'by hand' } }));
  await tidemark.sync();
  expect(await dataOf('a')).toEqual({ a: 'by hand' });
  expect(await tidemark.cli(['status', name])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/Paused .*until .*: an incident/),
  });
  expect(await apply([configMap('a')])).toMatchObject({ code: 1 });
  expect(await tidemark.cli(['resume'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(`the bundle ${name} is paused`),
  });
  expect(await tidemark.cli(['resume', name])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('-  a: by hand'),
  });
  await eventually(async () => expect(await dataOf('a')).toEqual({ a: '1' }));
});

it('repairs to a value that was first set by hand during a pause, and then put in the manifest', async () => {
  const setByHand = async (a: string) => recorded(pathOf('a'), await cluster.ok('PATCH', pathOf('a'), { data: { a } }));
  await apply([configMap('a')]);
  await tidemark.cli(['pause', name]);
  await setByHand('2');
  expect(await withObjects(tidemark, ['apply', name, '-n', name], [configMap('a', { a: '2' })])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining(`the bundle ${name} is paused`),
  });
  await tidemark.cli(['resume', name]);
  await tidemark.idle();
  await cluster.ok('PATCH', pathOf('a'), { data: { a: '1' } });
  await eventually(async () => expect(await dataOf('a')).toEqual({ a: '2' }));
});

it('does not report a misspelled cluster as being in sync', async () => {
  expect(await tidemark.cli(['status', '--cluster', 'typo'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('typo'),
  });
});

it('lists revisions, rolls back and deletes', async () => {
  await apply([configMap('a')]);
  await apply([configMap('a', { a: '2' })]);
  expect(await tidemark.cli(['rollback', name, '--wait'])).toMatchObject({ code: 0 });
  expect(await dataOf('a')).toEqual({ a: '1' });
  expect((await tidemark.cli(['revisions', name])).stdout).toMatch(/\n3 .*rollback --to 1 .*\n2 .*\n1 /);
  expect(await tidemark.cli(['delete', name, '--prune'])).toMatchObject({ code: 0 });
  expect((await cluster.request('GET', pathOf('a'))).status).toBe(404);
  expect(await tidemark.cli(['status', name])).toMatchObject({ code: 2 });
});

it('verifies history against the cluster', async () => {
  expect(await tidemark.cli(['verify'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('history equals the cluster'),
  });
});

describe('flags', () => {
  it('take short kind names, and several kinds', async () => {
    const since = new Date().toISOString();
    const flags = ['--ignore', 'deploy:spec.replicas', '--prune', '--allow-delete', 'ns,pvc', '--allow-delete', 'crd'];
    const applied = await apply([configMap('a'), deployment('web', 'a:1'), secret('s', {})], ...flags);
    expect(applied.code, applied.stderr).toBe(0);
    expect(applied.stdout + applied.stderr).not.toContain('matches nothing');
    expect((await tidemark.request('GET', `/v1/bundles/${name}/revisions`)).body.revisions[0].options).toMatchObject({
      ignore: ['Deployment:spec.replicas'],
      allowDelete: ['CustomResourceDefinition', 'Namespace', 'PersistentVolumeClaim'],
    });

    const changes = ['changes', '--since', since, '-n', name, '-o', 'json', '--kind', 'deploy,job', '--kind', 'cm'];
    await eventually(async () => {
      const { items } = JSON.parse((await tidemark.cli(changes)).stdout);
      expect(items.flatMap(({ kind }) => kind ?? []).sort()).toEqual(['ConfigMap', 'Deployment']);
    });

    const path = `/v1/clusters/one/stamps/${name}`;
    const rule = { resource: 'cm', namespace: name, ownerKind: 'deploy', everyMs: 60_000 };
    expect((await tidemark.request('PUT', path, rule)).body.ownerKind).toBe('Deployment');
    await tidemark.request('DELETE', path);
  });

  it('are refused if a repeated one would leave something out, and otherwise warned of', async () => {
    expect(await tidemark.cli(['pause', '--cluster', 'two', '--cluster', 'one'])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('--cluster takes one value'),
    });
    const tokens = ['--token', 'hunter2', '--token', tidemark.token];
    const listed = await tidemark.cli([
      'stamp',
      'list',
      '--cluster=one',
      '--cluster=one',
      '-otext',
      '-ojson',
      ...tokens,
    ]);
    expect(JSON.parse(listed.stdout)).toHaveProperty('rules');
    expect(listed.stderr).toMatch(/^warning: --token was given more.*\nwarning: --output was given more.*\n$/);
    expect(listed.stderr).not.toContain('hunter2');
  });
});

it('status has one line for all the resources that a flag excludes', async () => {
  const { stdout } = await tidemark.cli(['status']);
  expect(stdout.split('\n').filter((line) => line.includes('excluded by a flag'))).toEqual([
    expect.stringMatching(/^one: .* and \d+ more are not recorded: excluded by a flag$/),
  ]);
});

import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { configMap, secret } from '../../reconcile/samples.ts';
import { sharedCluster, type TestCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';
import { proxyCluster, type ClusterProxy } from '../../support/fault-proxy.ts';
import { runCli, startTidemark, type TestTidemark } from '../../support/tidemark.ts';
import { statusOf, withObjects } from './support.ts';
import { onTerminal } from './terminal.ts';

let cluster: TestCluster;
let proxy: ClusterProxy;
let tidemark: TestTidemark;
/** The test's namespace, and the name of its bundle. */
let name: string;

beforeAll(async () => {
  cluster = await sharedCluster();
  proxy = await proxyCluster(cluster);
  tidemark = await startTidemark({ clusters: { one: proxy }, selection: { include: ['configmaps'] } });
});
beforeEach(async () => void (name = await cluster.namespace()));
afterAll(async () => {
  await tidemark?.stop();
  await proxy?.stop();
});

const maps = (names: string) => names.split('').map((one) => configMap(one));
const run = (command: string, objects: object[], ...flags: string[]) =>
  withObjects(tidemark, [command, name, '-n', name, ...flags], objects);
const liveNames = async () =>
  (await cluster.ok('GET', `/api/v1/namespaces/${name}/configmaps`)).items
    .map((item: { metadata: { name: string } }) => item.metadata.name)
    .filter((one: string) => one.length === 1)
    .join('');
const revision = async () => (await statusOf(tidemark, name)).revision;
const refusal = (text: string) => ({ code: 2, stdout: '', stderr: expect.stringContaining(text) });

/** Makes a revision without the cost of starting the command. */
async function seed(objects: object[], options: object = {}) {
  const path = `/v1/bundles/${name}`;
  const manifests = objects.map((object) => ({ object, source: 'test' }));
  const { piece, digests } = (await tidemark.request('POST', `${path}/pieces`, { manifests })).body;
  const listed = digests.map((digest: string) => ({ digest, source: 'test' }));
  const body = { target: { clusters: ['one'] }, namespace: name, options, pieces: [piece], objects: listed };
  expect((await tidemark.request('POST', `${path}/revisions`, body)).status).toBe(200);
}

it('refuses by --max-prune and --if-revision before any upload, and keeps a message on one line', async () => {
  await seed(maps('a'), { prune: true });
  await seed(maps('abc'));
  await tidemark.idle();
  const uploads = () => Array.fromAsync(tidemark.services.table.query({ pk: `blob#bundle#${name}` }));
  const before = await uploads();
  const refused = await Promise.all([
    run('apply', maps('x'), '--prune', '--max-prune', '2'),
    run('diff', maps('x'), '--prune', '--max-prune', '99%'),
    run('apply', maps('x'), '--if-revision', '0'),
    run('apply', maps('x'), '--max-prune', '101%'),
    tidemark.cli(['rollback', name, '--max-prune', '1']),
  ]);
  expect(refused).toMatchObject(['3 of 3', '3 of 3', 'at revision 2', 'takes a number', '2 of 3'].map(refusal));
  expect(await tidemark.cli(['rollback', name, '--dry-run'])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^This revision drops 2 objects.*2 to delete, 1 unchanged\n$/s),
  });
  expect([await uploads(), await revision(), await liveNames()]).toEqual([before, 2, 'abc']);
  await run('apply', maps('a'), '--if-revision', '2', '-m', 'one\ntwo');
  expect((await tidemark.cli(['revisions', name])).stdout).toMatch(/MESSAGE\n3 .* one\\ntwo\n2 /);
});

describe('a large prune on a terminal', () => {
  const fileOf = (objects: object[]) => {
    const file = join(dirname(tidemark.config), `${name}.json`);
    writeFileSync(file, objects.map((object) => JSON.stringify(object)).join('\n'));
    return file;
  };
  const type = (line: string, answer: () => string | Promise<string>) => onTerminal(tidemark.config, line, answer);

  it('asks first, also when the manifests come from a pipe, and deletes no more than was agreed to', async () => {
    await seed(maps('abcdefg'));
    await tidemark.idle();
    const [file, apply] = [fileOf(maps('a')), `tidemark apply ${name} -n ${name} --prune --wait -f`];
    const declined = await Promise.all([
      type(`${apply} ${file}`, () => '\n'),
      type(`${apply} - <${file}`, () => '\x04'),
    ]);
    const asked = { code: 2, screen: expect.stringMatching(/delete 6 of 7 objects in one.*not confirmed/s) };
    expect(declined).toMatchObject([asked, asked]);
    const late = await type(`${apply} ${file}`, () => seed(maps('abcdefgh')).then(() => 'y\n'));
    expect(late).toMatchObject({ code: 2, screen: expect.stringContaining('7 of 8 objects') });
    expect(await revision()).toBe(2);
    expect(await type(`cat ${file} | ${apply} -`, () => 'y\n')).toMatchObject({ code: 0, asked: true });
    expect(await liveNames()).toBe('a');
  });

  it('asks before a rollback, but not of a script, with --max-prune, or for five objects', async () => {
    await seed(maps('a'), { prune: true });
    await seed(maps('abcdefg'));
    expect(await type(`tidemark rollback ${name}`, () => 'no\n')).toMatchObject({ code: 2, asked: true });
    // The pause keeps the objects there for each command in turn.
    await tidemark.idle();
    await tidemark.request('PUT', '/v1/pauses', { bundle: name });
    const rollback = `tidemark rollback ${name} --to 1`;
    const apply = `tidemark apply ${name} -n ${name} --prune -f ${fileOf(maps('ab'))}`;
    const line = `${rollback} </dev/null && ${rollback} --max-prune 6 && ${apply}`;
    expect(await type(line, () => 'no\n')).toMatchObject({ code: 0, asked: false });
    expect(await revision()).toBe(5);
  });
});

it('shows manifests that apply takes back unchanged, but for Secrets, whose values it hides', async () => {
  const hook = configMap('hook', {}, { annotations: { 'helm.sh/hook': 'test' } });
  const big = ['a', 'b', 'c'].map((one) => configMap(one, { text: one.repeat(600_000) }, { namespace: name }));
  const secrets = [
    { ...secret('plain', { key: 'hunter2' }), stringdata: { misspelled: 'hunter2' } },
    { ...secret('encoded', {}), data: { key: btoa('hunter2') } },
    { ...secret('noted', {}), metadata: { name: 'noted', annotations: { copy: 'hunter2' } } },
  ];
  await seed([...secrets, hook]);
  await tidemark.request('PUT', '/v1/pauses', { bundle: name });
  await seed(big);
  const [yaml, json, current] = await Promise.all([
    tidemark.cli(['show', name, '--revision', '1']),
    tidemark.cli(['show', name, '--revision', '1', '--cluster', 'one', '-o', 'json']),
    tidemark.cli(['show', name]),
  ]);
  const list = JSON.parse(json.stdout);
  expect(list).toMatchObject({ kind: 'List', items: { length: 4 }, leftOut: [{ object: { name: 'hook' } }] });
  expect(parseAllDocuments(yaml.stdout).map((one) => one.toJSON())).toEqual(list.items);
  expect(yaml.stdout).toMatch(/---\n# This is left out: .*test\)\n/);
  expect(yaml.stderr).toContain('Warning: the values of Secrets are redacted');
  expect(yaml.stdout).not.toMatch(new RegExp(`hunter2|${btoa('hunter2')}`));
  for (const object of list.items.slice(0, 3)) {
    const reply = await tidemark.request('POST', `/v1/bundles/${name}/pieces`, { manifests: [{ object, source: '' }] });
    expect(reply.body.message).toContain('redacted');
  }
  const again = await tidemark.cli(['apply', name, '-f', '-'], { input: current.stdout });
  expect(again.stdout).toContain('unchanged, at revision 2');
});

it('says first what a revision ends, and names hooks and rules that match nothing, with --wait too', async () => {
  await seed(maps('a'), { ignore: ['ConfigMap:data.a'] });
  await tidemark.idle();
  const objects = [...maps('a'), configMap('hook', {}, { annotations: { 'helm.sh/hook': 'pre-delete' } })];
  const flags = ['--ignore', 'ConfigMp:data.a'];
  const said = {
    code: 0,
    stdout: expect.stringMatching(/^This revision ends --ignore ConfigMap:data.a.*\n.*hook is left out/),
    stderr: expect.stringContaining('Warning: --ignore ConfigMp:data.a matches nothing'),
  };
  const [text, json] = await Promise.all([
    run('diff', objects, ...flags),
    run('diff', objects, ...flags, '-o', 'json'),
  ]);
  expect(text).toMatchObject(said);
  expect(JSON.parse(json.stdout)).toMatchObject({ ends: [{ what: 'ignore' }], warnings: { length: 1 } });
  const applied = await run('apply', objects, ...flags, '--wait');
  expect(applied).toMatchObject(said);
  expect(applied.stdout).toContain('revision 2, with 1 object\n');
});

describe('--wait', () => {
  it('exits 1 when its revision is replaced', async () => {
    const isIt = ({ method, path }: { method: string; path: string }) => method !== 'GET' && path.includes(name);
    proxy.inject(isIt, { before: () => seed([configMap('a', { a: 'newer' })]) }, 1);
    const { code, stdout, stderr } = await run('apply', maps('a'), '--wait');
    expect([code, stderr]).toEqual([1, expect.stringMatching(/Revision 2, .* has replaced it/)]);
    expect(stdout).not.toContain('InSync');
  });

  it('waits for a silent forwarder, and exits 1 at the timeout', async () => {
    const { local, services } = tidemark;
    await seed(maps('a'));
    await local.forwarders.get('one')!.stop();
    // Deleting the forwarder's heartbeats makes it count as silent at once.
    await eventually(async () => {
      expect(local.runtime.queues.ingest.size).toBe(0);
      await services.table.deleteAll({ pk: 'pulses#one' });
      expect((await statusOf(tidemark, name)).state).toBe('Unknown');
    });
    const timedOut = await run('apply', maps('ab'), '--wait', '--timeout', '1s');
    const waiting = tidemark.cli(['rollback', name, '--wait']);
    await eventually(async () => expect(await revision()).toBe(3));
    await tidemark.idle();
    local.forwarders.set('one', local.forward('one', proxy.client));
    expect(timedOut).toMatchObject({ code: 1, stderr: expect.stringContaining('Stopped waiting') });
    expect(await waiting).toMatchObject({ code: 0, stdout: expect.stringContaining('one: InSync') });
  });
});

describe('delete', () => {
  it('prunes through a proxy that drops the body', async () => {
    await seed(maps('a'));
    await tidemark.idle();
    const between = await proxyCluster({ ...tidemark, server: tidemark.endpoint });
    onTestFinished(() => between.stop());
    const dropped = between.inject(({ method }) => method === 'DELETE', { before: (request) => (request.body = '') });
    const config = join(dirname(tidemark.config), 'proxied.json');
    writeFileSync(config, JSON.stringify({ endpoint: between.url, ca: between.ca, token: tidemark.token }));
    expect(await runCli(config, ['delete', name, '--prune'])).toMatchObject({ code: 0 });
    expect([dropped.hits, await liveNames()]).toEqual([1, '']);
  });

  it('refuses a request whose body was lost or disagrees, and says what it made of one that never had any', async () => {
    await seed(maps('a'));
    const path = `/v1/bundles/${name}`;
    const refused = await Promise.all([
      tidemark.request('DELETE', path, ''),
      tidemark.request('DELETE', `${path}?prune=true`, { prune: false }),
      tidemark.request('DELETE', `${path}?prune=yes`),
    ]);
    expect([...refused.map(({ status }) => status), await revision()]).toEqual([400, 400, 400, 1]);
    expect((await tidemark.request('DELETE', path)).body).toMatchObject({
      options: { prune: false },
      warnings: [expect.stringContaining('whether to prune')],
    });
  });
});

import { randomBytes } from 'node:crypto';
import { globSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { loopbackClient } from '../../lib/aws/loopback.ts';
import { attachEvidence, requireBundle, revisionKey } from '../../lib/bundles/bundles.ts';
import { startDatabase, TABLE_NAME } from '../../lib/local/database.ts';
import { toItem } from '../../lib/store/documents.ts';
import { onTerminal } from '../cli/bundles/terminal.ts';
import { sharedCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { placesHolding } from '../support/stored-bytes.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';

const CANARY = 'canary-51c2e8b7';
const NAMESPACE = 'purge';
const MAPS = `/api/v1/namespaces/${NAMESPACE}/configmaps`;
const COPY = 'kubectl.kubernetes.io/last-applied-configuration';

let cluster: Awaited<ReturnType<typeof sharedCluster>>;
let tidemark: TestTidemark;
beforeAll(async () => {
  cluster = await sharedCluster();
  await cluster.ok('POST', '/api/v1/namespaces', { metadata: { name: NAMESPACE } });
  tidemark = await startTidemark({ clusters: { c: cluster }, selection: { include: ['cm'] } });
});
afterAll(() => tidemark.stop());

async function holding(text: string) {
  const { port, accessKeyId, bucketPath } = tidemark.database;
  const client = loopbackClient(port, accessKeyId);
  return placesHolding(text, { client, name: TABLE_NAME, bucketPath }).finally(() => client.destroy());
}

async function edit(name: string, patch: object) {
  const headers = { 'content-type': 'application/merge-patch+json' };
  const reply = await cluster.client.send({
    method: 'PATCH',
    path: `${MAPS}/${name}`,
    body: JSON.stringify(patch),
    headers,
  });
  expect(reply.status).toBe(200);
  return JSON.parse(reply.body.toString()).metadata.resourceVersion as string;
}

const recorded = async (name: string) => (await tidemark.request('GET', `/clusters/c${MAPS}/${name}`)).body;
const purge = (...args: string[]) => tidemark.cli(['purge', '-n', NAMESPACE, ...args]);

test('a pasted password leaves every route at once and then storage, and the object is still repaired', async () => {
  const since = new Date().toISOString();
  const manifest = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'app' },
    data: { password: 'unset', a: 'b' },
  };
  const bundle = (command: string, ...args: string[]) =>
    tidemark.cli([command, 'shop', '-f', '-', '-n', NAMESPACE, ...args], { input: JSON.stringify(manifest) });
  expect((await bundle('apply', '--wait')).code).toBe(0);
  const created = (await eventually(async () => (await recorded('app')).metadata.resourceVersion.trim())) as string;

  await tidemark.request('PUT', '/v1/pauses', { bundle: 'shop' });
  const metadata = {
    labels: { copy: CANARY },
    annotations: { [COPY]: JSON.stringify({ data: { password: CANARY } }) },
  };
  const leaked = await edit('app', { metadata, data: { password: CANARY } });
  expect((await bundle('diff')).stdout).toContain(CANARY);
  await edit('app', { metadata: { labels: null, annotations: null } });
  expect((await tidemark.cli(['resume', 'shop'])).code).toBe(0);
  await eventually(async () => expect((await recorded('app')).data.password).toBe('unset'));
  await tidemark.idle();
  // The evidence of an earlier revision's failure, as a rollout stores it.
  const { table } = tidemark.services;
  const current = await requireBundle(table, 'shop');
  const failure = { cluster: 'c', reason: `app has ${CANARY}`, timedOut: false, holdups: [] };
  const failed = { ...current, number: 0, rollout: { failure, writes: 1 } } as never;
  await table.put(toItem(revisionKey('shop', 0), failed));
  const object = { apiVersion: 'v1', kind: 'ConfigMap', namespace: NAMESPACE, name: 'app' };
  const fields = [{ path: 'data.password', old: `${CANARY.slice(0, -1)}…`, new: 'unset' }];
  await attachEvidence(table, failed, {
    changes: [{ object, action: 'changed', fields, moreFields: 0 }],
    pods: [],
    events: [{ object, type: 'Warning', reason: 'Bad', message: `bad ${CANARY}`, count: 1, time: 0 }],
    notes: [],
  });

  const [job] = (await holding(CANARY)).flatMap((place) => /^blob#jobs#c (\S+)#/.exec(place)?.[1] ?? []);
  const past = `/clusters/c/at/${leaked}${MAPS}`;
  const asked: [path: string, accept?: string][] = [
    [past],
    [`${past}/app`],
    [past, 'application/vnd.kubernetes.protobuf, application/json'],
    [past, 'application/json;as=Table;v=v1;g=meta.k8s.io'],
    [past, 'application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io'],
    [`${past}?labelSelector=copy%3D${CANARY}`],
    [`${past}?fieldSelector=metadata.name%3Dapp`],
    [`${past}?watch=1&resourceVersion=${created}&timeoutSeconds=1`],
    [`/v1/clusters/c/changes?since=${since}&fields=full`],
    [`/v1/clusters/c/change?epoch=1&resource=configmaps&namespace=${NAMESPACE}&name=app&version=${leaked}`],
    [`/v1/clusters/c/history?kind=cm&namespace=${NAMESPACE}&name=app&fields=full`],
    [`/v1/clusters/c/export?kind=cm&namespace=${NAMESPACE}&name=app&at=${leaked}`],
    ['/v1/bundles/shop'],
    [`/v1/clusters/c/jobs/${job}`],
  ];
  const leaking = async () => {
    const replies = await Promise.all(
      asked.map(([path, accept = 'application/json']) => tidemark.client.send({ path, headers: { accept } })),
    );
    return asked.filter((_, i) => replies[i]!.body.includes(CANARY));
  };
  expect(await leaking()).toEqual(asked);

  const plan = await purge('cm/app', '--field', 'data.password');
  expect(plan).toMatchObject({ code: 2, stderr: expect.stringContaining('nothing was changed: pass --yes') });
  expect(plan.stdout).toContain('Would purge data.password of ConfigMap purge/app in c, from 4 recorded versions');
  expect(plan.stdout).toMatch(/the bundle shop has a value there in revisions 0, 1[^]*backups keep it/);
  expect((await holding(CANARY)).map((place) => /^\w+/.exec(place)![0])).toEqual(
    expect.arrayContaining(['log', 'objects', 'revisions']),
  );

  const watch = await tidemark.client.open({ path: `/clusters/c${MAPS}?watch=1&labelSelector=copy` });
  const done = await purge('cm/app', '--field', 'data.password', '--yes', '--wait');
  expect(done).toMatchObject({ code: 0, stdout: expect.stringContaining('erased from storage') });
  expect(await leaking()).toEqual([]);
  expect(await holding(CANARY.slice(0, -1))).toEqual([]);
  expect((await watch.body.toArray()).join('')).toMatch(/"ERROR".*a value was purged.*410/);
  expect((await tidemark.request('GET', `${past}/app`)).body.data).toEqual({ password: 'redacted:hidden', a: 'b' });
  const history = await tidemark.cli(['history', 'cm/app', '-n', NAMESPACE]);
  expect(history.stderr).toMatch(/warning: local .*purged data.password of ConfigMap purge\/app at 2/);
  expect((await tidemark.cli(['purges'])).stdout).toMatch(/local.* Erased +data.password of ConfigMap purge\/app/);

  expect(await tidemark.cli(['verify'])).toMatchObject({ code: 0 });
  await tidemark.sync();
  expect(await tidemark.cli(['status', 'shop'])).toMatchObject({ code: 0 });
  const drifted = await edit('app', { data: { password: 'a new value' } });
  await eventually(async () => expect((await cluster.ok('GET', `${MAPS}/app`)).data.password).toBe('unset'));
  const later = await tidemark.request('GET', `/clusters/c/at/${drifted}${MAPS}/app`);
  expect(later.body.data.password).toBe('a new value');

  // A value that is purged while the live object has it does not come back in the patch that repairs it.
  await tidemark.request('PUT', '/v1/pauses', { bundle: 'shop' });
  await edit('app', { data: { password: CANARY } });
  const request = { kind: 'cm', namespace: NAMESPACE, name: 'app', field: 'data.password' };
  const drift = `/v1/bundles/shop/drift?cluster=c&apiVersion=v1&kind=ConfigMap&namespace=${NAMESPACE}&name=app`;
  await eventually(async () => expect((await tidemark.request('GET', drift)).body.fields[0].old).toBe(CANARY));
  expect((await tidemark.request('POST', '/v1/clusters/c/purges', request)).body.unreached.live).toBe(true);
  expect((await tidemark.request('GET', drift)).body).toEqual({ fields: [] });
  expect((await tidemark.request('DELETE', '/v1/pauses?bundle=shop')).status).toBe(200);
  await eventually(async () => expect((await recorded('app')).data.password).toBe('unset'));
  await tidemark.idle();
  expect(await holding(CANARY)).toEqual([]);
});

test('without --field every value goes, from a version written a moment before and from the deletion', async () => {
  const secret = 'whole-0d94f3aa';
  await cluster.ok('POST', MAPS, {
    metadata: { name: 'whole', labels: { a: secret } },
    immutable: true,
    data: { b: `x ${secret}` },
  });
  const reply = await tidemark.request('POST', '/v1/clusters/c/purges', {
    kind: 'cm',
    namespace: NAMESPACE,
    name: 'whole',
  });
  expect(reply.body).toMatchObject({ versions: 1, unreached: { live: true } });
  expect(await recorded('whole')).toMatchObject({ metadata: { name: 'whole' }, data: { b: 'redacted:hidden' } });
  expect(await tidemark.cli(['verify'])).toMatchObject({ code: 0 });
  await cluster.ok('DELETE', `${MAPS}/whole`);
  await eventually(async () => expect((await recorded('whole')).code).toBe(404));
  await eventually(async () => expect(await holding(secret)).toEqual([]));
});

test('who drifted outlasts a new rule and a purge, and a mistyped path gets a hint', async () => {
  const data = { 'db.pass': 'right-3f1a', mode: 'a' };
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'who' }, data });
  expect((await tidemark.cli(['apply', 'who', '-f', '-', '-n', NAMESPACE, '--wait'], { input })).code).toBe(0);
  const drift = async (manager: string, wrong: object) => {
    const version = await edit(`who?fieldManager=${manager}`, { data: wrong });
    await eventually(async () => expect((await changes())[0].write?.undoes).toBe(version));
    await tidemark.idle();
  };
  const changes = async () =>
    (await tidemark.request('GET', `/v1/clusters/c/history?kind=cm&namespace=${NAMESPACE}&name=who`)).body.items;
  const story = async () =>
    (await changes()).flatMap(({ managers, drift: mark, write }) =>
      managers ? `${managers} ${mark ? 'drift' : write?.cause}` : [],
    );
  const redact = async (path: string) =>
    (await tidemark.cli(['cluster', 'set', 'c', '--redact', `cm/who:${path}`])).stderr;
  await drift('first', { 'db.pass': 'wrong-1111' });

  const hint = 'Did you mean data["db.pass"]?';
  expect((await purge('cm/who', '--field', 'data.db.pass')).stderr).toContain(hint);
  expect(await redact('data.db.pass')).toContain(hint);
  expect(await redact('data["db.pass"]')).not.toContain('warning');
  await drift('second', { 'db.pass': 'wrong-2222' });
  const told = ['tidemark repair', 'second drift', 'tidemark repair', 'first drift', 'tidemark revision'];
  expect(await story()).toEqual(told);

  const { stdout } = await purge('cm/who', '--field', 'data["db.pass"]', '--yes');
  expect(stdout).toMatch(/A redaction rule keeps it out[^]*is Unknown[^]*A rule hides it in "show"/);
  expect(stdout).not.toMatch(/recorded whole|--redact/);
  expect(await story()).toEqual(told);
  expect((await purge('cm/who', '--yes')).code).toBe(0);
  expect(await story()).toEqual(told);
  expect((await changes())[3]).toMatchObject({ purged: true, fields: [] });
  await drift('third', { mode: 'b' });
  expect(await story()).toEqual(['tidemark repair', 'third drift', ...told]);
  expect((await changes())[1].fields).toMatchObject([{ path: 'data.mode', new: 'b' }]);
});

test('on a terminal it shows its plan, and purges only after a yes', async () => {
  const annotations = { [COPY]: '{"data":{"a":"asked-77c1"}}' };
  await cluster.ok('POST', MAPS, { metadata: { name: 'asked', annotations }, data: { a: 'asked-77c1' } });
  await eventually(async () => expect((await recorded('asked')).data.a).toBe('asked-77c1'));
  expect((await purge('cm/asked', '--field', 'data.a')).stdout).toContain(
    `must then be repeated. Remove the copy from the cluster: kubectl annotate configmaps/asked -n ${NAMESPACE} ${COPY}-`,
  );
  const answer = (text: string) =>
    onTerminal(tidemark.config, `tidemark purge cm/asked -n ${NAMESPACE} --field data.a`, () => text);
  expect(await answer('\n')).toMatchObject({ code: 2, screen: expect.stringMatching(/Would purge[^]*undone/) });
  expect((await recorded('asked')).data.a).toBe('asked-77c1');
  expect(await answer('y\n')).toMatchObject({ code: 0, asked: true });
  expect((await recorded('asked')).data.a).toBe('redacted:hidden');
});

test("a scoped admin cannot test a guess at a value in another scope's revision", async () => {
  const manifest = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'same' }, data: { theirs: 'x' } };
  await cluster.ok('POST', '/api/v1/namespaces', { metadata: { name: 'purge-mine' } });
  await cluster.ok('POST', '/api/v1/namespaces/purge-mine/configmaps', {
    metadata: { name: 'same' },
    data: { theirs: 'mine', wrong: 'mine' },
  });
  const items = [
    { ...manifest, metadata: { name: 'same', namespace: 'purge-mine' } },
    { ...manifest, metadata: { name: 'other', namespace: NAMESPACE } },
  ];
  await tidemark.request('PUT', '/v1/pauses', { cluster: 'c' });
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
  await tidemark.cli(['apply', 'wide', '-f', '-'], { input });
  const secret = await tidemark.newToken({ role: 'admin', namespaces: ['purge-mine'] });
  const ask = async (field: string, token?: string) => {
    const request = { kind: 'cm', namespace: 'purge-mine', name: 'same', field, dryRun: true };
    const headers = token === undefined ? undefined : { authorization: `Bearer ${token}` };
    return (await tidemark.request('POST', '/v1/clusters/c/purges', request, headers)).body.unreached;
  };
  await eventually(async () => expect((await ask('data.theirs')).revisions).toMatchObject([{ bundle: 'wide' }]));
  const about = async (field: string) => (await ask(field, secret)).notes.filter((one: string) => /revision/.test(one));
  const fixed = ["revisions outside this token's scope were not searched"];
  expect([await about('data.theirs'), await about('data.wrong')]).toEqual([fixed, fixed]);
});

test("an overwritten or deleted value leaves LevelDB's files", async () => {
  const folder = mkdtempSync(join(tmpdir(), 'tidemark-purge-'));
  const { table, stop } = await startDatabase(folder);
  // Random text stays whole when LevelDB compresses a block.
  const values = [0, 1, 2].map(() => randomBytes(24).toString('base64url'));
  const found = () => {
    const files = globSync('*.{log,ldb}', { cwd: folder }).map((file) => readFileSync(join(folder, file)));
    return values.filter((value) => files.some((bytes) => bytes.includes(value.slice(4, -4))));
  };
  try {
    for (const [n, value] of values.entries()) await table.put({ pk: 'log#x', sk: `${n}`, value });
    await table.put({ pk: 'log#x', sk: '0', value: 'erased' });
    await table.delete({ pk: 'log#x', sk: '1' });
    expect(found()).toEqual(values);
    await table.dropOldBytes!();
    expect(found()).toEqual(values.slice(2));
  } finally {
    await stop();
    rmSync(folder, { recursive: true });
  }
});

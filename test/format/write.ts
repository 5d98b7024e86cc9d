// Runs this release against a real API server and exports its table and bucket: node test/format/write.ts NAME
// Run it when the stored format changes or gains a kind of item, with a new name. An export that is committed is never written again.
import assert from 'node:assert/strict';
import { existsSync, globSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { paginateScan } from '@aws-sdk/client-dynamodb';
import { DynamoTable } from '../../lib/aws/dynamodb.ts';
import { loopbackClient } from '../../lib/aws/loopback.ts';
import { DAY } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';
import { compactStream } from '../../lib/history/maintain/compact.ts';
import { readHead } from '../../lib/history/model/head.ts';
import { TABLE_NAME } from '../../lib/local/database.ts';
import { FolderBucket } from '../../lib/local/folder-bucket.ts';
import { findBinaries } from '../../lib/local/sandbox/binaries.ts';
import { configMap, secret, widget, widgetDefinition } from '../reconcile/samples.ts';
import { startCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { seeded } from '../support/random.ts';
import { startReceiver } from '../support/receiver.ts';
import { startTidemark } from '../support/tidemark.ts';
import { ask, FIXTURES, printItem, type About } from './export.ts';

const folder = join(FIXTURES, process.argv[2] ?? '');
assert(process.argv[2] && !existsSync(folder), 'give the name of an export that does not exist yet');

const [MAPS, SECRETS] = ['configmaps', 'secrets'].map((resource) => `/api/v1/namespaces/format/${resource}`);
const WIDGETS = '/apis/example.com/v1/namespaces/format/widgets';
const cluster = await startCluster({
  binaries: await findBinaries(['kube-apiserver', 'etcd', 'kubectl'], console.error),
});
await cluster.ok('POST', '/api/v1/namespaces', { metadata: { name: 'format' } });
await cluster.ok('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', widgetDefinition('example.com'));
await eventually(() => cluster.ok('POST', WIDGETS, widget('example.com', 'gadget')));
const tidemark = await startTidemark({
  clusters: { c: cluster },
  selection: { include: ['configmaps', 'secrets', 'widgets'] },
  // A low threshold keeps the export small.
  table: ({ send, bucketPath }) => new DynamoTable(send, TABLE_NAME, new FolderBucket(bucketPath, 1024)),
});
const { local, services } = tidemark;
const since = new Date().toISOString();

/** What to ask of the export. A list comes with the API server's own answer. */
const questions: { path: string; as?: string; truth?: unknown; status?: number }[] = [];
const exactly = (path: string, version: string) => `${path}?resourceVersionMatch=Exact&resourceVersion=${version}`;
const write = async (...call: Parameters<typeof cluster.ok>): Promise<string> =>
  (await cluster.ok(...call)).metadata.resourceVersion;
const edit = (a: string) => write('PATCH', `${MAPS}/notes`, { data: { a } });
const stopForwarder = () => local.forwarders.get('c')!.stop();

async function call(method: 'GET' | 'PUT' | 'POST' | 'DELETE', path: string, body?: object) {
  const reply = await tidemark.request(method, path, body);
  assert(reply.status < 300, `${path}: ${reply.body.message}`);
  return reply.body;
}

async function recorded(version: string) {
  await eventually(() => call('GET', `/clusters/c${exactly(MAPS, version)}`));
  return version;
}

async function askAt(version: string, path = MAPS) {
  const narrowed = `${exactly(path, version)}&fieldSelector=metadata.name!=wide`;
  questions.push({ path: `/clusters/c${narrowed}`, truth: (await cluster.ok('GET', narrowed)).items });
}

async function askNow(status = 200) {
  await sleep(5);
  questions.push({ path: `/clusters/c/at/${new Date().toISOString()}${MAPS}`, status });
  await sleep(1500);
}

async function propose(bundle: string, objects: object[], to = 'revisions') {
  const manifests = objects.map((object) => ({ object, source: 'app.yaml:1' }));
  const { piece, digests } = await call('POST', `/v1/bundles/${bundle}/pieces`, { manifests });
  const listed = digests.map((digest) => ({ digest, source: 'app.yaml:1' }));
  const settings = { target: { clusters: ['c'] }, namespace: 'format', options: { prune: true } };
  const reply = await call('POST', `/v1/bundles/${bundle}/${to}`, { ...settings, pieces: [piece], objects: listed });
  await tidemark.idle();
  return reply;
}

// Two epochs.
await recorded(await write('POST', MAPS, configMap('notes')));
await askNow();
await call('POST', '/v1/clusters/c/reset', {});
await eventually(async () =>
  assert.partialDeepStrictEqual((await call('GET', '/v1/clusters')).clusters, [{ epoch: 2, resources: 3 }]),
);

// A batch in the bucket.
const NOISY = '/api/v1/namespaces/kube-public/configmaps';
await askAt(
  await recorded(await write('POST', NOISY, configMap('noisy', { a: seeded(2).bytes(1100).toString('base64') }))),
  NOISY,
);

// Batches in the table, and a snapshot after a deletion, which leaves an item of the key index. Its pages are a pack.
await askAt(await recorded(await write('POST', MAPS, configMap('brief'))));
await cluster.ok('DELETE', `${MAPS}/brief`);
await askAt(await recorded(await edit('before the snapshot')));
const head = await readHead(services.table, { cluster: 'c', epoch: 2, resource: 'configmaps' });
await compactStream(services.table, head!, { force: true, hasTime: () => true });
await askAt(await recorded(await edit('after the snapshot')), NOISY);

// A time away, and then a gap.
for (const isLost of [false, true]) {
  await stopForwarder();
  const version = await edit(isLost ? 'lost' : 'meanwhile');
  await askNow(isLost ? 410 : 200);
  if (isLost) {
    await cluster.compactEtcd();
    await cluster.restartApiServer();
    questions.push({ path: `/clusters/c${exactly(MAPS, version)}`, status: 410 });
  }
  local.forwarders.set('c', local.forward('c', cluster.client));
  await local.ready();
  await askAt(await recorded(await edit(`after ${version}`)));
}

// Revisions, a sealed Secret, a record whose memory is a blob, a repair, and a bundle that was deleted.
const secretData = { password: 'made up for this export' };
const wide = configMap(
  'wide',
  Object.fromEntries(Array.from({ length: 120 }, (_, n) => [`${'key-'.repeat(55)}${n}`, ''])),
);
const shop = (color: string) => [
  configMap('settings', { color, [color]: 'dropped by the next revision' }),
  secret('login', secretData),
  wide,
];
for (const color of ['red', 'green']) await propose('shop', shop(color));
await call('POST', '/v1/bundles/shop/rollback', {});
await propose('held', [configMap('held')]);
await propose('gone', [configMap('gone')]);
await call('DELETE', '/v1/bundles/gone', {});
const hook = await startReceiver();
await call('PUT', '/v1/receivers/ops', { url: hook.url, on: ['drift', 'rollout'] });
await write('PATCH', `${MAPS}/settings?fieldManager=kubectl-edit`, { data: { color: 'drifted' } });
await eventually(async () => assert.equal((await cluster.ok('GET', `${MAPS}/settings`)).data.color, 'red'));
await eventually(async () => assert((await call('GET', '/v1/receivers')).receivers[0].lastDelivery?.ok));
await hook.stop();
const { jobs } = await propose('shop', shop('blue'), 'diffs');

await call('PUT', '/v1/clusters/c', { labels: { env: 'test' }, retentionMs: 7 * DAY });
await call('PUT', '/v1/clusters/c/stamps/hourly', { resource: 'widgets', everyMs: DAY / 24 });
await call('PUT', '/v1/pauses', { bundle: 'held', reason: 'for the export' });
await call('PUT', '/v1/trust/ci', {
  issuer: 'https://127.0.0.1:9',
  audience: 'tidemark',
  claims: { repository: 'a/b' },
  role: 'viewer',
});
const viewer = await call('POST', '/v1/tokens', {
  name: 'reader',
  role: 'viewer',
  namespaces: ['format'],
  expiresInMs: DAY,
});
const audit = await call('POST', '/v1/tokens', { name: 'audit', role: 'audit', clusters: ['c'] });
const requestReceivedTimestamp = new Date().toISOString();
const responseObject = await cluster.ok('POST', MAPS, configMap('audited'));
const auditEvent = {
  level: 'RequestResponse',
  stage: 'ResponseComplete',
  verb: 'create',
  requestURI: MAPS,
  user: { username: 'admin' },
  objectRef: { resource: 'configmaps', namespace: 'format', name: 'audited' },
  responseStatus: { code: 201 },
  responseObject,
  requestReceivedTimestamp,
  stageTimestamp: new Date().toISOString(),
};
const auditBatch = { apiVersion: 'audit.k8s.io/v1', kind: 'EventList', items: [auditEvent] };
const asWebhook = { authorization: `Bearer ${audit.secret}` };
assert.equal((await tidemark.request('POST', '/v1/clusters/c/audit', auditBatch, asWebhook)).body.writes, 1);
await tidemark.sync();
const last = await recorded(await edit('last'));
await eventually(() => call('GET', `/clusters/c${exactly(WIDGETS, last)}`));
for (const path of [MAPS, WIDGETS]) await askAt(last, path);

// A redaction rule, and a version that was captured under it.
await call('PUT', '/v1/clusters/c', { redact: { add: ['ConfigMap/ruled:data.password'] } });
const ruled = await recorded(await write('POST', NOISY, configMap('ruled', secretData)));
questions.push({ path: `/clusters/c${exactly(NOISY, ruled)}&fieldSelector=metadata.name=ruled`, status: 200 });

// A purge, and the replacement of a batch in the bucket.
const pasted = await write('POST', NOISY, configMap('pasted', { a: seeded(3).bytes(1100).toString('base64') }));
await call('POST', '/v1/clusters/c/purges', { kind: 'cm', namespace: 'kube-public', name: 'pasted' });
await tidemark.idle();
questions.push({ path: `/clusters/c${exactly(NOISY, pasted)}`, status: 200 });

// A batch in two parts, of which the large first one never arrives.
const deliver = local.runtime.bus.send.bind(local.runtime.bus);
let isPending = false;
local.runtime.bus.send = async (entry) => {
  if (entry.Detail.length < 200_000) await deliver(entry);
  isPending ||= entry.DetailType === 'batch';
};
await write('POST', MAPS, configMap('in-parts', { a: seeded(1).bytes(190_000).toString('base64') }));
await eventually(() => assert(isPending));
await stopForwarder();
await eventually(() => assert.equal(local.runtime.queues.ingest.size, 0));
await tidemark.idle();

const bundles = ['shop', 'held', 'gone'].map((bundle) => `/v1/bundles/${bundle}/revisions`);
const histories = ['notes', 'brief', 'settings'].map((name) => `history?kind=configmaps&namespace=format&name=${name}`);
const ofCluster = [...histories, `changes?since=${since}&fields=false`, `jobs/${jobs[0].id}`];
const paths = [
  '/v1/clusters',
  '/v1/tokens',
  '/v1/trust',
  '/v1/receivers',
  '/v1/stamps',
  '/v1/bundles',
  '/v1/bundles/shop',
  ...bundles,
];
questions.push(
  ...[...paths, ...ofCluster.map((path) => `/v1/clusters/c/${path}`)].map((path) => ({ path })),
  { path: '/clusters/c/apis/example.com/v1' },
  { path: `/clusters/c${SECRETS}`, as: 'viewer' },
  { path: '/clusters/c/api/v1/namespaces/default/secrets', as: 'viewer', status: 403 },
  { path: '/v1/clusters/c/positions?redacts=true', as: 'forwarder' },
);

const { keys, forwarderToken } = JSON.parse(readFileSync(join(dirname(tidemark.config), 'identity.json'), 'utf8'));
const tokens = { admin: tidemark.token, viewer: viewer.secret, forwarder: forwarderToken };
const about: About = { now: Date.now(), keys, tokens, secretData };
/** Prices, wording, and a long list of what the selection leaves out. */
const NOT_KEPT = ['estimatedDollarsPerMonth', 'warnings', 'unrecorded'];
const answers: string[] = [];
for (const { path, as = 'admin', truth, status = 200 } of questions) {
  const answer = await ask({ ...services, now: () => about.now }, about, as, path);
  assert.equal(answer.status, status, path);
  if (truth !== undefined) assert.deepEqual((answer.body as { items: unknown }).items, truth);
  answers.push(JSON.stringify(answer, (key, value) => (NOT_KEPT.includes(key) ? undefined : value)));
}

const client = loopbackClient(tidemark.database.port, tidemark.database.accessKeyId);
const items: string[] = [];
for await (const { Items = [] } of paginateScan({ client }, { TableName: TABLE_NAME }))
  items.push(...Items.map(printItem));
const { bucketPath } = tidemark.database;
const objects = globSync('*/*/*', { cwd: bucketPath })
  .sort()
  .map((key) => JSON.stringify({ key, B: readFileSync(join(bucketPath, key), 'base64') }));
mkdirSync(folder, { recursive: true });
writeFileSync(join(folder, 'about.json'), `${JSON.stringify(about, undefined, 2)}\n`);
writeFileSync(join(folder, 'table.jsonl'), `${items.join('\n')}\n`);
writeFileSync(join(folder, 'bucket.jsonl'), `${objects.join('\n')}\n`);
writeFileSync(join(folder, 'answers.jsonl'), `${answers.join('\n')}\n`);
client.destroy();
await tidemark.stop();
await cluster.stop();

import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { DynamoTable } from '../../lib/aws/dynamodb.ts';
import { loopbackClient } from '../../lib/aws/loopback.ts';
import { putCluster } from '../../lib/clusters/clusters.ts';
import { TABLE_NAME } from '../../lib/local/database.ts';
import { FolderBucket } from '../../lib/local/folder-bucket.ts';
import { startForward, tempFile } from '../cli/clusters/support.ts';
import { sharedCluster, startCluster, type TestCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { proxyCluster, startFaultProxy, type ClusterProxy, type FaultProxy } from '../support/fault-proxy.ts';
import { runCli, startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { decoded } from '../support/unpacked.ts';
import { startUp } from '../support/up.ts';

// The tests run in order. A CANARY is written by hand and may be nowhere. A WANTED value is also in a revision.
// The whole shared cluster is recorded, so no other file may use these values.
const [CANARY, WANTED, CONTROL] = ['canary-of-redaction', 'wanted-value', 'control-value'];
const DIGEST = /^redacted:[0-9a-f]{24}$/;
const ENV_RULE = 'Deployment/ruled:spec.template.spec.containers[name=web].env[name=PW].value';

let cluster: TestCluster;
let tidemark: TestTidemark;
let toTable: FaultProxy;
let toCluster: ClusterProxy;
let ns: string;
let maps: string;
let deployment: string;
const replies: string[] = [];

beforeAll(async () => {
  cluster = await sharedCluster();
  ns = await cluster.namespace();
  maps = `/api/v1/namespaces/${ns}/configmaps`;
  deployment = `/apis/apps/v1/namespaces/${ns}/deployments/ruled`;
  toCluster = await proxyCluster(cluster);
  tidemark = await startTidemark({
    clusters: { c: toCluster },
    selection: { include: ['cm', 'deploy'] },
    async table({ port, accessKeyId, bucketPath }) {
      toTable = await startFaultProxy({ server: `http://127.0.0.1:${port}` });
      const client = loopbackClient(Number(new URL(toTable.url).port), accessKeyId);
      // Nothing is large enough for the bucket, so the proxy sees all that is stored.
      return new DynamoTable(client, TABLE_NAME, new FolderBucket(bucketPath, Infinity));
    },
  });
});
afterAll(async () => {
  await tidemark.stop();
  await Promise.all([toTable.stop(), toCluster.stop()]);
});

async function run(line: string, ...objects: object[]) {
  const result = await tidemark.cli(line.split(' '), { input: objects.map((one) => JSON.stringify(one)).join('\n') });
  replies.push(result.stdout, result.stderr);
  return { code: result.code, text: result.stdout + result.stderr, json: () => JSON.parse(result.stdout) };
}
const setRules = (redact: object, name = 'c') => tidemark.request('PUT', `/v1/clusters/${name}`, { redact });
const verify = async () => expect(await run('verify --cluster c')).toMatchObject({ code: 0 });
const stored = () => toTable.requests.map(({ body }) => decoded(Buffer.from(body))).join();

/** History's copy, once it is of the live version. */
const recorded = (path: string, name = 'c') =>
  eventually(async () => {
    const [ours, live] = [await tidemark.request('GET', `/clusters/${name}${path}`), await cluster.ok('GET', path)];
    expect(ours.body.metadata?.resourceVersion).toBe(live.metadata.resourceVersion);
    return ours;
  });

const configMap = (name: string, password: string) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, namespace: ns },
  data: { password, url: `postgres://app:${password}@db`, mode: CONTROL },
});
const workload = (value: unknown, replicas = 2) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'ruled', namespace: ns },
  spec: {
    replicas,
    selector: { matchLabels: { app: 'web' } },
    template: {
      metadata: { labels: { app: 'web' } },
      spec: { containers: [{ name: 'web', image: 'web:1', env: [{ name: 'PW', value }] }] },
    },
  },
});

test('a value that is written as soon as the rule is set reaches neither the bus nor the table', async () => {
  await cluster.ok('POST', maps, configMap('pasted', 'from-before'));
  await recorded(`${maps}/pasted`);
  const sent = vi.spyOn(tidemark.local.runtime.bus, 'send');
  const set = await run(
    `cluster set c --redact cm/pasted:data.password --redact cm/ruled:data.password --redact ${ENV_RULE}`,
  );
  expect(set).toMatchObject({ code: 0, text: expect.stringContaining('redacts ConfigMap/pasted:data.password') });
  expect(set.text).not.toContain('warning');
  await cluster.ok('PUT', `${maps}/pasted`, configMap('pasted', CANARY));
  await cluster.kubectl(['apply', '-f', '-'], { input: JSON.stringify(configMap('pasted', `${CANARY}-2`)) });
  await cluster.ok('PATCH', `${maps}/pasted`, { data: { password: null, url: null } });
  await cluster.ok('PATCH', `${maps}/pasted`, { metadata: { labels: { a: CANARY } }, data: { password: CANARY } });

  const { body, headers } = await recorded(`${maps}/pasted`);
  expect(body.data).toEqual({ password: expect.stringMatching(DIGEST), mode: CONTROL });
  expect(headers.warning).toContain('are redacted');
  expect((await tidemark.request('GET', `/clusters/c${maps}`)).headers.warning).toContain('are redacted');
  const onBus = sent.mock.calls.map(([{ Detail }]) => decoded(Buffer.from(Detail))).join();
  for (const text of [onBus, stored()]) expect([text.includes(CONTROL), text.includes(CANARY)]).toEqual([true, false]);
  expect((await run('cluster list')).text).toContain(`redacts ${ENV_RULE}`);
  expect((await run(`export cm/pasted -n ${ns}`)).text).toMatch(/values are redacted: ConfigMap\/pasted/);
  const applied = await run('apply copy -f -', body);
  expect(applied).toMatchObject({ code: 2, text: expect.stringContaining('is a redacted value') });
  await verify();
});

test.each([
  ['ConfgMap:data.password', 'no kind that is recorded'],
  ['ConfigMap:metadata.name', 'which history needs'],
  ['ConfigMap:data.other-', 'there is no redaction rule'],
])('the rule %s is refused', async (rule, why) => {
  expect(await run(`cluster set c --redact ${rule}`)).toMatchObject({ code: 2, text: expect.stringContaining(why) });
});

test('the number of rules is bounded', async () => {
  const reply = await setRules({ add: Array.from({ length: 50 }, (_, n) => `ConfigMap:data.k${n}`) });
  expect([reply.status, reply.body.message]).toEqual([400, expect.stringContaining('may have 50')]);
});

test('drift in a redacted field is repaired, and no value is in what Tidemark says of it', async () => {
  expect(await run('apply app -f - --wait', configMap('ruled', WANTED), workload(WANTED))).toMatchObject({ code: 0 });
  await cluster.ok('PUT', `${maps}/ruled`, configMap('ruled', CANARY));
  const edit = [{ op: 'replace', path: '/spec/template/spec/containers/0/env/0/value', value: CANARY }];
  await cluster.ok('PATCH', deployment, edit);
  await eventually(async () => {
    expect((await cluster.ok('GET', `${maps}/ruled`)).data).toEqual(configMap('ruled', WANTED).data);
    expect((await cluster.ok('GET', deployment)).spec.template.spec.containers[0].env[0].value).toBe(WANTED);
  });
  await Promise.all([recorded(`${maps}/ruled`), recorded(deployment)]);
  await tidemark.sync();
  const since = toCluster.requests.length;
  await tidemark.sync();
  expect(toCluster.requests.slice(since).filter(({ path }) => path.includes('/ruled'))).toEqual([]);

  expect((await run('status app -o json')).text).toMatch(/\\"value\\":\\"redacted:/);
  const diff = (await run('diff app -f - -o json', configMap('ruled', `${WANTED}-2`), workload(`${WANTED}-2`))).text;
  expect(diff).toContain('data.password');
  expect((await run('show app')).text).toMatch(/password: "?redacted:hidden/);
  expect((await run(`changes --since 10m -n ${ns} -o json`)).text).toContain('redacted:');
  // The server's words for this quote the whole object.
  const refused = await run('apply app -f - --wait', { ...configMap('ruled', `${WANTED}-3`), misspelled: 1 });
  expect([refused.code, refused.text]).toEqual([1, expect.stringContaining('unknown field "misspelled"')]);
  const said = [...replies, JSON.stringify(tidemark.log.lines)].join();
  expect([said.includes(WANTED), said.includes(CANARY), stored().includes(CANARY)]).toEqual([false, false, false]);
  expect(toCluster.requests.filter(({ body }) => String(body).includes('redacted:'))).toEqual([]);
});

test('the wanted and live values of a drift leave out a redacted field and its copies', async () => {
  expect(await run('apply app -f - --wait', configMap('ruled', WANTED), workload(WANTED))).toMatchObject({ code: 0 });
  await tidemark.request('PUT', '/v1/pauses', { bundle: 'app' });
  const { data } = configMap('ruled', CANARY);
  await cluster.ok('PATCH', `${maps}/ruled`, { data: { ...data, mode: 'by hand' } });
  const drift = `/v1/bundles/app/drift?cluster=c&apiVersion=v1&kind=ConfigMap&namespace=${ns}&name=ruled`;
  await eventually(async () => {
    const { fields } = (await tidemark.request('GET', drift)).body;
    expect(fields).toMatchObject([{ path: 'data.mode', old: 'by hand', new: CONTROL }]);
  });
  expect((await run('status app')).text).toContain('data.password');
  await tidemark.request('DELETE', '/v1/pauses?bundle=app');
  await tidemark.idle();
});

test('a redacted number can be described, is still repaired, and leaves health unknown', async () => {
  await run('apply app -f - --wait', workload(WANTED));
  await setRules({ add: ['deploy/ruled:spec.replicas'] });
  await cluster.ok('PATCH', `${deployment}?fieldManager=kubectl-edit`, { spec: { replicas: 7 } });
  await eventually(async () => expect((await cluster.ok('GET', deployment)).spec.replicas).toBe(2));
  const { generation } = (await cluster.ok('GET', deployment)).metadata;
  const counts = { replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
  await cluster.ok('PATCH', `${deployment}/status`, { status: { observedGeneration: generation, ...counts } });
  expect((await recorded(deployment)).body.spec.replicas).toBe(-1);
  expect((await run('status app -o json')).text).toContain('its health depends on spec.replicas, which is redacted');
  expect((await run(`kubectl -- describe deploy/ruled -n ${ns} --show-events=false`)).text).toMatch(/PW: +redacted:/);
  await verify();
});

test("a failed rollout's evidence hides the value from before the rule too", async () => {
  expect(await run('apply judged -f - --wait', configMap('judged', 'hush-before'))).toMatchObject({ code: 0 });
  await recorded(`${maps}/judged`);
  await setRules({ add: ['cm/judged:data.password'] });
  const bad = configMap('judged', 'hush-after');
  bad.data.mode = 'bad';
  const line = 'apply judged -f - --wait-healthy --rollback-on-failure --degraded-when ConfigMap:data.mode=="bad"';
  const { code, text } = await run(line, bad);
  expect([code, text]).toEqual([1, expect.stringMatching(/data.password: redacted:\w+ → redacted:/)]);
  const { evidence } = (await tidemark.request('GET', '/v1/bundles/judged')).body.rolledBack.failure;
  expect(text + JSON.stringify(evidence)).not.toContain('hush');
});

test('with no rule, an object whose live version is purged gets no write, and is repaired to the real value', async () => {
  const path = `${maps}/purged`;
  const purge = async () =>
    expect(await run(`purge cm/purged -n ${ns} --field data.password --yes`)).toMatchObject({ code: 0 });
  expect(await run('apply purged -f - --wait', configMap('purged', 'real-value'))).toMatchObject({ code: 0 });
  const since = toCluster.requests.length;
  const writes = () => toCluster.requests.slice(since).filter((one) => one.method !== 'GET' && one.path.includes(path));
  await purge();
  expect((await recorded(path)).body.data.password).toBe('redacted:hidden');
  await tidemark.sync();
  expect([writes(), (await run('status purged')).code]).toEqual([[], 0]);
  await verify();

  await cluster.ok('PATCH', path, { data: { password: 'drifted' } });
  await eventually(async () => expect((await cluster.ok('GET', path)).data).toEqual(configMap('', 'real-value').data));
  await recorded(path);
  await tidemark.sync();
  expect(writes().map(({ body }) => String(body).includes('redacted:'))).toEqual([false]);
  await verify();
});

test('verify stays clean when a rule is removed, and the next version has the value', async () => {
  expect(await run('cluster set c --redact configmaps/pasted:data["password"]-')).toMatchObject({ code: 0 });
  await verify();
  await cluster.ok('PUT', `${maps}/pasted`, configMap('pasted', 'public'));
  const { body, headers } = await recorded(`${maps}/pasted`);
  expect([body.data.password, headers.warning]).toEqual(['public', undefined]);
});

test('what a forwarder sends before it has heard of a rule is dropped, and captured again', async () => {
  vi.restoreAllMocks();
  const { bus } = tidemark.local.runtime;
  const send = bus.send.bind(bus);
  // The rule comes while the batch is on its way.
  vi.spyOn(bus, 'send').mockImplementation(async (entry) => {
    const isLate = decoded(Buffer.from(entry.Detail)).includes(CANARY);
    if (isLate) await putCluster(tidemark.services, 'c', { redact: ['ConfigMap/pasted:data.password'] });
    return send(entry);
  });
  await cluster.ok('PUT', `${maps}/pasted`, configMap('pasted', CANARY));
  expect((await recorded(`${maps}/pasted`)).body.data.password).toMatch(DIGEST);
  vi.restoreAllMocks();
  expect(JSON.stringify(tidemark.log.lines)).toContain('predates the redaction rules');
  expect(stored().includes(CANARY)).toBe(false);
  expect((await run('cluster list -o json')).json().clusters[0].gapCount).toBe(0);
});

test('a separate forwarder follows a rule from its first list, and takes up another as it runs', async () => {
  expect((await run('cluster add edge --relay --redact cm:data.password')).text).toContain('write the kind');
  const { token } = (await run('cluster add edge --relay --redact ConfigMap/pasted:data.password -o json')).json();
  const args = `forward --cluster edge --include cm --kubeconfig ${cluster.kubeconfig} --endpoint ${tidemark.endpoint}`;
  const forwarder = await startForward(args.split(' '), {
    TIDEMARK_TOKEN: token.secret,
    TIDEMARK_CA_FILE: tempFile(tidemark.ca),
  });
  await forwarder.ready();
  expect((await recorded(`${maps}/pasted`, 'edge')).body.data.password).toMatch(DIGEST);
  expect((await setRules({ add: ['cm/pasted:data.mode'] }, 'edge')).body.warnings).toEqual([]);
  await cluster.ok('PATCH', `${maps}/pasted`, { data: { mode: 'changed' } });
  expect((await recorded(`${maps}/pasted`, 'edge')).body.data.mode).toMatch(DIGEST);
  expect(stored().includes(CANARY)).toBe(false);
});

test('up checks a rule against the cluster, and follows it from the first list', async () => {
  const [config, data] = ['config.json', 'data'].map((name) => join(tempFile(''), '..', name));
  const args = ['--kubeconfig', cluster.kubeconfig, '--data-dir', data, '--port', '0', '--include', 'cm', '--redact'];
  await expect(startUp(config, [...args, 'ConfgMap:data.password'])).rejects.toThrow('no kind that is recorded');
  const up = await startUp(config, [...args, 'cm/pasted:data.password']);
  onTestFinished(async () => {
    await up.end('SIGTERM');
  });
  const { stdout } = await runCli(config, ['kubectl', '--', 'get', 'cm/pasted', '-n', ns, '-o', 'json']);
  expect(JSON.parse(stdout).data.password).toMatch(DIGEST);
});

test('an object that is too deep to search stops neither recording nor verify, and is not exported', async () => {
  // Other files read every namespace of the shared cluster.
  const own = await startCluster();
  onTestFinished(() => own.stop());
  const recorder = await startTidemark({ clusters: { c: own }, selection: { include: ['cm'] } });
  onTestFinished(() => recorder.stop());
  await recorder.request('PUT', '/v1/clusters/c', { redact: { add: ['cm:data.password'] } });
  const path = '/api/v1/namespaces/default/configmaps';
  const fieldsV1 = Array.from({ length: 250 }).reduce((inner) => ({ 'f:a': inner }), {});
  const managedFields = [{ manager: 'deep', operation: 'Update', apiVersion: 'v1', fieldsType: 'FieldsV1', fieldsV1 }];
  await own.ok('POST', path, { metadata: { name: 'deep' }, data: { password: 'unset' } });
  const deep = JSON.stringify({ metadata: { name: 'deep', managedFields }, data: { password: CANARY } });
  expect((await own.client.send({ method: 'PUT', path: `${path}/deep`, body: deep })).status).toBe(200);
  await own.ok('POST', path, { metadata: { name: 'later' } });
  await eventually(async () => expect((await recorder.request('GET', `/clusters/c${path}/later`)).status).toBe(200));
  const { body } = await recorder.request('GET', `/clusters/c${path}/deep`);
  expect([body.data, body.metadata.annotations]).toEqual([
    undefined,
    { 'tidemark.dev/too-deep': expect.stringMatching(DIGEST) },
  ]);
  expect(await recorder.cli(['verify'])).toMatchObject({ code: 0 });
  const { stdout, stderr } = await recorder.cli(['export', 'cm/deep', '-n', 'default']);
  expect([stdout, stderr]).toEqual(['', expect.stringContaining('values are redacted')]);
});

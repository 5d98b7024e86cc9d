// A real API server, started with what `cluster audit` prints, and then with EKS's policy.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { expiredAudit } from '../../lib/audit/store.ts';
import { UserFinder } from '../../lib/audit/users.ts';
import { chunked, collect } from '../../lib/common/streams.ts';
import { rfc3339 } from '../../lib/common/time.ts';
import { readStream } from '../../lib/history/model/streams.ts';
import { queryDocs } from '../../lib/store/documents.ts';
import { startCluster, type PrivateCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { seeded } from '../support/random.ts';
import { startReceiver } from '../support/receiver.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { deliver, envelopeOf } from './envelope.ts';
import { CANARY, KINDS, runWorkload, score, USERS, WIDGETS, type Workload } from './workload.ts';

// The name of a context that `aws eks update-kubeconfig` writes. Its slash must survive in the webhook's URL.
const NAME = 'arn:aws:eks:us-east-1:111122223333:cluster/prod';
const API = `/v1/clusters/${encodeURIComponent(NAME)}`;
const PACED = { objects: 50, writesEach: 10, apartMs: 1000 };
const HURRIED = { objects: 10, writesEach: 25, apartMs: 0 };

const dir = mkdtempSync(join(tmpdir(), 'tidemark-audit-'));
const LOG = join(dir, 'audit.log');
let cluster: PrivateCluster;
let tidemark: TestTidemark;

function file(name: string, text: string) {
  writeFileSync(join(dir, name), text);
  return join(dir, name);
}

async function restartWith(flags: string[]) {
  const users = USERS.map((user) => `token-${user},${user},${user},"system:masters"\n`).join('');
  const tokens = file('tokens.csv', `${cluster.token},admin,1,"system:masters"\n${users}`);
  await cluster.restartWith([`--token-auth-file=${tokens}`, `--audit-log-path=${LOG}`, ...flags]);
  await caughtUp(await runWorkload(cluster, { objects: 5, writesEach: 1, apartMs: 0 }));
}

beforeAll(async () => {
  cluster = await startCluster();
  await cluster.ok('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', WIDGETS);
  await eventually(() => cluster.ok('GET', '/apis/audit.test/v1/widgets'));
  const include = ['cm', 'secrets', 'deploy', 'pods', 'widgets', 'ns'];
  tidemark = await startTidemark({ clusters: { [NAME]: cluster }, selection: { include } });
});
afterAll(async () => {
  await tidemark?.stop();
  await cluster?.stop();
  rmSync(dir, { recursive: true, force: true });
});

async function changesIn({ namespace, since }: Pick<Workload, 'namespace' | 'since'>, query = '', headers = {}) {
  const range = `since=${rfc3339(since)}&namespace=${namespace}&include=status&limit=5000`;
  const { status, body } = await tidemark.request('GET', `${API}/changes?${range}${query}`, undefined, headers);
  expect([status, body.continue]).toEqual([200, undefined]);
  return body.items.filter(({ type, kind }) => type === 'change' && kind !== 'Namespace');
}

const caughtUp = (work: Workload) =>
  eventually(async () => expect(await changesIn(work, '&name=last')).toHaveLength(KINDS.length));

const linesOf = ({ namespace }: Workload) =>
  readFileSync(LOG, 'utf8')
    .split('\n')
    .filter((line) => line.includes(namespace));

/** Replaces all that is stored of the audit log. */
async function redeliver(lines: string[]) {
  await tidemark.services.table.deleteAll(expiredAudit(NAME));
  for (const some of chunked(lines, 100)) await deliver(tidemark.services, envelopeOf('prod', some));
}

/** Fails on a wrong name, and gives the share of changes that have one. */
async function namedShare(title: string, work: Workload) {
  const changes = await changesIn(work);
  const { wrong, ...figures } = score(work, changes);
  console.log(title, JSON.stringify({ ...figures, wrong: wrong.length }));
  expect(wrong).toEqual([]);
  return figures.named;
}

async function checkWithLosses(title: string, work: Workload) {
  const random = seeded(1);
  await redeliver(linesOf(work).filter(() => random.chance(0.5)));
  expect(await namedShare(title, work)).toBeGreaterThanOrEqual(0.25);
}

async function storedText() {
  return JSON.stringify(await collect(queryDocs(tidemark.services.table, expiredAudit(NAME))));
}

describe('from the webhook', () => {
  const as = (user: string, more = {}) => ({ authorization: `Bearer token-${user}`, ...more });

  beforeAll(async () => {
    const { policy, kubeconfig, flags } = JSON.parse(
      (await tidemark.cli(['cluster', 'audit', NAME, '-o', 'json'])).stdout,
    );
    await restartWith([
      ...flags,
      `--audit-policy-file=${file('policy.yaml', policy)}`,
      `--audit-webhook-config-file=${file('webhook.yaml', kubeconfig)}`,
    ]);
  });

  async function audited(options: typeof PACED) {
    const work = await runWorkload(cluster, options);
    await caughtUp(work);
    await eventually(async () => expect(await changesIn(work, '&name=last&user=admin')).toHaveLength(KINDS.length));
    return work;
  }

  test('500 writes a second apart are named rightly, and none wrongly when half the events are lost', async () => {
    const work = await audited(PACED);
    expect(Object.keys(work.made)).toHaveLength(21);
    expect(await namedShare('webhook', work)).toBeGreaterThanOrEqual(0.95);
    expect(await storedText()).toMatch(/"user":"ann"/);
    expect(await storedText()).not.toContain(CANARY);

    const [all, anns] = [await changesIn(work), await changesIn(work, '&user=ann')];
    expect(anns).toEqual(all.filter(({ user }) => user?.name === 'ann'));
    expect((await changesIn(work, '&net=true')).map(({ user }) => user)).toSatisfy(
      (users) => users.length > 0 && users.every((user) => user === undefined),
    );
    const userAt = ({ version, user }) => [version, user];
    for (const name of ['o0', 'o2', 'o4', 'o9']) {
      const changes = all.filter((change) => change.name === name);
      const query = `kind=${changes[0].kind}&name=${name}&namespace=${work.namespace}&include=status`;
      const { items } = (await tidemark.request('GET', `${API}/history?${query}`)).body;
      expect(
        items
          .filter(({ type }) => type === 'change')
          .reverse()
          .map(userAt),
      ).toEqual(changes.map(userAt));
      for (const { resource, version, user } of changes) {
        const { table } = tidemark.services;
        const stream = await readStream(table, { cluster: NAME, epoch: 1, resource });
        expect(await new UserFinder(table, NAME).ofVersion(stream!, `${work.namespace}/${name}`, version)).toEqual(
          user,
        );
      }
    }
    await checkWithLosses('webhook, half lost', work);
  });

  test('a notification waits for the name of whoever wrote the drift', async () => {
    const [namespace, hook] = await Promise.all([cluster.namespace(), startReceiver()]);
    const input = JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' }, data: { a: '1' } });
    await tidemark.cli(['apply', 'told', '-n', namespace, '-f', '-', '--wait'], { input });
    await tidemark.request('PUT', '/v1/receivers/ops', { url: hook.url, on: ['drift'] });
    const drift = ['patch', 'cm', 'a', '-n', namespace, '-p', '{"data":{"a":"2"}}'];
    expect((await cluster.kubectl([...drift, '--token', 'token-ann'])).code).toBe(0);
    await eventually(() => expect(hook.events()).toHaveLength(1));
    expect(hook.events()).toMatchObject([{ users: [{ name: 'ann' }], managers: ['kubectl-patch'] }]);
    expect(hook.events()[0]!.summary).toContain('ann with kubectl-patch');
    await tidemark.request('DELETE', '/v1/receivers/ops');
    await hook.stop();
  });

  test('hurried writes get no wrong name', async () => {
    expect(await namedShare('webhook, hurried', await audited(HURRIED))).toBeGreaterThanOrEqual(0.5);
  });

  test("the policy logs no read, no noise, no token and no Secret's body", async () => {
    const namespace = await cluster.namespace();
    const path = `/api/v1/namespaces/${namespace}`;
    await cluster.ok('POST', `${path}/serviceaccounts`, { metadata: { name: 'a' } });
    const { token } = (await cluster.ok('POST', `${path}/serviceaccounts/a/token`, {})).status;
    await cluster.ok('POST', '/apis/authentication.k8s.io/v1/tokenreviews', { spec: { token } });
    await cluster.ok('POST', `${path}/secrets`, { metadata: { name: 's' }, stringData: { a: 'b' } });
    const events = readFileSync(LOG, 'utf8')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    const seen = (pick: (event) => string) => [...new Set(events.map(pick))].sort();
    expect(seen(({ verb }) => verb)).toEqual(['create', 'delete', 'deletecollection', 'patch', 'update']);
    expect(seen(({ objectRef }) => objectRef.resource).join()).not.toMatch(/leases|events|reviews/);
    expect(seen(({ objectRef, level }) => (objectRef.resource === 'secrets' ? level : ''))).toEqual(['', 'Metadata']);
    expect(JSON.stringify(events)).not.toContain(token);
  });

  test('impersonation, generateName, a Namespace and a large object are named', async () => {
    const work = { since: Date.now(), namespace: await cluster.namespace() };
    const path = `/api/v1/namespaces/${work.namespace}/configmaps`;
    const asRoot = as('ann', { 'impersonate-user': 'root', 'impersonate-group': 'system:masters' });
    await cluster.ok('POST', path, { metadata: { generateName: 'a-' } }, as('bob'));
    await cluster.ok('POST', path, { metadata: { name: 'b' } }, asRoot);
    await cluster.ok('POST', path, { metadata: { name: 'c' }, data: { a: 'x'.repeat(900_000) } }, as('eve'));
    await eventually(async () => {
      expect((await changesIn(work)).map(({ user }) => user)).toEqual([
        { name: 'bob', certainty: 'exact' },
        { name: 'root', certainty: 'exact', impersonatedBy: 'ann' },
        { name: 'eve', certainty: 'likely' },
      ]);
    });
    expect(await changesIn(work, '&user=ann')).toMatchObject([{ name: 'b' }]);
    const { items } = (await tidemark.request('GET', `${API}/history?kind=ns&name=${work.namespace}`)).body;
    expect(items[0].user).toEqual({ name: 'admin', certainty: 'exact' });

    const elsewhere = await tidemark.newToken({ role: 'viewer', namespaces: ['default'] });
    const query = `${API}/changes?since=${rfc3339(work.since)}&user=bob`;
    const reply = await tidemark.request('GET', query, undefined, { authorization: `Bearer ${elsewhere}` });
    expect(reply.body.items).toEqual([]);
  });

  test('a repair says who made the drift, in the timeline and in status', async () => {
    const work = { since: Date.now(), namespace: await cluster.namespace() };
    const manifest = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' }, data: { a: 'right' } };
    const args = ['apply', 'shop', '-f', '-', '-n', work.namespace, '--wait'];
    expect(await tidemark.cli(args, { input: JSON.stringify(manifest) })).toMatchObject({ code: 0 });
    const path = `/api/v1/namespaces/${work.namespace}/configmaps/a`;
    for (const [name, method, body] of [
      ['bob', 'PATCH', { data: { a: 'wrong' } }],
      ['eve', 'DELETE', {}],
    ] as const) {
      await cluster.ok(method, path, body, as(name));
      await eventually(async () => {
        const driftedBy = { name, certainty: 'exact' };
        expect((await changesIn(work)).at(-1)).toMatchObject({ user: { name: 'admin' }, write: { driftedBy } });
        const { clusters } = (await tidemark.request('GET', '/v1/bundles/shop')).body;
        expect(clusters[0].objects[0].lastRepair.driftedBy).toEqual(driftedBy);
      });
    }
    expect((await tidemark.cli(['status', 'shop'])).stdout).toContain('after a change by eve');
  });
});

describe("under EKS's policy", () => {
  beforeAll(async () => {
    const metadataOnly = [{ group: '', resources: ['secrets', 'configmaps'] }];
    const rules = [
      { level: 'Metadata', resources: metadataOnly },
      { level: 'Request', verbs: ['get', 'list', 'watch'], resources: [{ group: '' }, { group: 'apps' }] },
      { level: 'RequestResponse', resources: [{ group: '' }, { group: 'apps' }, { group: 'policy' }] },
      { level: 'Metadata' },
    ];
    const policy = { apiVersion: 'audit.k8s.io/v1', kind: 'Policy', omitStages: ['RequestReceived'], rules };
    await restartWith([`--audit-policy-file=${file('eks.json', JSON.stringify(policy))}`]);
  });

  async function audited(options: typeof PACED) {
    const work = await runWorkload(cluster, options);
    await caughtUp(work);
    await redeliver(linesOf(work));
    return work;
  }

  test('the same 500 writes are named rightly, and none wrongly when half the events are lost', async () => {
    const work = await audited(PACED);
    expect(await namedShare('EKS', work)).toBeGreaterThanOrEqual(0.95);
    expect(await storedText()).not.toContain(CANARY);
    await checkWithLosses('EKS, half lost', work);
  });

  test('hurried writes get no wrong name', async () => {
    expect(await namedShare('EKS, hurried', await audited(HURRIED))).toBeGreaterThanOrEqual(0.1);
  });

  test("the forwarder's clock may be two seconds ahead", async () => {
    const now = Date.now.bind(Date);
    vi.spyOn(Date, 'now').mockImplementation(() => now() + 2000);
    const work = await audited({ ...PACED, objects: 25, writesEach: 4 });
    expect(await namedShare('EKS, skewed', work)).toBeGreaterThanOrEqual(0.8);
    await checkWithLosses('EKS, skewed and half lost', work);
  });
});

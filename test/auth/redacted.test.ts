import { afterAll, beforeAll, expect, test } from 'vitest';
import { sharedCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';

const cluster = await sharedCluster();
const namespace = await cluster.namespace();
const BASE = `/api/v1/namespaces/${namespace}`;
const SECRETS = `/clusters/c${BASE}/secrets`;
const as = (kind: string) => ({ accept: `application/json;as=${kind};g=meta.k8s.io;v=v1` });
let tidemark: TestTidemark;
let version: string;

beforeAll(async () => {
  await cluster.ok('POST', `${BASE}/configmaps`, { metadata: { name: 's' } });
  await cluster.ok('POST', `${BASE}/secrets`, { metadata: { name: 's', annotations: { a: 'b' } } });
  tidemark = await startTidemark({ clusters: { c: cluster }, selection: { include: ['cm', 'secrets'] } });
  await cluster.ok('PATCH', `${BASE}/secrets/s`, { stringData: { key: 'value' } });
  version = (await cluster.ok('GET', `${BASE}/secrets/s`)).metadata.resourceVersion;
  await eventually(
    async () => (await tidemark.request('GET', `${SECRETS}/s`)).body.data ?? Promise.reject(new Error('not yet')),
  );
});
afterAll(() => tidemark.stop());

const OF_SECRET = `name=s&namespace=${namespace}`;

test.each([
  [`${SECRETS}/s`],
  [SECRETS],
  ['/clusters/c/api/v1/secrets'],
  [`/clusters/c/at/VERSION${BASE}/secrets/s`],
  [`${SECRETS}?watch=true&timeoutSeconds=1`],
  [`${SECRETS}?includeObject=Object`, as('Table')],
  [SECRETS, as('PartialObjectMetadataList')],
  [`/v1/clusters/c/history?kind=secret&${OF_SECRET}`],
  [`/v1/clusters/c/changes?since=2020-01-01T00:00:00Z&${OF_SECRET}`],
  [`/v1/clusters/c/change?resource=secrets&epoch=1&version=VERSION&${OF_SECRET}`],
])('%s holds redacted values, and warns of it', async (path, headers = {}) => {
  const reply = await tidemark.request('GET', path.replace('VERSION', version), undefined, headers);
  expect(JSON.stringify(reply.body)).toContain('redacted:');
  expect(reply.headers.warning).toMatch(/299 - "[^"]*redacted/);
});

test.each([
  [`/clusters/c${BASE}/configmaps`],
  [`${SECRETS}?includeObject=None`, as('Table')],
  [`/v1/clusters/c/history?kind=cm&${OF_SECRET}`],
  [`/v1/clusters/c/export?kind=secret&${OF_SECRET}`],
  [`/v1/clusters/c/export?kind=ns&name=${namespace}`],
])('%s holds none, and does not', async (path, headers = {}) => {
  const reply = await tidemark.request('GET', path, undefined, headers);
  expect(reply.status).toBe(200);
  expect(JSON.stringify([reply.body, reply.headers])).not.toContain('redacted');
});

test('kubectl prints the warning beside a manifest, and not beside a table of names', async () => {
  const get = (...flags: string[]) => tidemark.cli(['kubectl', '--', 'get', 'secret', 's', '-n', namespace, ...flags]);
  const [manifest, table] = await Promise.all([get('-o', 'yaml'), get()]);
  expect(manifest).toMatchObject({ code: 0, stderr: expect.stringMatching(/^Warning: .*redacted/) });
  expect(table).toMatchObject({ code: 0, stderr: '' });
});

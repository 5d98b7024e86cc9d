import { afterAll, beforeAll, expect, test } from 'vitest';
import { sharedCluster } from '../support/cluster.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';

let tidemark: TestTidemark;
beforeAll(async () => {
  tidemark = await startTidemark({ clusters: { c: await sharedCluster() }, selection: { include: ['cm'] } });
  // Only what is stored matters here.
  await tidemark.request('PUT', '/v1/pauses', {});
});
afterAll(() => tidemark?.stop());

const configMap = (name: string, value = '1', namespace = 'a') => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, namespace },
  data: { value },
});
const secret = (stringData: object, labels = {}) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: 'login', namespace: 'a', labels },
  stringData,
});

/** Every manifest is uploaded anew, so an unchanged Secret gets another digest. */
async function apply(bundle: string, objects: object[]) {
  const manifests = objects.map((object) => ({ object, source: 'app.yaml' }));
  const { piece, digests } = (await tidemark.request('POST', `/v1/bundles/${bundle}/pieces`, { manifests })).body;
  const listed = digests.map((digest: string) => ({ source: 'app.yaml', digest }));
  const body = { target: { clusters: ['c'] }, pieces: [piece], objects: listed };
  expect((await tidemark.request('POST', `/v1/bundles/${bundle}/revisions`, body)).body.changed).toBe(true);
}

const compare = (bundle: string, query: string, token = tidemark.token) =>
  tidemark.request('GET', `/v1/bundles/${bundle}/comparison?${query}`, undefined, { authorization: `Bearer ${token}` });

test('a Secret is compared by the server, which names the keys that changed and no value', async () => {
  await apply('keys', [secret({ user: 'hush-ann', password: 'hush-1' }), configMap('same')]);
  await apply('keys', [secret({ user: 'hush-ann', password: 'hush-2', pin: 'hush-3' }), configMap('same')]);
  await apply('keys', [secret({ user: 'hush-ann', password: 'hush-1' }), configMap('other')]);
  await apply('keys', [secret({ user: 'hush-ann', password: 'hush-1' }, { tier: 'web' }), configMap('other')]);
  const replies = await Promise.all(['from=1&to=2', 'from=1&to=3', 'from=4&to=3'].map((one) => compare('keys', one)));
  const found = replies.map(({ body }) =>
    body.changes.map(({ object, before, after, hidden }) => [object.name, Boolean(before), Boolean(after), hidden]),
  );
  expect(found).toEqual([
    [['login', true, true, ['stringData.password']]],
    [
      ['same', true, false, []],
      ['other', false, true, []],
    ],
    [['login', true, true, []]],
  ]);
  expect(JSON.stringify(replies)).not.toContain('hush');
});

test('a field that a cluster redacts is hidden in the same way', async () => {
  await tidemark.request('PUT', '/v1/clusters/c', { redact: { add: ['ConfigMap/private:data.value'], remove: [] } });
  for (const value of ['hush-1', 'hush-2']) await apply('redacted', [configMap('private', value)]);
  const { body } = await compare('redacted', 'from=1&to=2');
  expect(body.changes).toMatchObject([{ hidden: ['data.value'] }]);
  expect(JSON.stringify(body)).not.toContain('hush');
});

test("a cluster's rule hides a value in revisions that do not target it, as after a relabelling", async () => {
  const redact = { add: ['ConfigMap/elsewhere:data.value'] };
  expect((await tidemark.cli(['cluster', 'add', 'other', '--relay', '--redact', ...redact.add])).code).toBe(0);
  for (const value of ['hush-1', 'hush-2']) await apply('elsewhere', [configMap('elsewhere', value)]);
  const shown = await Promise.all(
    [[], ['--cluster', 'c']].map((flags) => tidemark.cli(['show', 'elsewhere', ...flags])),
  );
  const compared = JSON.stringify((await compare('elsewhere', 'from=1&to=2')).body);
  for (const text of [compared, ...shown.map(({ stdout }) => stdout)])
    expect.soft([text.includes('redacted:hidden'), text.includes('hush')]).toEqual([true, false]);
});

test('pages hold each change once, and a deletion is a revision with no objects', async () => {
  const names = Array.from({ length: 70 }, (_, i) => `map-${i}`);
  await apply(
    'many',
    names.map((name) => configMap(name)),
  );
  await tidemark.request('DELETE', '/v1/bundles/many?prune=false');
  const first = (await compare('many', 'from=1&to=2')).body;
  const second = (await compare('many', `from=1&to=2&start=${first.next}`)).body;
  expect([first.remaining, second.remaining, second.next]).toEqual([20, 0, undefined]);
  expect([...first.changes, ...second.changes].map(({ before }) => before.metadata.name)).toEqual(names);
});

test('a token must cover both revisions, and both must exist', async () => {
  await apply('moved', [configMap('flags', '1', 'b')]);
  await apply('moved', [configMap('flags', '2')]);
  await apply('moved', [configMap('flags', '3')]);
  const limited = await tidemark.newToken({ role: 'viewer', namespaces: ['a'] });
  const queries = ['from=2&to=3', 'from=1&to=3', 'from=3&to=1', 'from=2&to=4', 'from=2', 'from=0&to=2'];
  const replies = await Promise.all(queries.map((query) => compare('moved', query, limited)));
  expect(replies.map(({ status }) => status)).toEqual([200, 403, 403, 404, 400, 400]);
});

test('rollback --if-revision refuses once another revision is the current one', async () => {
  for (const value of ['1', '2', '3']) await apply('guarded', [configMap('guarded', value)]);
  const refused = await tidemark.cli(['rollback', 'guarded', '--to', '1', '--if-revision', '2']);
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('is at revision 3') });
  expect((await tidemark.request('GET', '/v1/bundles/guarded')).body.revision).toBe(3);
});

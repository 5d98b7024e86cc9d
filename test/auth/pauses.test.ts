import { writeFileSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { pauseOver, readPauses, removePause } from '../../lib/bundles/pauses.ts';
import { HOUR, MINUTE } from '../../lib/common/time.ts';
import { sharedCluster } from '../support/cluster.ts';
import { proxyCluster } from '../support/fault-proxy.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';

let tidemark: TestTidemark;

const pause = async (body: object) => (await tidemark.request('PUT', '/v1/pauses', body)).body;
const inForce = () => readPauses(tidemark.services);
const reasons = async () => (await inForce()).map(({ reason }) => reason);

beforeAll(async () => {
  tidemark = await startTidemark({ clusters: { c: await sharedCluster() }, selection: { include: ['limitranges'] } });
});
afterEach(async () => {
  for (const one of await inForce()) await removePause(tidemark.services.table, one);
});
afterAll(() => tidemark.stop());

test.each([
  [undefined, MINUTE, 'first'],
  [HOUR, MINUTE, 'first'],
  [MINUTE, HOUR, 'second'],
  [HOUR, undefined, 'second'],
  [undefined, undefined, 'second'],
])('of a pause for %s ms and then one for %s, the %s holds', async (first, second, holds) => {
  await pause({ forMs: first, reason: 'first' });
  expect((await pause({ forMs: second, reason: 'second' })).reason).toBe(holds);
  expect(await reasons()).toEqual([holds]);
});

test('of pauses made at the same time, the longest holds', async () => {
  await Promise.all([6, 5, 4, 3, 2, 1].map((hours) => pause({ forMs: hours * HOUR, reason: `${hours}h` })));
  expect(await reasons()).toEqual(['6h']);
});

test('of the pauses over a cluster, the one that ends last is named', async () => {
  await pause({ forMs: MINUTE, reason: 'brief' });
  await pause({ cluster: 'c', reason: 'incident' });
  expect(pauseOver(await inForce(), 'c', 'app')?.reason).toBe('incident');
});

test('the command says that a longer pause holds, and a reason starts no line', async () => {
  await pause({ reason: 'incident\nshop: InSync' });
  const [paused, status] = await Promise.all([tidemark.cli(['pause', '--for', '1m']), tidemark.cli(['status'])]);
  expect(paused).toMatchObject({ code: 0, stderr: expect.stringContaining('A longer pause') });
  for (const { stdout } of [paused, status]) expect(stdout).toMatch(/^everything is .*: incident\\nshop: InSync$/m);
});

test('resume ends the pause that it names through a proxy that drops the body of a DELETE', async ({
  onTestFinished,
}) => {
  const proxy = await proxyCluster({ server: tidemark.endpoint, ca: tidemark.ca, token: tidemark.token });
  onTestFinished(() => proxy.stop());
  const dropping = proxy.inject(({ method }) => method === 'DELETE', { before: (request) => (request.body = '') });
  const env = { TIDEMARK_CONFIG: `${tidemark.config}.proxied` };
  writeFileSync(env.TIDEMARK_CONFIG, JSON.stringify({ endpoint: proxy.url, ca: proxy.ca, token: tidemark.token }));
  await pause({ reason: 'fleet' });
  await pause({ cluster: 'c', reason: 'cluster' });

  expect((await tidemark.cli(['resume', '--cluster', 'c'], { env })).code).toBe(0);
  expect(await reasons()).toEqual(['fleet']);
  expect((await tidemark.cli(['resume'], { env })).code).toBe(0);
  expect([await reasons(), dropping.hits]).toEqual([[], 2]);
});

test.each<[string, object | undefined, number, string[]]>([
  ['', {}, 200, ['cluster']],
  ['', { cluster: 'c' }, 200, ['fleet']],
  ['?cluster=c', {}, 200, ['fleet']],
  ...['', '?cluster=', '?clustr=c', '?all=false', '?all=true&cluster=c', '?cluster=d&cluster=c'].map((query) => [
    query,
    undefined,
    400,
    ['fleet', 'cluster'],
  ]),
  ['?all=true', { cluster: 'c' }, 400, ['fleet', 'cluster']],
])('DELETE /v1/pauses%s with the body %j gives %d', async (query, body, status, left) => {
  await pause({ reason: 'fleet' });
  await pause({ cluster: 'c', reason: 'cluster' });
  expect([(await tidemark.request('DELETE', `/v1/pauses${query}`, body)).status, await reasons()]).toEqual([
    status,
    left,
  ]);
});

import { existsSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { MAX_BODY_BYTES } from '../../lib/api/http.ts';
import { routes } from '../../lib/api/routes.ts';
import { ROLES } from '../../lib/contract/tokens.ts';
import { sharedCluster } from '../support/cluster.ts';
import { runCli, startTidemark, type TestTidemark } from '../support/tidemark.ts';

const READ = 'viewer reviewer operator admin';
const DIFF = 'reviewer operator admin';
const WRITE = 'operator admin';

// Written out, not derived from the routes, so that a change to who may do what has to be made twice.
const ALLOWED: Record<string, string> = {
  'ANY /clusters/:name/*': READ,
  'ANY /clusters/:name/at/:when/*': READ,
  'ANY /api/*': READ,
  'ANY /apis/*': READ,
  'ANY /version/*': READ,
  'GET /v1/clusters': READ,
  'PUT /v1/clusters/:cluster': 'admin',
  'DELETE /v1/clusters/:cluster': 'admin',
  'POST /v1/clusters/:cluster/reset': 'admin',
  'GET /v1/clusters/:cluster/changes': READ,
  'GET /v1/clusters/:cluster/change': READ,
  'GET /v1/clusters/:cluster/history': READ,
  'GET /v1/clusters/:cluster/export': READ,
  'GET /v1/clusters/:cluster/purges': READ,
  'POST /v1/clusters/:cluster/purges': 'admin',
  'GET /v1/clusters/:cluster/positions': 'forwarder',
  'POST /v1/clusters/:cluster/epochs': 'forwarder',
  'POST /v1/clusters/:cluster/outages': 'forwarder',
  'POST /v1/clusters/:cluster/credentials': 'forwarder',
  'POST /v1/clusters/:cluster/events': 'forwarder',
  'GET /v1/clusters/:cluster/audit': 'admin',
  'POST /v1/clusters/:cluster/audit': 'audit',
  'POST /v1/clusters/:cluster/relay': 'forwarder',
  'GET /v1/clusters/:cluster/relay/requests': 'forwarder',
  'POST /v1/clusters/:cluster/relay/requests/:id/claim': 'forwarder',
  'POST /v1/clusters/:cluster/relay/requests/:id/reply': 'forwarder',
  'GET /v1/bundles': READ,
  'GET /v1/bundles/:bundle': READ,
  'DELETE /v1/bundles/:bundle': WRITE,
  'POST /v1/bundles/:bundle/plans': DIFF,
  'POST /v1/bundles/:bundle/pieces': DIFF,
  'POST /v1/bundles/:bundle/revisions': WRITE,
  'GET /v1/bundles/:bundle/revisions': READ,
  'GET /v1/bundles/:bundle/manifests': READ,
  'GET /v1/bundles/:bundle/comparison': READ,
  'GET /v1/bundles/:bundle/drift': READ,
  'POST /v1/bundles/:bundle/promote': WRITE,
  'POST /v1/bundles/:bundle/rollback': WRITE,
  'POST /v1/bundles/:bundle/rollback/plans': WRITE,
  'POST /v1/bundles/:bundle/rollback/diffs': WRITE,
  'POST /v1/bundles/:bundle/diffs': DIFF,
  'PUT /v1/pauses': WRITE,
  'DELETE /v1/pauses': WRITE,
  'POST /v1/pauses/diffs': WRITE,
  'POST /v1/clusters/:cluster/verifications': WRITE,
  'POST /v1/clusters/:cluster/capabilities': DIFF,
  'GET /v1/clusters/:cluster/jobs/:job': DIFF,
  'GET /v1/stamps': READ,
  'PUT /v1/clusters/:cluster/stamps/:rule': WRITE,
  'DELETE /v1/clusters/:cluster/stamps/:rule': WRITE,
  'GET /v1/whoami': 'viewer reviewer operator forwarder admin',
  'GET /v1/tokens': 'admin',
  'POST /v1/tokens': 'admin',
  'DELETE /v1/tokens/:id': 'admin',
  'GET /v1/trust': 'admin',
  'PUT /v1/trust/:rule': 'admin',
  'DELETE /v1/trust/:rule': 'admin',
  'GET /v1/receivers': 'admin',
  'PUT /v1/receivers/:receiver': 'admin',
  'POST /v1/receivers/:receiver/tests': 'admin',
  'DELETE /v1/receivers/:receiver': 'admin',
  'GET /v1/doctor/echo/*': 'viewer reviewer operator forwarder admin',
  'POST /v1/doctor': WRITE,
  'POST /v1/clusters/:cluster/doctor': WRITE,
};

let tidemark: TestTidemark;
beforeAll(async () => {
  tidemark = await startTidemark({ clusters: { c: await sharedCluster() }, selection: { include: ['cm'] } });
});
afterAll(() => tidemark.stop());

/** Calls a route with names that do not exist and an invalid body, so that nothing changes. */
async function statusOf(route: string, secret: string) {
  const [method, pattern] = route.replace('ANY', 'GET').split(' ') as ['GET', string];
  const path = pattern.replace(':when', '1').replace(/:\w+/g, 'absent').replace('*', 'api');
  return (
    await tidemark.request(method, path, method === 'GET' ? undefined : '"no"', { authorization: `Bearer ${secret}` })
  ).status;
}

describe('every route', () => {
  test('is in the table', () => {
    expect(routes.map(({ method, path }) => `${method} ${path}`).sort()).toEqual(Object.keys(ALLOWED).sort());
  });

  test.each(Object.entries(ALLOWED))('%s is for %s', async (route, roles) => {
    const admitted: string[] = [];
    for (const role of ROLES) {
      const clusters = route.includes('/relay') ? ['absent'] : undefined;
      const status = await statusOf(route, await tidemark.newToken({ role, clusters }));
      expect([401, 405, 500]).not.toContain(status);
      if (status !== 403) admitted.push(role);
    }
    expect(admitted.join(' ')).toBe(roles);
    expect(await statusOf(route, 'unknown')).toBe(401);
    expect(await statusOf(route, await tidemark.newToken({ role: 'admin', expiresAt: Date.now() - 1 }))).toBe(401);
  });

  test.each(Object.entries(ALLOWED).filter(([route]) => /clusters\/:|tokens|trust|receivers/.test(route)))(
    "%s is beyond another cluster's token",
    async (route, roles) => {
      const role = ROLES.findLast((one) => roles.includes(one))!;
      expect(await statusOf(route, await tidemark.newToken({ role, clusters: ['c'] }))).toBe(403);
    },
  );

  // A namespace's admin may purge within it, which test/history/purge.test.ts tries.
  test.each(Object.keys(ALLOWED).filter((route) => ALLOWED[route] === 'admin' && !route.endsWith('/purges')))(
    "%s is beyond a namespace's admin",
    async (route) => {
      expect(await statusOf(route, await tidemark.newToken({ role: 'admin', namespaces: ['shop'] }))).toBe(403);
    },
  );
});

test('a token is made, signed in with, listed and revoked', async () => {
  const secret = (await tidemark.cli(['token', 'create', 'ci', '--role', 'operator', '-n', 'shop', '--expires', '1d']))
    .stdout;
  const config = join(dirname(tidemark.config), 'theirs.json');
  const caFile = join(dirname(config), 'ca.pem');
  writeFileSync(caFile, tidemark.ca);
  const login = (input: string) => runCli(config, ['login', tidemark.endpoint, '--ca-file', caFile], { input });

  expect([(await login('wrong')).code, existsSync(config)]).toEqual([2, false]);
  expect((await login(secret)).stdout).toContain('as ci (operator)');
  expect(statSync(config).mode & 0o077).toBe(0);
  expect((await runCli(config, ['kubectl', '--', 'get', 'cm', '-n', 'shop'])).code).toBe(0);
  expect((await runCli(config, ['kubectl', '--', 'get', 'cm', '-A'])).stderr).toContain(
    'limited to the namespaces shop',
  );

  const listed = (await tidemark.cli(['token', 'list'])).stdout;
  expect(listed).toMatch(/ci +operator +all +shop +\d{4}-/);
  expect(listed).not.toContain(secret.trim());
  expect((await tidemark.cli(['token', 'revoke', 'ci'])).code).toBe(0);
  expect((await runCli(config, ['status'])).stderr).toContain('revoked');
});

test.each([
  [{ name: 'x', role: 'viewer', namespaces: [] }, 'namespaces: must not be empty'],
  [{ name: 'x', role: 'viewer', namespace: ['shop'] }, 'namespace: is not a known field'],
  [{ name: 'x', role: 'forwarder' }, 'needs a cluster'],
  [{ name: 'x', role: 'audit', clusters: ['a', 'b'] }, 'needs exactly one cluster'],
])('a token of %j is refused', async (body, why) => {
  expect((await tidemark.request('POST', '/v1/tokens', body)).body).toMatchObject({
    code: 400,
    message: expect.stringContaining(why),
  });
});

test('a request that is too large or too deep is refused', async () => {
  expect((await tidemark.request('POST', '/v1/tokens', ' '.repeat(MAX_BODY_BYTES + 1))).status).toBe(413);
  const deep = await tidemark.request('POST', '/v1/tokens', '['.repeat(100_000) + ']'.repeat(100_000));
  expect(deep.body).toMatchObject({ code: 400, message: expect.stringContaining('nested more than') });
});

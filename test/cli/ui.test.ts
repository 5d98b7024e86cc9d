import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { request, type RequestOptions } from 'node:http';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { routes } from '../../lib/api/routes.ts';
import { sharedCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { startUi, type Ui } from '../support/ui.ts';

let tidemark: TestTidemark;
let ui: Ui;
beforeAll(async () => {
  tidemark = await startTidemark({ clusters: { c: await sharedCluster() }, selection: { include: ['cm'] } });
  ui = await startUi(tidemark.config);
});
afterAll(async () => {
  await ui?.stop();
  await tidemark?.stop();
});

const bearer = (token: string) => ({ authorization: `Bearer ${token}` });
const statusOf = (options: RequestOptions, body?: string) =>
  new Promise<number | undefined>((resolve, reject) => {
    request(ui.origin, { path: '/v1/whoami', ...options }, (reply) => resolve(reply.resume().statusCode))
      .on('error', reject)
      .end(body);
  });

describe('the api function', () => {
  const anonymous = (path: string, method: 'GET' | 'POST' = 'GET') =>
    tidemark.request(method, path, undefined, { authorization: '' });

  test('serves the page and the files that it names with no token, under a strict policy', async () => {
    const { body, headers } = await anonymous('/');
    expect(headers['content-security-policy']).toMatch(/^default-src 'none';.*require-trusted-types-for 'script'/);
    expect(headers['content-security-policy']).not.toMatch(/unsafe|\*|:/);
    const files = await Promise.all(
      [...body.matchAll(/(?:src|href)="(.*?)"/g)].map(([, path]) => anonymous(`/${path}`)),
    );
    expect(files.map((file) => `${file.status} ${file.headers['content-type']}`)).toEqual(
      ['image/svg+xml', 'text/css', 'text/javascript'].map((type) => `200 ${type}; charset=utf-8`),
    );
  });

  test('serves nothing else with no token', async () => {
    for (const path of ['/page', '/page/constructor', '/page/..%2Findex.html', '/page/v1/clusters']) {
      expect((await anonymous(path)).status).toBe(404);
    }
    expect((await anonymous('/index.html')).status).toBe(401);
    expect((await anonymous('/', 'POST')).status).toBe(401);
  });
});

describe('tidemark ui', () => {
  test('adds its token only to a request with its secret', async () => {
    expect(ui.link).not.toContain(tidemark.token);
    expect(await statusOf({ headers: bearer(ui.secret) })).toBe(200);
    expect(await statusOf({})).toBe(401);
    expect(await statusOf({ headers: bearer(`${ui.secret}x`) })).toBe(401);
    expect((await tidemark.request('GET', '/v1/whoami', undefined, bearer(ui.secret))).status).toBe(401);
    const own = await fetch(`${ui.origin}/v1/whoami`, { headers: bearer(await tidemark.newToken({ role: 'viewer' })) });
    expect(await own.json()).toMatchObject({ role: 'viewer' });
  });

  test('answers only under its own name', async () => {
    const [headers, { port }] = [bearer(ui.secret), new URL(ui.origin)];
    expect(await statusOf({ headers: { ...headers, host: `other.test:${port}` } })).toBe(403);
    expect(await statusOf({ headers: { ...headers, host: `localhost:${port}` } })).toBe(200);
    expect(await statusOf({ headers, path: `${ui.origin}/v1/whoami` })).toBe(400);
  });

  const ownPage = () => ({ ...bearer(ui.secret), origin: ui.origin, 'content-type': 'application/json' });

  test("passes on the page's writes, and no other route's", async () => {
    const passed: string[] = [];
    for (const { method, path } of routes.filter((route) => route.method !== 'GET')) {
      const target = path.replace(/:\w+|\*/g, 'absent') + (method === 'DELETE' ? '?bundle=absent' : '');
      const options = { method: method.replace('ANY', 'POST'), path: target };
      const status = await statusOf({ ...options, headers: { ...ownPage(), 'content-length': 4 } }, '"no"');
      if (status !== 405) passed.push(`${status} ${method} ${path}`);
    }
    expect(passed).toEqual([
      ...['promote', 'rollback', 'rollback/plans', 'rollback/diffs'].map(
        (end) => `400 POST /v1/bundles/:bundle/${end}`,
      ),
      '400 PUT /v1/pauses',
      '400 DELETE /v1/pauses',
      '400 POST /v1/pauses/diffs',
    ]);
    for (const name of ['..', '%2e%2e', 'a/revisions?', 'a%2Frevisions', 'a/revisions#']) {
      expect(await statusOf({ method: 'POST', path: `/v1/bundles/${name}/promote`, headers: ownPage() })).toBe(405);
    }
  });

  test('takes a write only from its own page, with the secret and a small body', async () => {
    const pause = (changes: object, body = '{"cluster":"c"}') => {
      const headers = Object.fromEntries(Object.entries({ ...ownPage(), ...changes }).filter(([, value]) => value));
      return statusOf({ method: 'PUT', path: '/v1/pauses', headers }, body);
    };
    const pauses = async () => (await tidemark.request('GET', '/v1/bundles')).body.pauses;
    for (const origin of ['', 'null', 'http://127.0.0.1:1', `${ui.origin}0`]) expect(await pause({ origin })).toBe(403);
    for (const site of ['same-site', 'cross-site', 'none']) expect(await pause({ 'sec-fetch-site': site })).toBe(403);
    for (const authorization of ['', `Bearer ${ui.secret}x`]) expect(await pause({ authorization })).toBe(401);
    expect(await pause(bearer(await tidemark.newToken({ role: 'viewer' })))).toBe(403);
    expect(await pause({ 'content-type': 'text/plain' })).toBe(415);
    const padded = `{"cluster":"c"}${' '.repeat(17_000)}`;
    expect(await pause({}, padded)).toBe(413);
    expect(await pause({ 'transfer-encoding': 'chunked' }, padded).catch(() => 413)).toBe(413);
    expect(await pauses()).toEqual([]);
    expect(await pause({ 'sec-fetch-site': 'same-origin' })).toBe(200);
    expect(await pauses()).toMatchObject([{ cluster: 'c' }]);
  });

  test('gives the browser a link that signs in once', async () => {
    const [browser, opened] = ['browser', 'opened'].map((name) => join(dirname(tidemark.config), name));
    writeFileSync(browser!, `#!/bin/sh\necho "$1" > "$0.tmp" && mv "$0.tmp" "${opened}"`, { mode: 0o755 });
    const other = await startUi(tidemark.config, [], { BROWSER: browser! });
    onTestFinished(async () => expect(await other.stop()).toBe(0));
    await eventually(() => expect(existsSync(opened!)).toBe(true));
    const link = readFileSync(opened!, 'utf8').trim();
    const leadsTo = async (url: string) => (await fetch(url, { redirect: 'manual' })).headers.get('location');
    expect(link).not.toContain(other.secret);
    expect([await leadsTo(`${link}x`), await leadsTo(link), await leadsTo(link)]).toEqual([
      '/',
      `/#token=${other.secret}`,
      '/',
    ]);
  });

  test('says what is wrong', async () => {
    const taken = await tidemark.cli(['ui', '--no-open', '--port', new URL(ui.origin).port]);
    expect(taken).toMatchObject({ code: 2, stderr: expect.stringContaining('it is in use') });
    const refused = await tidemark.cli(['ui', '--no-open', '--token', 'wrong']);
    expect(refused).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining('the token is not valid') });
    const headless = await startUi(tidemark.config, [], { BROWSER: join(dirname(tidemark.config), 'absent') });
    onTestFinished(async () => expect(await headless.stop()).toBe(0));
    await eventually(() => expect(headless.errors()).toContain('open the link yourself'));
  });
});

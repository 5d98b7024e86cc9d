import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { request, type RequestOptions } from 'node:http';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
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
const statusOf = (options: RequestOptions) =>
  new Promise((resolve, reject) => {
    request(ui.origin, { path: '/v1/whoami', ...options }, (reply) => resolve(reply.resume().statusCode))
      .on('error', reject)
      .end();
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

  test('passes on only reads, and only under its own name', async () => {
    const [headers, { port }] = [bearer(ui.secret), new URL(ui.origin)];
    expect(await statusOf({ headers, method: 'DELETE', path: '/v1/clusters/c' })).toBe(405);
    expect(await statusOf({ headers: { ...headers, host: `other.test:${port}` } })).toBe(403);
    expect(await statusOf({ headers: { ...headers, host: `localhost:${port}` } })).toBe(200);
    expect(await statusOf({ headers, path: `${ui.origin}/v1/whoami` })).toBe(400);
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

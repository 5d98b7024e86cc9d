import { execFileSync } from 'node:child_process';
import type { Browser, BrowserContextOptions, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { changeCluster, putCluster } from '../../lib/clusters/clusters.ts';
import { shellCommand } from '../../lib/common/shell.ts';
import { joinPages, readFleet } from '../../lib/contract/fleet-pages.ts';
import { localTime, sentence } from '../../lib/web/format.ts';
import { configMap, deployment, secret } from '../reconcile/samples.ts';
import { sharedCluster, type TestCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { startUi, type Ui } from '../support/ui.ts';
import { applyQuickly } from './apply.ts';
import { button, expectAccessible, expectFitsPhone, expectText, openTab, startBrowser, viewOf } from './browser.ts';

const BROKEN = { apiVersion: 'v1', kind: 'Service', metadata: { name: 'gateway' }, spec: { ports: [{ port: 99999 }] } };
const PHONE = { viewport: { width: 320, height: 640 } };
const MARKUP = '<img src=x onerror=alert(1)>';

let browser: Browser, cluster: TestCluster, tidemark: TestTidemark, ui: Ui;
let namespace: string, other: string, author: string, pausedAt: number;

const range = (count: number) => Array.from({ length: count }, (_, i) => i + 1);
const apply = (bundle: string, objects: object[], flags = {}) =>
  applyQuickly(tidemark, bundle, objects, { namespace, cluster: ['prod'], ...flags });
const statusOf = async (bundle: string) => (await tidemark.request('GET', `/v1/bundles/${bundle}`)).body;
const edit = (path: string, patch: object) => cluster.ok('PATCH', path.replace('NS', namespace), patch);
const open = (view = '', options?: BrowserContextOptions) => openTab(browser, `${ui.link}&${view}`, options);
const problem = (subject: string, kind: string) => `.problem:has(h3:has-text("${subject}") .badge:text-is("${kind}"))`;
const focused = (page: Page) => page.locator(':focus');

const drifted = () =>
  eventually(async () => {
    expect((await statusOf('app-24')).clusters[0].reason).toContain('6 objects differ');
    expect((await statusOf('watched')).clusters[0].counts).toEqual({ Drifted: 2 });
  });

// 30 bundles. The 24th has six objects that drifted during a pause, and one that failed.
beforeAll(async () => {
  [browser, cluster] = await Promise.all([startBrowser(), sharedCluster()]);
  [namespace, other] = await Promise.all([cluster.namespace(), cluster.namespace()]);
  const selection = { include: ['cm', 'svc', 'secrets', 'deploy'] };
  tidemark = await startTidemark({ clusters: { prod: cluster, canary: cluster }, selection });
  ui = await startUi(tidemark.config);
  const plain = range(27).filter((n) => n !== 24);
  await Promise.all(plain.map((n) => apply(`app-${String(n).padStart(2, '0')}`, [configMap(`app-${n}`)])));
  await apply('app-24', [...range(6).map((n) => configMap(`drifts-${n}`)), BROKEN]);
  await apply(
    'shrunk',
    range(9).map((n) => configMap(`left-${n}`)),
  );
  await apply('wide', [configMap('here'), configMap('there', { a: '1' }, { namespace: other })], {
    cluster: ['prod', 'canary'],
  });
  const web = deployment('web', 'nginx:1');
  Object.assign(web.spec.template.spec.containers[0]!, {
    ports: [{ containerPort: 80 }],
    resources: { limits: { cpu: 0.5 } },
  });
  await apply('watched', [web, secret('key', { a: 'wanted-secret' })]);
  await tidemark.idle();
  await apply('shrunk', [configMap('left-1')]);
  await apply('watched', [web, secret('key', { a: 'wanted-secret' })], { observe: true });
  await tidemark.idle();
  ({ since: pausedAt, author } = (
    await tidemark.request('PUT', '/v1/pauses', { bundle: 'app-24', forMs: 3_600_000, reason: MARKUP })
  ).body);
  for (const n of range(6)) await edit(`/api/v1/namespaces/NS/configmaps/drifts-${n}`, { data: { a: 'by hand' } });
  await edit('/api/v1/namespaces/NS/secrets/key', { stringData: { a: 'live-secret' } });
  await cluster.kubectl(['-n', namespace, 'set', 'image', 'deploy/web', 'app=nginx:2']);
  await drifted();
});
afterAll(async () => {
  await Promise.all([browser?.close(), ui?.stop()]);
  await tidemark?.stop();
});

test("a phone's first screen has the counts, the worst problem and its next step", async () => {
  const page = await open('', PHONE);
  await expectText(page, '.overview').toMatch(/^3 problems\s+Clusters recording\s+2\/2\s+Bundles in sync\s+28\/30/);
  await expectText(page, '[aria-label=Problems] h3').toMatch(/^app-24\s+Failed\s+watched\s+Drifted\s+app-24\s+Paused$/);
  const { y, height } = (await page.locator('.command').first().boundingBox())!;
  expect(y + height).toBeLessThan(640);
  await expectText(page, '.values').toContain('nginx:2');
  await expectFitsPhone(page);
  await expectAccessible(page);
  await page.setViewportSize({ width: 1360, height: 800 });
  await page.emulateMedia({ colorScheme: 'dark' });
  await expectAccessible(page);
});

test('objects come worst first with their wanted and live values, and every cut says how many more', async () => {
  const page = await open();
  const failed = problem('app-24', 'Failed');
  await expectText(page, `${failed} .objects li:first-child`).toMatch(
    /^Service .*gateway.*Failed.*between 1 and 65535/s,
  );
  await expectText(page, `${failed} li:nth-child(2) .values`).toMatch(/^data\.a\s+wanted "1"\s+live "by hand"$/);
  await expectText(page, `${failed} .more`).toBe('and 4 more objects');
  await expectText(page, problem('shrunk', 'Left behind')).toMatch(/8 objects that .*--prune.*and 5 more objects/s);
  // The server stored the limit of 0.5 as 500m, which is no drift. A Secret shows no value.
  await expectText(page, `${problem('watched', 'Drifted')} .values`).toMatch(
    /^spec\.template\.spec\.containers\[name=app\]\.image\s+wanted "nginx:1"\s+live "nginx:2"$/,
  );
  const drift = `/v1/bundles/watched/drift?cluster=prod&apiVersion=v1&kind=Secret&namespace=${namespace}&name=key`;
  expect((await tidemark.request('GET', drift)).body).toEqual({ fields: [] });
  const ofMap = `/v1/bundles/app-24/drift?cluster=prod&apiVersion=v1&kind=ConfigMap&namespace=${namespace}&name=drifts-6`;
  expect((await tidemark.request('GET', ofMap)).body.fields).toMatchObject([{ old: 'by hand', new: '1' }]);

  await page.locator(`${failed} .more`).click();
  await expect.poll(() => page.locator('.open-bundle li').count()).toBe(7);
});

test("a pause says since when in the browser's zone, and its command runs", async () => {
  const page = await open();
  const inKolkata = (time: number) => new Date(time + 5.5 * 3_600_000).toISOString().slice(0, 19).replace('T', ' ');
  const paused = problem('app-24', 'Paused');
  await expectText(page, paused).toContain(
    `Paused since ${inKolkata(pausedAt)} by ${author}, until ${inKolkata(pausedAt + 3_600_000)}: ${MARKUP}`,
  );
  await page.locator(`${paused} .command button`).click();
  await expectText(page, `${paused} .command button`).toBe('Copied');
  const [, ...words] = (await page.evaluate<string>('navigator.clipboard.readText()')).split(' ');
  expect((await tidemark.cli(words)).stdout).toContain('drifts-6');
  expect((await statusOf('app-24')).clusters[0].blocked).toBe(true);
});

test('a shell reads back the words of a command, whatever they hold', () => {
  const words = ['', 'a b', "it's", '$(id)', '`id`', '*', '~', '=x', '#', 'a\nb', "\u001b[201~'1", 'é\u202e', '!!'];
  const command = shellCommand(['printf', '%s\\0', ...words]);
  expect(command).not.toMatch(/[\p{Cc}\u202e]/u);
  expect(execFileSync('bash', ['-c', command]).toString().split('\0').slice(0, -1)).toEqual(words);
});

test('the grid is worst first, in words, paged and filtered, and the keyboard and Back keep the place', async () => {
  const page = await open();
  await expectText(page, '.matrix tbody tr:first-child').toMatch(/^app-24\s+Failed · r1\s+Failed\s+Degraded · r1$/);
  await expectText(page, '[aria-label=Bundles] .pager').toBe('1–25 of 30 bundles');
  // These load later, and push the grid down.
  for (const kind of [problem('app-24', 'Failed'), problem('watched', 'Drifted')])
    await expectText(page, `${kind} .values`).toContain('live');
  await button(page, 'Next bundles').focus();
  for (const key of ['Enter', 'Tab', 'PageDown', 'End']) await page.keyboard.press(key);
  const href = '#view=bundle&bundle=wide&cluster=prod';
  expect(await focused(page).getAttribute('href')).toBe(href);
  const { y } = (await focused(page).boundingBox())!;
  await page.keyboard.press('Enter');
  await expect.poll(() => viewOf(page)['view']).toBe('bundle');
  await page.getByRole('link', { name: 'Timeline', exact: true }).first().click();
  await page.locator('main.timeline').waitFor();
  await page.evaluate('history.go(-2)');
  await expect.poll(() => focused(page).getAttribute('href')).toBe(href);
  await expect.poll(async () => Math.abs((await focused(page).boundingBox())!.y - y)).toBeLessThan(2);

  await page.getByLabel('Filter').pressSequentially('app-2 PROD');
  await expectText(page, '.matrix tbody strong').toBe(
    [24, 20, 21, 22, 23, 25, 26, 27].map((n) => `app-${n}`).join('\n'),
  );
  await expectText(page, '.refreshed > .notice').toBe('The filter hides 1 problem.');
  await expectText(page, '.verdict').toBe('3 problems');
  await page.reload();
  await expect.poll(() => page.getByLabel('Filter').inputValue()).toBe('app-2 PROD');
});

test("an old link scrolls to its bundle's objects", async () => {
  const page = await open('view=fleet&bundle=app-27', PHONE);
  await expectText(page, '.open-bundle li').toMatch(/^ConfigMap .*app-27 in prod\s+In sync/);
  expect(await focused(page).innerText()).toBe('Objects of app-27');
  expect((await page.locator('.open-bundle li').boundingBox())!.y).toBeLessThan(640);
  await expectFitsPhone(page);
  await expectAccessible(page);
});

test('a token that sees a part is told so, and gets no values from beyond it', async () => {
  const token = await tidemark.newToken({ role: 'viewer', namespaces: [other] });
  const page = await openTab(browser, `${ui.origin}/#token=${token}`);
  await expectText(page, '.overview').toMatch(new RegExp(`^No problems in this view.*Partial view.*${other}`, 's'));
  await expectText(page, '.matrix tbody th').toMatch(/^wide\s+In sync · r1 · partial view$/);
  const drift = `/v1/bundles/app-24/drift?cluster=prod&apiVersion=v1&kind=ConfigMap&namespace=${namespace}&name=drifts-1`;
  expect((await tidemark.request('GET', drift, undefined, { authorization: `Bearer ${token}` })).status).toBe(403);
});

test("the list of all bundles says of each what the bundle's own status says", async () => {
  const { bundles } = (await tidemark.request('GET', '/v1/bundles')).body;
  const gist = ({ state, health, clusters }) => [
    state,
    health,
    clusters.map(({ cluster: name, counts, reason }) => [name, counts, reason]),
  ];
  expect(bundles.map(gist)).toEqual((await Promise.all(bundles.map(({ bundle }) => statusOf(bundle)))).map(gist));
});

test('a revision made between two pages is not called in sync', async () => {
  const page = (await tidemark.request('GET', '/v1/bundles?limit=1')).body;
  const later = { ...page, bundles: page.bundles.map((one) => ({ ...one, revision: 2 })) };
  expect([page, joinPages(page, later)].map(({ bundles }) => bundles[0].state)).toEqual(['InSync', 'Pending']);
});

test('until every cluster is read the page says so, also when a request fails, and gives no verdict', async () => {
  const page = await openTab(browser, ui.origin, { hasClock: true });
  await page.evaluate(`window.real = fetch; window.held = [];
    window.fetch = (url, init) => url.includes('after=')
      ? new Promise((go, fail) => held.push({ go: () => go(real(url, init)), fail }))
      : real(url.replace('limit=10', 'limit=1'), init); 0`);
  let release = () => {};
  const reports = new Promise<void>((resolve) => (release = resolve));
  await page.route(/\/clusters\?/, (route) => reports.then(() => route.continue()));
  await page.getByLabel('Token').fill(await tidemark.newToken({ role: 'viewer', namespaces: [other] }));
  await page.keyboard.press('Enter');
  const unread = /^Still reading.*Bundles in sync\s+….*Not all read yet.*1 more cluster/s;
  await expectText(page, '.overview').toMatch(unread);
  await expectText(page, '.matrix tbody th').toMatch(/^wide\s+In sync so far/);
  await expectText(page, 'main').toMatch(/^(?!.*No clusters).*Clusters recording\s+…/s);
  release();
  await expectText(page, '.overview').toContain('2/2');
  await page.clock.fastForward(11_000);
  expect(await page.evaluate('held.length')).toBe(1);
  await page.evaluate('held.pop().fail()');
  await expectText(page, '[role=alert]').toMatch(/^Out of date/);
  await expectText(page, '.overview').toMatch(unread);
  await page.clock.fastForward(11_000);
  await expect.poll(() => page.evaluate('held.length')).toBe(1);
  await page.evaluate('held.pop().go()');
  await expectText(page, '.verdict').toBe('No problems in this view');
  // A refresh keeps the whole on screen until it has a new whole.
  await button(page, 'Refresh').click();
  await expect.poll(() => page.evaluate('held.length')).toBe(1);
  expect(await page.locator('.verdict').innerText()).toBe('No problems in this view');
});

test("a time in a server's text becomes local, unless it is a value or part of a command", () => {
  const [utc, local] = ['2026-12-25T03:00:00.250Z', localTime(Date.UTC(2026, 11, 25, 3))];
  expect(sentence(`paused until ${utc}: "${utc}", try --at ${utc}`)).toBe(
    `Paused until ${local}: "${utc}", try --at ${utc}.`,
  );
});

// The tests from here on add problems, so they come last.
test('a rollout that failed, and one that awaits promotion, each have their next step', async () => {
  await tidemark.request('PUT', '/v1/clusters/canary', { labels: { env: 'canary' } });
  await apply('staged', [configMap('staged')], { cluster: ['prod', 'canary'], stage: ['env=canary'], manual: true });
  await apply('app-01', [{ ...BROKEN, metadata: { name: 'next' } }], { rollout: true });
  await eventually(async () => {
    expect((await statusOf('staged')).rollout.phase).toBe('AwaitingPromotion');
    expect((await statusOf('app-01')).rollout.phase).toBe('Failed');
  });
  const page = await open();
  await expectText(page, '[aria-label=Problems] .problem:first-child').toMatch(
    /^app-01\s+Rollout failed\s+Revision 2 stopped.*65535.*tidemark rollback app-01 --dry-run/s,
  );
  await expectText(page, problem('staged', 'Awaiting promotion')).toContain(
    'tidemark promote staged --if-revision 1 --if-stage 1',
  );
  await expectText(page, '[aria-label=Notes]').not.toContain('staged');
  await expectText(page, '.matrix tr:has-text("staged") td').toMatch(/Pending\s+Progressing · none yet/);
});

test('a rollout that waits on a paused cluster does not claim to go on by itself', async () => {
  await tidemark.request('PUT', '/v1/pauses', { cluster: 'canary' });
  await apply('held', [configMap('held')], { cluster: ['prod', 'canary'], stage: ['env=canary'] });
  await expectText(await open('filter=held'), problem('held', 'Rolling out')).toContain('It cannot go on in canary');
});

test('pages of one cluster add up to the whole list, for any token', async () => {
  await putCluster(tidemark.services, 'gone', {
    labels: { only: 'gone' },
    access: { type: 'local', server: cluster.client.server },
  });
  await apply('orphan', [configMap('orphan')], { cluster: ['gone', 'prod'] });
  await apply('nowhere', [configMap('nowhere')], { cluster: undefined, clusterSelector: 'only=gone' });
  await changeCluster(tidemark.services.table, 'gone', (one) => ({ ...one, removedAt: Date.now() }));
  for (const token of [tidemark.token, await tidemark.newToken({ role: 'viewer', namespaces: [namespace] })]) {
    const get = async (query: string) =>
      (await tidemark.request('GET', `/v1/bundles?${query}`, undefined, { authorization: `Bearer ${token}` })).body;
    await eventually(async () => {
      const rests: unknown[] = [];
      const paged = await readFleet(
        ({ after = '' }) => get(`limit=1&after=${after}`),
        ({ rest }) => rests.push(rest),
      );
      expect(rests).toEqual([{ after: 'canary', clusters: 1 }]);
      expect(paged).toEqual(await get(''));
    });
  }
  expect((await statusOf('orphan')).reason).toBe('there is no cluster gone any more');
  expect(await statusOf('nowhere')).toMatchObject({
    cause: 'clusterMissing',
    reason: 'no cluster matches its selector',
  });
  expect((await tidemark.request('GET', '/v1/bundles?limit=0')).status).toBe(400);
});

test('an object that is gone is not cut from the list by those that were edited', async () => {
  await cluster.ok('DELETE', `/api/v1/namespaces/${namespace}/configmaps/drifts-6`);
  await eventually(async () => {
    const { bundles } = (await tidemark.request('GET', '/v1/bundles')).body;
    const [{ objects, omitted }] = bundles.find(({ bundle }) => bundle === 'app-24').clusters;
    expect(objects.slice(0, 2)).toMatchObject([{ name: 'gateway' }, { name: 'drifts-6' }]);
    expect(omitted.objects).toBe(2);
  });
});

import { readFileSync, writeFileSync } from 'node:fs';
import type { Browser, BrowserContextOptions, Page } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { sharedCluster, type TestCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { startUi, type Ui } from '../support/ui.ts';
import { button, expectAccessible, expectFitsPhone, openTab, startBrowser, expectText, viewOf } from './browser.ts';

const BROKEN = 'apiVersion: v1\nkind: Service\nmetadata: {name: gateway}\nspec: {ports: [{port: 99999}]}';
const SHOP = 'view=timeline&namespace=shop&since=1h';

let browser: Browser;
let cluster: TestCluster;
let tidemark: TestTidemark;
let ui: Ui;

const recorded = (query: string, count: number) =>
  eventually(async () => {
    const { body } = await tidemark.request('GET', `/v1/clusters/prod/changes?since=2020-01-01T00:00:00Z&${query}`);
    const changes = body.items.filter(({ type }) => type === 'change');
    expect(changes).toHaveLength(count);
    return changes;
  });

const repaired = () =>
  eventually(async () => expect((await recorded('kind=deploy&namespace=shop', 3))[1].drift).toBeDefined());

beforeAll(async () => {
  [browser, cluster] = await Promise.all([startBrowser(), sharedCluster()]);
  const include = ['cm', 'deploy', 'svc', 'secrets', 'ns', 'roles'];
  tidemark = await startTidemark({ clusters: { prod: cluster }, selection: { include } });
  ui = await startUi(tidemark.config);
  await tidemark.cli(['apply', 'shop', '-f', '-', '--wait'], { input: readFileSync('examples/shop.yaml') });
  await tidemark.cli(['apply', 'edge', '-f', '-', '--wait'], { input: BROKEN });
  await cluster.kubectl(['-n', 'shop', 'set', 'image', 'deploy/web', 'web=nginx:broken']);
  await repaired();
  await cluster.ok('POST', '/api/v1/namespaces/shop/configmaps', { metadata: { name: 'brief' }, data: { a: 'last' } });
  await cluster.ok('DELETE', '/api/v1/namespaces/shop/configmaps/brief');
  await recorded('namespace=shop&name=brief', 2);
});
afterAll(async () => {
  await Promise.all([browser?.close(), ui?.stop()]);
  await tidemark?.stop();
});

const open = (view: string, options?: BrowserContextOptions) => openTab(browser, `${ui.link}&${view}`, options);
const mark = (page: Page, name: RegExp) => page.getByRole('gridcell', { name });

test('the fleet says why an object is not in sync, and leads to its timeline', async () => {
  const page = await open('');
  await expectText(page, '[aria-label=prod]').toMatch(/Recording\s+Pause…\s+Lag\s+\d\w+\s+Gaps\s+0/);
  await expectText(page, '.problem:first-child').toMatch(/Service default\/gateway.*Failed.*between 1 and 65535/s);
  await page.goto(`${ui.origin}/#view=fleet&bundle=shop`);
  await expectText(page, '[aria-label=shop]').toMatch(/Deployment shop\/web.*Repaired at .*image/s);
  await page.getByLabel('shop', { exact: true }).getByRole('link', { name: 'Deployment shop/web' }).click();
  await expectText(page, '.summary').toMatch(/1 object\s+3 changes/);
});

describe('a link', () => {
  test('holds the view and no token, and shows the same to another who signs in', async () => {
    const page = await open(`${SHOP}&kind=deploy`);
    await mark(page, /^Drift/).click();
    await button(page, 'After').click();
    await expectText(page, '.manifest').toContain('nginx:broken');
    await button(page, 'Copy link').click();
    await expectText(page, '.copy').toBe('Copied');
    const link = await page.evaluate<string>('navigator.clipboard.readText()');
    expect(link).toMatch(/cluster=prod&since=20.*&until=20/);
    expect([link, page.url(), ...page.asked].filter((url) => url.includes(ui.secret))).toEqual([]);
    await page.reload();
    await expectText(page, '.manifest').toContain('nginx:broken');

    const direct = link.replace(ui.origin, tidemark.endpoint);
    const other = await openTab(browser, direct, { timezoneId: 'America/Lima', ignoreHTTPSErrors: true });
    const signIn = async (token: string) => {
      await other.getByLabel('Token').fill(token);
      await other.keyboard.press('Enter');
    };
    await signIn('wrong');
    await expectText(other, '[role=alert]').toContain('The token is not valid');
    await signIn(await tidemark.newToken({ role: 'viewer', namespaces: ['shop'] }));
    await expectText(other, '.manifest').toContain('nginx:broken');
    await expectText(other, '.summary').toMatch(/1 object\s+3 changes/);
    await expectText(other, '.facts').toMatch(/Drift.*America\/Lima/s);
    await button(other, 'Sign out').click();
    await other.getByLabel('Token').waitFor();
    expect(await other.evaluate('sessionStorage.length + localStorage.length')).toBe(0);
  });

  test('names the endpoint when that is not on 127.0.0.1', async () => {
    const endpoint = tidemark.endpoint.replace('127.0.0.1', 'localhost');
    const config = `${tidemark.config}.named`;
    writeFileSync(config, JSON.stringify({ endpoint, token: tidemark.token, ca: tidemark.ca }));
    const proxy = await startUi(config);
    onTestFinished(async () => expect(await proxy.stop()).toBe(0));
    const page = await openTab(browser, `${proxy.link}&bundle=shop`);
    await expectText(page, '.clusters').toContain('prod');
    await button(page, 'Copy link').click();
    await expect.poll(() => page.evaluate('navigator.clipboard.readText()')).toBe(`${endpoint}/#bundle=shop`);
  });
});

test('loading and failure never look like a quiet cluster', async () => {
  const page = await open('namespace=shop');
  let release = () => {};
  const held = new Promise<void>((resolve) => (release = resolve));
  await page.route(/\/changes\?/, (route) => held.then(() => route.abort()));
  await page.getByRole('link', { name: 'Timeline' }).click();
  await expectText(page, '.rows').toContain('Loading changes');
  release();
  await expectText(page, '[role=alert]').toContain('Could not load the changes. Cannot reach Tidemark');
  expect(await page.locator('.chart').innerText()).not.toMatch(/No changes|0 changes/);
  await page.unrouteAll();
  await button(page, 'Try again').click();
  await mark(page, /^Drift/).waitFor();
  // With no range given, a young cluster's starts where its history does.
  await expect.poll(() => viewOf(page)['since']).toMatch(/^20/);

  await page.getByRole('link', { name: 'Fleet' }).click();
  await expectText(page, '[aria-label=Bundles]').toContain('In sync');
  await page.route(/\/bundles\?/, (route) => route.fulfill({ status: 502, body: '<h1>Bad Gateway</h1>' }));
  await button(page, 'Refresh').click();
  await expectText(page, '[role=alert]').toMatch(/^Out of date.*HTTP 502/);
  await expectAccessible(page);
  await expectFitsPhone(page);
});

test('an old timeline looks old, and a refresh in an outage keeps the chart and the diff', async () => {
  const page = await openTab(browser, `${ui.link}&view=timeline&namespace=shop&since=1h`, { hasClock: true });
  await mark(page, /^Drift/).click();
  await page.locator('.fields ins').first().waitFor();
  await expectText(page, '.freshness').toMatch(/^Updated/);
  await page.clock.fastForward(40 * 60_000);
  await expectText(page, '.freshness').toMatch(/^Out of date: 40m/);
  await page.route(/\/v1\//, (route) => route.abort());
  await button(page, 'Refresh').click();
  await expectText(page, '[role=alert]').toMatch(/^Out of date.*Cannot reach Tidemark/);
  await expectText(page, '.panel .body').toContain('as it was loaded earlier');
  expect(await mark(page, /^Drift/).count()).toBe(1);
  expect(await page.locator('.fields ins').count()).toBeGreaterThan(0);
  await expectAccessible(page);
  await page.unrouteAll();
  await button(page, 'Try again').click();
  await expectText(page, '.freshness').toMatch(/^Updated/);
  expect(await page.locator('.outdated').count()).toBe(0);
  await expectFitsPhone(page);
});

test('it follows the dark scheme, and fits a phone', async () => {
  const page = await open(SHOP, { colorScheme: 'dark', viewport: { width: 375, height: 700 } });
  await mark(page, /^Drift/).click();
  await expectText(page, '.fields ins').toBe('nginx:broken');
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(375);
  const background = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
  expect(await background()).toMatch(/^rgb\(\d\d?, /);
  await page.emulateMedia({ colorScheme: 'light' });
  await expect.poll(background).toMatch(/^rgb\(2\d\d, /);
});

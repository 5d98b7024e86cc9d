import pMap from 'p-map';
import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startCluster, type PrivateCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { startUi, type Ui } from '../support/ui.ts';
import { button, openTab, startBrowser, expectText } from './browser.ts';

const MAPS = '/api/v1/namespaces/default/configmaps';
const VIEW = 'view=timeline&namespace=default';

let browser: Browser;
let cluster: PrivateCluster;
let tidemark: TestTidemark;
let ui: Ui;

const recorded = (path: string) =>
  eventually(async () => expect((await tidemark.request('GET', `/clusters/c${path}`)).status).toBe(200));

beforeAll(async () => {
  [browser, cluster] = await Promise.all([startBrowser(), startCluster()]);
  tidemark = await startTidemark({ clusters: { c: cluster }, selection: { include: ['cm', 'svc', 'ns'] } });
  ui = await startUi(tidemark.config);

  await tidemark.local.forwarders.get('c')!.stop();
  await cluster.ok('POST', MAPS.replace('default', 'kube-public'), { metadata: { name: 'unseen' } });
  await cluster.compactEtcd();
  await cluster.restartApiServer();
  tidemark.local.forwarders.set('c', tidemark.local.forward('c', cluster.client));
  await recorded(`${MAPS.replace('default', 'kube-public')}/unseen`);

  const create = (i: number) => cluster.ok('POST', MAPS, { metadata: { name: `map-${String(i).padStart(4, '0')}` } });
  await pMap(Array(9999).keys(), create, { concurrency: 32 });
  await create(9999);
  await recorded(`${MAPS}/map-9999`);
});
afterAll(async () => {
  await Promise.all([browser?.close(), ui?.stop()]);
  await tidemark?.stop();
  await cluster?.stop();
});

test('10,000 objects keep the document small, and each can be reached', async () => {
  const page = await openTab(browser, `${ui.link}&${VIEW}`);
  await expectText(page, '.summary').toMatch(/10,000 objects\s+10,000 changes$/);
  expect(await page.locator('*').count()).toBeLessThan(1000);
  await page.getByRole('grid').evaluate((grid) => grid.scrollTo(0, grid.scrollHeight / 2));
  await page.getByRole('gridcell', { name: /map-5005/ }).click();
  await expectText(page, '.lines').toContain('name: map-5005');
  await page.keyboard.press('End');
  await page.keyboard.press('Enter');
  await expectText(page, '.lines').toContain('name: map-9999');
  expect(await page.locator('*').count()).toBeLessThan(1000);

  await page.reload();
  await expectText(page, '.row[aria-selected=true]').toContain('map-9999');
  await page.getByLabel('Name', { exact: true }).fill('map-0042');
  await page.keyboard.press('Enter');
  await expectText(page, '.row .name').toBe('default/map-0042');
});

test('loading is bounded, and says where it stopped', async () => {
  const page = await openTab(browser, ui.link);
  // After a real first page come empty ones without end, as from a long range in which little matches.
  await page.evaluate(`window.real = fetch; const empty = { items: [], warnings: [], continue: 'on' };
    window.fetch = async (url, init) => (url.includes('&continue=') ? Response.json(empty) : real(url, init)); 0`);
  await page.goto(`${ui.origin}/#${VIEW}`);
  await expectText(page, '[role=alert]').toMatch(/Cut short.*changes after 20.* are not shown/);
  await expectText(page, '.summary').toMatch(/\d changes, cut short/);
  await page.evaluate('window.fetch = real; 0');
  await button(page, 'Continue from there').click();
  await expectText(page, '.summary').toMatch(/\s\d,\d{3} changes$/);
  await page.getByRole('grid').press('End');
  await expectText(page, '.pointed').toContain('map-9999');
});

test('one outage is one gap, and a change inside it shows its span', async () => {
  const page = await openTab(browser, `${ui.link}&view=timeline&name=unseen`);
  await page.getByText('1 gap in the record').click();
  await expectText(page, '.notes').toMatch(/the watch expired.*configmaps, namespaces, services/);
  expect(await page.locator('.row .gap').count()).toBeGreaterThan(0);
  await page.getByRole('gridcell', { name: /^Created: .* between 20/ }).click();
  await expectText(page, '.facts').toMatch(/between 20.* and .*at some time in a gap/s);
  await button(page, 'History').click();
  await expectText(page, '.versions button').toMatch(/Created.*between 20/s);
});

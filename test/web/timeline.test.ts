import { readFileSync } from 'node:fs';
import type { Browser, BrowserContextOptions, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { sharedCluster, type TestCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { startUi, type Ui } from '../support/ui.ts';
import { button, openTab, startBrowser, expectText, viewOf } from './browser.ts';

const MARKUP = `<img src=x onerror=alert(1)><script>alert(2)</script>`;
const ROLE = `<img src=x onerror=alert(3)>,&#"`;
const MART = 'view=timeline&namespace=mart&since=1h';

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
  eventually(async () => expect((await recorded('kind=deploy&namespace=mart', 3))[1].drift).toBeDefined());

beforeAll(async () => {
  [browser, cluster] = await Promise.all([startBrowser(), sharedCluster()]);
  const include = ['cm', 'deploy', 'svc', 'secrets', 'ns', 'roles'];
  tidemark = await startTidemark({ clusters: { prod: cluster }, selection: { include } });
  ui = await startUi(tidemark.config);
  await tidemark.cli(['apply', 'mart', '-f', '-', '--wait'], {
    input: readFileSync('examples/shop.yaml', 'utf8').replaceAll('shop', 'mart'),
  });
  await cluster.kubectl(['-n', 'mart', 'set', 'image', 'deploy/web', 'web=nginx:broken']);
  await repaired();
  await cluster.ok('POST', '/api/v1/namespaces/mart/configmaps', { metadata: { name: 'brief' }, data: { a: 'last' } });
  await cluster.ok('DELETE', '/api/v1/namespaces/mart/configmaps/brief');
  await recorded('namespace=mart&name=brief', 2);
});
afterAll(async () => {
  await Promise.all([browser?.close(), ui?.stop()]);
  await tidemark?.stop();
});

const open = (view: string, options?: BrowserContextOptions) => openTab(browser, `${ui.link}&${view}`, options);
const mark = (page: Page, name: RegExp) => page.getByRole('gridcell', { name });
const spanOf = (page: Page) => Date.parse(viewOf(page)['until']!) - Date.parse(viewOf(page)['since']!);

test('drift and its repair stand apart, and a click shows the diff and the object as it was', async () => {
  const page = await open(MART);
  await mark(page, /^Drift: Deployment/).click();
  await expectText(page, '.fields').toMatch(/containers\[name=web\]\.image\s+kubectl-set\s+nginx:1.27\s+nginx:broken/);
  await expectText(page, '.lines ins').toContain('image: nginx:broken');
  await expectText(page, '.facts').toMatch(/Asia\/(Kolkata|Calcutta).*the bundle mart.*kubectl-set.*not a person/s);
  await button(page, 'See the repair').click();
  await expectText(page, '.fields ins').toBe('nginx:1.27');
  await button(page, 'History').click();
  await expectText(page, '.versions strong').toBe('Repair\nDrift\nApplied');

  await mark(page, /^Deleted: ConfigMap mart\/brief/).click();
  await button(page, 'Before').click();
  await expectText(page, '.manifest').toContain('a: last');
  await button(page, 'After').click();
  await expectText(page, '.panel .body').toContain('did not exist after');
  const shapes = await page.locator('.legend .shape').evaluateAll((all) => all.map((one) => one.getAttribute('d')));
  expect(new Set(shapes).size).toBe(6);
  expect(await page.locator('[style]').count()).toBe(0);
});

test('text from a cluster stays text, and a long number stays whole', async () => {
  const namespace = await cluster.namespace();
  const roles = `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}/roles`;
  const metadata = { name: ROLE, annotations: { note: `${MARKUP}\u202e` } };
  await cluster.ok('POST', `${roles}?fieldManager=${encodeURIComponent(MARKUP)}`, { metadata });
  const labels = { app: 'long' };
  const spec = { terminationGracePeriodSeconds: 9007199254740993n, containers: [{ name: 'a', image: 'a' }] };
  await cluster.ok('POST', `/apis/apps/v1/namespaces/${namespace}/deployments`, {
    metadata: { name: 'long' },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  });
  await recorded(`namespace=${namespace}`, 3);

  const page = await open(`view=timeline&namespace=${namespace}`);
  await mark(page, /^Created: Deployment/).click();
  await expectText(page, '.lines').toContain('terminationGracePeriodSeconds: 9007199254740993');
  await mark(page, /^Created: Role/).click();
  await expectText(page, '.panel h2').toContain(ROLE);
  await expectText(page, '.lines').toContain(`${MARKUP}\\u202e`);
  await page.getByLabel('Kind').fill(`${MARKUP}\u202e`);
  await page.keyboard.press('Enter');
  await expectText(page, '[role=alert]').toContain(`"${MARKUP}\\u202e" is recorded`);
  await expectText(page, '.facts code').toBe(MARKUP);
  expect(await page.locator('body img, body script').count()).toBe(0);

  // The policy is in force, and a breach of it would have been seen.
  await expect(page.evaluate(`document.body.innerHTML = '<b></b>'`)).rejects.toThrow('TrustedHTML');
  await expect.poll(() => page.faults).toEqual(['violated require-trusted-types-for']);
  page.faults.length = 0;
});

test('the keyboard alone reaches a change, its tabs and the zoom', async () => {
  const page = await open(MART);
  const press = async (...keys: string[]) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const tabTo = async (selector: string) => {
    for (let i = 0; i < 50 && (await page.locator(`${selector}:focus-visible`).count()) === 0; i++) await press('Tab');
  };
  await expectText(page, '.summary').toMatch(/6 objects\s+9 changes$/);
  await tabTo('[role=grid]');
  await expectText(page, '.pointed').toMatch(/^Applied: Namespace mart/);
  await press('End', 'ArrowUp', 'ArrowLeft', 'ArrowLeft', 'ArrowRight');
  await expectText(page, '.pointed').toMatch(/^Drift: Deployment mart\/web/);
  const active = await page.getByRole('grid').getAttribute('aria-activedescendant');
  expect(await mark(page, /^Drift/).getAttribute('id')).toBe(active);
  await press('Enter');
  await expectText(page, '.fields ins').toBe('nginx:broken');
  await tabTo('.tabs button:nth-child(2)');
  await press('Enter');
  await expectText(page, '.manifest').toContain('image: nginx:1.27');
  await press('Escape');
  await expect.poll(() => page.locator('.panel').count()).toBe(0);
  await press('+');
  await expect.poll(() => Math.round(spanOf(page) / 60_000)).toBe(30);
});

test('a drag zooms, Back undoes it, and a typed time is in the named zone', async () => {
  const page = await open(`view=timeline&since=2020-01-01T00:00:00Z&until=2020-01-01T10:00:00Z`);
  await expectText(page, '.rows').toMatch(/No changes recorded in this range.*does not cover the hatched time/s);
  await expectText(page, '.notes summary').toBe('History begins after this range');
  const asked = page.asked.length;
  const xOf = async (label: string) => {
    const { x, y, width } = (await page.locator('.axis text', { hasText: label }).boundingBox())!;
    return [x + width / 2, y] as const;
  };
  await page.mouse.move(...(await xOf('08:00')));
  await page.mouse.down();
  await page.mouse.move(...(await xOf('12:00')));
  await page.mouse.up();
  await expect.poll(() => Math.round(spanOf(page) / 3_600_000)).toBe(4);
  expect(Math.abs(Date.parse(viewOf(page)['since']!) - Date.parse('2020-01-01T02:30:00Z'))).toBeLessThan(120_000);
  await page.goBack();
  await expect.poll(() => page.getByLabel('From').inputValue()).toBe('2020-01-01 05:30:00');
  expect(page.asked.slice(asked).filter((url) => url.includes('/changes'))).toEqual([]);
  await page.getByLabel('From').fill('2020-01-01 03:00');
  await page.keyboard.press('Enter');
  await expect.poll(() => viewOf(page)['since']).toBe('2019-12-31T21:30:00.000Z');
});

test('a link that is wrong says why', async () => {
  const page = await open('');
  for (const [wrong, message] of [
    ['since=soon', '"soon" is not a time'],
    ['since=1h&until=2h', 'must be before its end'],
    ['cluster=absent', '"absent"'],
    ['change=configmaps,mart', 'not in full'],
    ['change=configmaps,mart,9,,1,flags', 'Epoch 9 of configmaps is not kept'],
  ]) {
    await page.goto(`${ui.origin}/#view=timeline&${wrong}`);
    await expectText(page, '[role=alert]').toContain(message);
  }
});

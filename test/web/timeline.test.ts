import { readFileSync } from 'node:fs';
import type { Browser, BrowserContextOptions, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { rfc3339 } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';
import { sharedCluster, type TestCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { startUi, type Ui } from '../support/ui.ts';
import { button, expectAccessible, expectFitsPhone, expectText, openTab, startBrowser, viewOf } from './browser.ts';

const MARKUP = `<img src=x onerror=alert(1)><script>alert(2)</script>`;
const ROLE = `<img src=x onerror=alert(3)>,&#"`;
const MART = 'view=timeline&namespace=mart&since=1h';

let browser: Browser;
let cluster: TestCluster;
let tidemark: TestTidemark;
let ui: Ui;
let elders: string;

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
  await cluster.ok('POST', mapsOf((elders = await cluster.namespace())), { metadata: { name: 'old' } });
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
const type = async (page: Page, label: string, text: string) => {
  await page.getByLabel(label, { exact: true }).fill(text);
  await page.keyboard.press('Enter');
};
const mapsOf = (namespace: string) => `/api/v1/namespaces/${namespace}/configmaps`;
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
  expect(new Set(shapes).size).toBe(7);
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

  const page = await open(`view=timeline&since=1h&namespace=${namespace}`);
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
  await expectText(page, '.rows').toMatch(/Nothing was recorded in this range/);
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

test('a range is read as it was meant', async () => {
  const page = await open(MART);
  await page.getByLabel('From').waitFor();
  await page.clock.setFixedTime('2020-01-02T12:35:00+05:30');
  const range = () => ['From', 'To'].map((label) => page.getByLabel(label, { exact: true }).inputValue());
  const expectRange = (...ends: string[]) => expect.poll(() => Promise.all(range())).toEqual(ends);
  await type(page, 'From', '12:33');
  await type(page, 'To', '12:37');
  await expectRange('2020-01-02 12:33:00', '2020-01-02 12:37:00');
  await type(page, 'From', '12:23');
  await type(page, 'To', '12:23');
  await expectRange('2020-01-02 12:23:00', '2020-01-02 12:24:00');
  await expectText(page, '.rows').toContain('Nothing was recorded');
  expect(await page.getByRole('alert').count()).toBe(0);
});

test("a phone's first screen has the first row, and the range is typed after one tap", async () => {
  const page = await open(MART, { viewport: { width: 320, height: 640 } });
  const { y, height } = (await page.locator('.row').first().boundingBox())!;
  expect(y + height).toBeLessThan(640);
  await button(page, 'Range').click();
  await expectFitsPhone(page);
  await type(page, 'From', '2h ago');
  await expect.poll(() => viewOf(page)['since']).toBe('2h ago');
});

test('parts of names and of managers match', async () => {
  const page = await open(MART);
  await type(page, 'Name', 'LAG');
  await expectText(page, '.row .name').toBe('mart/flags');
  await type(page, 'Namespace', '');
  await type(page, 'Name', 'mart/bri');
  await expectText(page, '.row .name').toBe('mart/brief');
  await type(page, 'Name', 'mart/');
  await type(page, 'Manager', 'kubectl');
  await expectText(page, '.summary').toMatch(/1 object\s+1 change$/);
  await mark(page, /^Drift/).waitFor();
});

test('one line of a long value is one hunk, and last-applied-configuration stays out of the way', async () => {
  const namespace = await cluster.namespace();
  for (const middle of ['before', 'after']) {
    const text = Array.from({ length: 300 }, (_, i) => `\t${i === 149 ? middle : i + 1}\n`).join('');
    const input = JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'long' }, data: { text } });
    await cluster.kubectl(['-n', namespace, 'apply', '-f', '-'], { input });
  }
  await recorded(`namespace=${namespace}&kind=cm`, 2);
  const page = await open(`view=timeline&since=1h&namespace=${namespace}`);
  await mark(page, /^Changed: ConfigMap/).click();
  await expectText(page, '.fields').toMatch(/^data.text\s+\S+\s+Line 147\s+147\s+148\s+149\s+before\s+after\s+151/);
  const shown = await page.locator('.panel .body').innerText();
  expect([shown.length < 500, shown.includes('apiVersion')]).toEqual([true, false]);
  await page.getByText('1 annotation that a tool keeps for itself').click();
  await expectText(page, '.panel .body').toContain('last-applied-configuration');
});

test('the panel knows where history starts, and reaches every version of a busy object', async () => {
  const path = `${mapsOf(elders)}/old`;
  for (let i = 1; i <= 205; i++) await cluster.ok('PATCH', path, { data: { i: `v${i}` } });
  const changes = await recorded(`namespace=${elders}&kind=cm`, 205);
  const { epoch, beforeVersion, version } = changes[0];
  const since = rfc3339(changes.at(-1).time + 1);
  const address = `configmaps,${elders},${epoch},${beforeVersion},${version},old`;
  const page = await open(`view=timeline&namespace=${elders}&since=${since}&change=${address}`);
  await expectText(page, '.facts .what').toMatch(/Changed\s+20\d\d-/);
  await button(page, 'Next change').click();
  await expectText(page, '.fields ins').toBe('v2');
  await button(page, 'Previous change').click();
  await expectText(page, '.fields ins').toBe('v1');
  await button(page, 'Previous change').click();
  await expectText(page, '.facts .what').toContain('First seen');
  await button(page, 'Before').click();
  await expectText(page, '.panel .body').toContain('History starts here');

  await button(page, 'History').click();
  await button(page, 'Show older').click();
  await expect.poll(() => page.locator('.versions strong').count()).toBe(206);
  await cluster.ok('DELETE', path);
  await recorded(`namespace=${elders}&kind=cm`, 206);
  await button(page, 'Refresh').click();
  await expectText(page, '.versions li:first-child strong').toBe('Deleted');
  // The deletion is the only change in the range.
  await mark(page, /^Deleted/).click();
  await button(page, 'Diff').click();
  await button(page, 'Previous change').click();
  await expectText(page, '.fields ins').toBe('v205');
});

test('marks keep their order, revisions lead to their bundle, and a Secret cannot be restored', async () => {
  const namespace = await cluster.namespace();
  const input = `{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: ${namespace}}, stringData: {a: hunter2}}`;
  const applied = await tidemark.cli(['apply', 'keys', '-f', '-', '--wait', '-m', MARKUP], { input });
  expect(applied.code, applied.stderr).toBe(0);
  for (const count of [3, 5]) {
    await cluster.ok('DELETE', `/api/v1/namespaces/${namespace}/secrets/key`);
    await eventually(async () =>
      expect((await recorded(`namespace=${namespace}&kind=secret`, count)).at(-1).write).toBeDefined(),
    );
  }
  const page = await open('view=timeline&since=1h&bundle=keys', { colorScheme: 'dark' });
  const replies: Promise<string>[] = [];
  page.on('response', (reply) => replies.push(reply.text().catch(() => '')));
  const shapes = () => page.locator('.row .shape').evaluateAll((all) => all.map((one) => one.classList[1]).join(' '));
  await expect.poll(shapes).toBe('applied deleted repair deleted repair');
  await mark(page, /^Deleted/)
    .first()
    .click();
  await expectText(page, '.panel .body').toContain('cannot be restored');
  expect(await button(page, 'Download').count()).toBe(0);
  expect((await Promise.all(replies)).join()).not.toMatch(/hunter2|aHVudGVyMg/);
  await expectAccessible(page);
  await button(page, 'Close').click();

  const flag = page.locator('.ruler').getByRole('link', { name: /^Revision 1 of keys/ });
  await expect.poll(() => flag.textContent()).toContain(MARKUP);
  await expectFitsPhone(page);
  const { width, height } = (await page.locator('.mark .target').last().boundingBox())!;
  expect([width, height]).toEqual([44, 44]);
  await expect.poll(shapes).toMatch(/ repair$/);
  await flag.press('Enter');
  await expect.poll(() => viewOf(page)).toMatchObject({ view: 'bundle', bundle: 'keys' });
});

test('a user is named, with doubt where there is some, and can be filtered by', async () => {
  const namespace = await cluster.namespace();
  // These are the events that the API server would send. Without its reply, a write is matched only by time.
  const write = async (username: string, name: string, hasReply: boolean) => {
    const requestReceivedTimestamp = rfc3339(Date.now());
    const reply = await cluster.ok('POST', mapsOf(namespace), { metadata: { name }, data: { a: 'b' } });
    return {
      level: 'RequestResponse',
      stage: 'ResponseComplete',
      verb: 'create',
      requestURI: mapsOf(namespace),
      user: { username },
      userAgent: 'test',
      objectRef: { resource: 'configmaps', namespace, name },
      responseStatus: { code: 201 },
      responseObject: hasReply ? reply : undefined,
      requestReceivedTimestamp,
      stageTimestamp: rfc3339(Date.now()),
    };
  };
  const items = [await write(MARKUP, 'sure', true), await write('bob', 'unsure', false)];
  const authorization = `Bearer ${await tidemark.newToken({ role: 'audit', clusters: ['prod'] })}`;
  const batch = { apiVersion: 'audit.k8s.io/v1', kind: 'EventList', items };
  await tidemark.request('POST', '/v1/clusters/prod/audit', batch, { authorization });
  await recorded(`namespace=${namespace}&kind=cm`, 2);

  const page = await open(`view=timeline&since=1h&namespace=${namespace}`);
  await mark(page, /\/sure .*, by <img/).click();
  await expectText(page, '.facts').toContain(`By ${MARKUP}, through test`);
  await type(page, 'User', 'bob');
  await expectText(page, '.row .name').toBe(`${namespace}/unsure`);
  await mark(page, /by probably bob/).click();
  await expectText(page, '.facts').toContain('By probably bob');
});

test('a change made while the forwarder was away shows its span, also in a range that ends before the return', async () => {
  const namespace = await cluster.namespace();
  await tidemark.local.forwarders.get('prod')!.stop();
  const left = Date.now();
  await cluster.ok('POST', mapsOf(namespace), { metadata: { name: 'meanwhile' } });
  const range = `since=${rfc3339(left)}&until=${rfc3339(Date.now() + 1000)}`;
  const page = await open('view=timeline&since=2020-01-01T00:00:00Z&until=2020-01-02T00:00:00Z');
  // An absence of five seconds or less counts as a watch's renewal.
  await sleep(left + 5100 - Date.now());
  tidemark.local.forwarders.set('prod', tidemark.local.forward('prod', cluster.client));
  await recorded(`namespace=${namespace}&kind=cm`, 1);

  await page.goto(`${ui.origin}/#view=timeline&namespace=${namespace}&kind=cm&${range}`);
  await mark(page, /^Created: .*meanwhile between 20.* and /).click();
  await expectText(page, '.facts').toMatch(/between 20[\d :-]+ and [\d :-]+ Asia.*while the forwarder was away/s);
  expect(await page.locator('.axis .gap').count()).toBe(1);
  await page.getByText('1 gap in the record').click();
  expect(await page.locator('.caveats').innerText()).not.toMatch(/\dT\d|warning/);
  await button(page, 'History').click();
  await expectText(page, '.versions').toContain('between');
  await expectAccessible(page);
  await expectFitsPhone(page);

  await page.goto(`${ui.origin}/#view=timeline&name=nothing&kind=cm&${range}`);
  await expectText(page, '.rows').toMatch(/^This range is not fully recorded/);
});

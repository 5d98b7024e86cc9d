import { execFile } from 'node:child_process';
import { createServer } from 'node:http';
import { promisify } from 'node:util';
import type { Browser, BrowserContextOptions, Page, Route } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { closeServer, listenOnLoopback } from '../../lib/common/listen.ts';
import { HOUR } from '../../lib/common/time.ts';
import { canary, configMap, newBundle, prod, tidemark, useFleet, web } from '../rollouts/fleet.ts';
import { eventually } from '../support/eventually.ts';
import { CLI, cliEnv } from '../support/tidemark.ts';
import { startUi, type Ui } from '../support/ui.ts';
import { button, expectAccessible, expectFitsPhone, expectText, openTab, startBrowser, viewOf } from './browser.ts';

const MARKUP = `<img src=x onerror=alert(1)> it's "$(false)"`;
const COMMIT = '5f3a9c1e7b2d'.padEnd(40, '0');
const stages = ['env=canary'];

let browser: Browser;
let ui: Ui;

useFleet(['events', 'secrets', 'roles', 'persistentvolumeclaims']);
beforeAll(async () => {
  [browser, ui] = await Promise.all([startBrowser(), startUi(tidemark.config)]);
});
afterAll(() => Promise.all([browser?.close(), ui?.stop()]));

const open = (view: string, token = ui.secret, options?: BrowserContextOptions) =>
  openTab(browser, `${ui.origin}/#token=${token}&view=bundle&bundle=${view}`, options);
const opener = (page: Page, name: string) => page.getByRole('button', { name }).and(page.locator('[aria-haspopup]'));
const focused = (page: Page) => page.evaluate(`document.activeElement.ariaLabel ?? document.activeElement.textContent`);
const shownCommand = (page: Page) => page.locator('dialog .command code').innerText();
const secret = (password: string) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: 'login' },
  stringData: { user: 'hush-ann', password },
});

/** Runs a command as if it had been pasted into a shell. */
function paste(command: string) {
  const script = `tidemark() { "$NODE" "$CLI" "$@"; }; ${command}`;
  return promisify(execFile)('bash', ['-c', script], {
    env: { ...cliEnv(tidemark.config), NODE: process.execPath, CLI },
  });
}

/** Checks the page as it is, and then dark and on a phone. */
async function expectUsable(page: Page) {
  await expectAccessible(page);
  await page.emulateMedia({ colorScheme: 'dark' });
  await expectFitsPhone(page);
  await expectAccessible(page);
}

describe('a bundle', () => {
  let shop: Awaited<ReturnType<typeof newBundle>>;
  beforeAll(async () => {
    shop = await newBundle();
    const role = {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'Role',
      metadata: { name: '<img src=x onerror=alert(2)>' },
    };
    const lines = (changed: string) =>
      Array.from({ length: 300 }, (_, i) => (i === 150 ? changed : `line ${i}`)).join('\n');
    const fillers = Array.from({ length: 8 }, (_, i) => configMap(`filler-${i}`));
    const from = (remote: string, message: string) => ({ message, git: { commit: COMMIT, remote, dirty: false } });
    const first = [...fillers, configMap('long', lines('old')), secret('hush-1'), web('app:1')];
    await shop.apply(first, {}, undefined, from('https://git.test/team/shop.git', 'Open the shop'));
    await shop.reportInProd('app:1');
    await shop.until({ state: 'InSync', health: 'Healthy' });
    const second = [...fillers, configMap('long', lines('new')), secret('hush-2'), role];
    // Evidence is gathered once, so the deadline must leave a busy machine time to record the pod's fault.
    const bad = web('app:does-not-exist', { progressDeadlineSeconds: 10 });
    await shop.apply([...second, bad], { rollout: { stages } }, undefined, from('javascript:alert.call', MARKUP));
    await shop.until({ rollout: { failure: { evidence: {} } } });
  });

  test('shows where its rollout failed and the worst objects first, and leads to the timeline', async () => {
    const page = await open(shop.name);
    await expectText(page, '.stages > li').toMatch(
      /Stage 1\s+env=canary\s+Failed.*canary\s+Halted.*\/web is Degraded.*Stage 2\s+the rest\s+Not started.*prod\s+Keeps revision 1/s,
    );
    await expectText(page, '.failed-rollout').toMatch(
      /containers\[name=web\]\.image\s+app:1\s+app:does-not-exist.*Failing pods.*(ImagePullBackOff|ErrImagePull)/s,
    );
    await expectText(page, '.objects li:first-child').toMatch(/^Deployment \S+\/web\s+In sync\s+Degraded/);
    await expectText(page, '[aria-label=Objects] summary').toMatch(/^canary\s+Halted/);
    await button(page, '2 more objects').first().waitFor();
    await expectText(page, '.revision').toMatch(
      /^2\s+<img src=x.*5f3a9c1e7b2d of javascript:alert.call.*Failed.*1\s+Open the shop\s+local /s,
    );
    expect(await page.locator('.revision-facts a').allInnerTexts()).toEqual(['https://git.test/team/shop.git']);
    expect(await page.locator('main img').count()).toBe(0);
    const pods = await paste(await page.locator('.failed-rollout .command code').innerText());
    expect(pods.stdout).toMatch(/ImagePullBackOff|ErrImagePull/);
    await expectUsable(page);

    await page
      .locator('.failed-rollout li', { hasText: 'was changed' })
      .getByRole('link', { name: 'Deployment' })
      .press('Enter');
    await page
      .getByRole('gridcell', { name: /Deployment \S+\/web/ })
      .first()
      .waitFor();
    const { view: _view, cluster, ...query } = viewOf(page);
    expect({ cluster, ...query }).toMatchObject({ cluster: 'canary', namespace: shop.name, name: 'web' });
    const { body } = await tidemark.request(
      'GET',
      `/v1/clusters/canary/changes?${new URLSearchParams(query).toString()}`,
    );
    expect(JSON.stringify(body.items)).toContain('app:does-not-exist');
    await page.goto(page.url().replace(/#.*/, `#view=bundle&bundle=${shop.name}`));
    await page.locator('.part', { hasText: 'Failing pods' }).getByRole('link').first().click();
    await page
      .getByRole('gridcell', { name: /^Created: Pod/ })
      .first()
      .waitFor();
  });

  test('compares two revisions as hunks, in a link, with no value of a Secret', async () => {
    const viewer = await tidemark.newToken({ role: 'viewer' });
    const page = await open(shop.name, viewer);
    const reply = page.waitForResponse(/comparison/);
    await page.getByRole('link', { name: 'Changes in revision 2' }).press('Enter');
    expect(await (await reply).text()).not.toMatch(/hush|aHVzaC/);
    await expectText(page, '.compared').toMatch(
      /long\s+Changed.*line 149\s+old\s+new\s+line 151.*login\s+Changed\s+Values that are never shown have changed: stringData.password\n.*<img src=x onerror=alert\(2\)>\s+Added.*Clusters and flags.*env=canary/s,
    );
    expect(await page.locator('.comparison').innerText()).not.toContain('line 140');
    await expect.poll(() => focused(page)).toBe('Compare revisions');

    await page.getByLabel('From', { exact: true }).fill('2');
    await page.getByLabel('To', { exact: true }).fill('1');
    await page.keyboard.press('Enter');
    await expectText(page, '.compared').toMatch(/alert\(2\)>\s+Removed/);
    await page.reload();
    await expectText(page, '.comparison').toContain('From revision 2 to 1, 4 manifests differ.');
    await expectUsable(page);
  });

  test.for([
    [{ role: 'viewer' }, []],
    [{ role: 'reviewer' }, []],
    [{ role: 'operator', clusters: ['prod'] }, ['Pause…']],
    [{ role: 'operator', clusters: ['prod'], namespaces: ['other', 'OWN'] }, []],
    [{ role: 'operator', namespaces: ['OWN'] }, ['Roll back…', 'Pause…', 'Roll back…']],
  ] as const)('offers %j only %j', async ([details, buttons]) => {
    const page = await open(
      shop.name,
      await tidemark.newToken(JSON.parse(JSON.stringify(details).replace('OWN', shop.name))),
    );
    const isPartial = 'clusters' in details;
    await expectText(page, '.who').toBe(details.role);
    await expectText(page, 'main').toContain(isPartial ? 'This is only a part of the bundle' : 'Open the shop');
    expect(await page.locator('[aria-haspopup]').allInnerTexts()).toEqual(buttons);
    expect((await page.locator('main').innerText()).includes('canary')).toBe(!isPartial);
  });

  // This comes last, because it makes a revision.
  test('does not offer to go back to the revision that failed', async () => {
    await paste(`tidemark rollback ${shop.name}`);
    const page = await open(shop.name);
    await opener(page, `Roll back ${shop.name}`).click();
    await expectText(page, 'dialog').toMatch(/The previous revision, 2, failed.*under Revisions/);
    expect(await button(page, 'Roll back').getAttribute('aria-disabled')).toBe('true');
  });
});

describe('an action', () => {
  test('pauses and resumes by keyboard, as its commands do', async () => {
    const shop = await newBundle();
    await shop.apply([configMap('flags'), secret('hush-1')]);
    await shop.until({ state: 'InSync' });
    const pauses = async () =>
      (await shop.status()).pauses.map(({ since, until, ...rest }) => ({ ...rest, lasts: until - since }));
    const page = await open(shop.name);
    await opener(page, 'Pause').press('Enter');
    await expect.poll(() => focused(page)).toBe(`Pause the bundle ${shop.name}`);
    await page.keyboard.press('Escape');
    await page.locator('dialog').waitFor({ state: 'detached' });
    await page.keyboard.press('Enter');
    await page.locator('dialog').waitFor();
    for (const key of ['Tab', 'Tab', 'End', 'Tab', '2', 'Tab']) await page.keyboard.press(key);
    await page.keyboard.insertText(MARKUP);
    await expectText(page, 'dialog code').toContain(`pause ${shop.name} --cluster prod --for 2h --reason '<img`);
    const pause = await shownCommand(page);
    await expectUsable(page);
    expect(await pauses()).toEqual([]);
    await page.keyboard.press('Enter');
    await expect.poll(() => focused(page)).toBe('Close');
    await page.keyboard.press('Enter');
    await expectText(page, '.bundle-notices').toContain(MARKUP);
    expect(await focused(page)).toBe(`Pause the bundle ${shop.name}`);
    const made = await pauses();
    expect(made).toMatchObject([{ bundle: shop.name, cluster: 'prod', reason: MARKUP, lasts: 2 * HOUR }]);

    // Someone ends that pause and makes their own, while the dialog still shows the first.
    await opener(page, 'Resume').click();
    await paste(`${await shownCommand(page)} && ${pause}`);
    expect(await pauses()).toEqual(made);
    await button(page, 'Resume').click();
    await expectText(page, '.outcome').toContain('Refused. The pause has been replaced');
    await button(page, 'Close').click();

    await prod.ok('PATCH', shop.configMapPath('flags'), { data: { value: 'by hand' } });
    await prod.ok('PATCH', `/api/v1/namespaces/${shop.name}/secrets/login`, { stringData: { password: 'hush-2' } });
    await eventually(async () =>
      expect((await shop.status()).clusters[1].objects.map(({ lastKnown }) => lastKnown)).toEqual([
        'Drifted',
        'Drifted',
      ]),
    );
    await paste(`tidemark pause ${shop.name} --for 30m`);
    await page.reload();
    await expectText(page, '.values').toMatch(/data\.value\s+wanted "1"\s+live "by hand"/);
    await expectText(page, '.advice').toContain('This is undone when writing resumes');
    await expectUsable(page);

    // A second pause hides the drift from the dry run, and ends while the dialog is open.
    await opener(page, `Resume the bundle ${shop.name} in prod`).click();
    await expectText(page, 'dialog').toMatch(/Also, the bundle \S+ is paused by .*Nothing to write/s);
    await paste(`tidemark resume ${shop.name}`);
    await button(page, 'Resume').click();
    await expectText(page, '.outcome').toContain(`Refused. The pause of the bundle ${shop.name} has ended`);
    expect(await pauses()).toEqual(made);
    await page.reload();

    await page.route(/pauses\/diffs/, (route) => route.abort(), { times: 1 });
    await opener(page, 'Resume').click();
    await expectText(page, 'dialog').toContain('Could not load the dry run');
    expect(await button(page, 'Resume').getAttribute('aria-disabled')).toBe('true');
    const json = { state: 'failed', error: 'no route to the cluster' };
    await page.route(/\/jobs\//, (route) => route.fulfill({ json }), { times: 1 });
    await button(page, 'Try again').click();
    await expectText(page, 'dialog').toMatch(/prod could not be compared. No route.*though 1 dry run failed/s);
    expect(await page.locator('.tally').count()).toBe(0);
    await button(page, 'Resume').click();
    await expect.poll(() => page.evaluate('document.activeElement.type')).toBe('checkbox');
    await button(page, 'Cancel').click();

    await opener(page, 'Resume').click();
    await expectText(page, '.tally').toBe('Change: 2');
    for (const diff of await page.locator('dialog summary').all()) await diff.click();
    await expectText(page, '.effects del').toContain('value: by hand');
    expect(await page.locator('dialog').innerText()).not.toMatch(/hush|aHVzaC/);
    await button(page, 'Resume').click();
    await expectText(page, '.outcome').toContain('in prod is resumed');
    await eventually(async () => expect(await shop.valueIn(prod, 'flags')).toBe('1'));
    await opener(page, 'Resume').waitFor({ state: 'detached' });
    await page.keyboard.press('Escape');
    await expect.poll(() => focused(page)).toBe(shop.name);
  });

  test('promotes only the revision and the stage that it showed, and once', async () => {
    const shop = await newBundle();
    const hook = {
      ...configMap('migrate'),
      metadata: { name: 'migrate', annotations: { 'argocd.argoproj.io/hook': 'PreSync' } },
    };
    const soaking = (stage: number) => shop.until({ rollout: { phase: 'Soaking', stage } });
    const ship = async (value: string) => {
      await shop.apply([configMap('flags', value), hook], { rollout: { stages, soakMs: HOUR } });
      await soaking(1);
    };
    const refuses = async (why: RegExp) => {
      await button(page, 'Promote').click();
      await expectText(page, '.outcome').toMatch(why);
      await button(page, 'Close').click();
    };
    await ship('1');
    const page = await open(shop.name);
    const started = page.waitForResponse(/rollback\/diffs/);
    await opener(page, 'Promote').click();
    expect((await (await started).json()).jobs).toMatchObject([{ cluster: 'prod' }]);
    await expectText(page, 'dialog').toMatch(
      /goes to prod.*cuts short the soak.*Run hook\s+ConfigMap \S+migrate\s+prod.*Create\s+ConfigMap \S+flags\s+prod/s,
    );
    await ship('2');
    await expectText(page, '.phase').toContain('Revision 2 is healthy at stage 1');
    await refuses(/Refused. Revision 2 .* is the current one, and not 1/);

    await opener(page, 'Promote').click();
    const command = await shownCommand(page);
    expect(command).toBe(`tidemark promote ${shop.name} --if-revision 2 --if-stage 1`);
    await paste(command);
    await soaking(2);
    await expectText(page, '.stages').toMatch(
      /Passed.*Stage 2\s+the rest\s+Soaking\s+1 of 1 done · soaks for another/s,
    );
    await refuses(/is at stage 2 of 2 \(the rest\), and not at stage 1/);

    await ship('3');
    await expectText(page, '.phase').toContain('Revision 3 is healthy at stage 1');
    await opener(page, 'Promote').click();
    await shownCommand(page);
    await expectUsable(page);
    expect(await shop.valueIn(prod, 'flags')).toBe('2');
    // The hook of revision 2 is still there, and is deleted first.
    await page.getByLabel('Delete 1 object').check();
    await button(page, 'Promote').dblclick();
    await expectText(page, '.outcome').toContain('revision 3 is at stage 2 of 2');
    await soaking(2);
    expect(await shop.valueIn(prod, 'flags')).toBe('3');
    expect(page.asked.filter((url) => url.includes('/promote'))).toHaveLength(3);
  });

  test('rolls back from the revision that it showed, and deletes only what was agreed', async () => {
    const shop = await newBundle({ clusters: ['canary'] });
    const claimPath = `/api/v1/namespaces/${shop.name}/persistentvolumeclaims/data`;
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    const claim = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data' }, spec };
    const ship = async (value: string) => {
      const { number } = await shop.apply([configMap('flags', value), configMap('extra'), claim], {
        prune: true,
        allowDelete: ['Namespace'],
      });
      await shop.until({ revision: number, state: 'InSync' });
    };
    const outcome = async () => {
      await eventually(async () => expect(await shop.valueIn(canary, 'extra')).toBeUndefined());
      const { number: _number, createdAt: _at, ...made } = (await shop.ok('GET', '/revisions')).revisions[0];
      return {
        made,
        flags: await shop.valueIn(canary, 'flags'),
        deleting: (await canary.ok('GET', claimPath)).metadata.deletionTimestamp,
      };
    };
    await shop.apply([configMap('flags')], { prune: true, allowDelete: ['PersistentVolumeClaim'] }, undefined, {
      message: 'Open the shop',
    });
    await ship('2');
    const page = await open(shop.name);
    await opener(page, `Roll back ${shop.name}`).click();
    await expectText(page, '.effects').toMatch(/^Delete\s+ConfigMap \S+extra.*Change\s+ConfigMap \S+flags/s);
    await expectText(page, '.effects').toMatch(/PersistentVolumeClaim \S+data.*--allow-delete/s);
    await expectText(page, '.effects ins').toContain('value');
    const command = await shownCommand(page);
    expect(command).toBe(`tidemark rollback ${shop.name} --to 1 --if-revision 2 --max-prune 1`);
    await expectUsable(page);
    await paste(command);
    const byCommand = await outcome();
    expect(byCommand).toMatchObject({
      made: { restores: 1, options: { allowDelete: [] } },
      flags: '1',
      deleting: undefined,
    });

    await ship('4');
    await button(page, 'Refresh').dispatchEvent('click');
    await expectText(page, '.overview').toContain('Revision 4');
    await page.getByLabel('Delete 1 object').check();
    const pressEscapeFirst = async (route: Route) => {
      for (let i = 0; i < 3; i++) await page.keyboard.press('Escape');
      await route.continue();
    };
    await page.route(/\/rollback\?/, pressEscapeFirst, { times: 1 });
    await button(page, 'Roll back').click();
    await expectText(page, 'dialog[open] .outcome').toMatch(/Refused.*is at revision 4.*--if-revision is 2/);
    await button(page, 'Close').click();

    await opener(page, 'Roll back to revision 1').click();
    await shownCommand(page);
    await button(page, 'Roll back').click();
    await expect.poll(() => page.evaluate('document.activeElement.type')).toBe('checkbox');
    expect((await shop.status()).revision).toBe(4);
    await page.keyboard.press('Space');
    await page.evaluate(`[1, 2].forEach(() => document.querySelector('dialog form').requestSubmit())`);
    await expectText(page, '.outcome').toBe('Rolled back to revision 1, as revision 5.');
    expect(await outcome()).toEqual(byCommand);
    expect(page.asked.filter((url) => url.endsWith('/rollback?'))).toHaveLength(2);

    await button(page, 'Close').click();
    await page.getByRole('link', { name: 'Changes in revision 2' }).click();
    await expect.poll(() => focused(page)).toBe('Compare revisions');
    await page.getByLabel('From', { exact: true }).fill('3');
    await ship('6');
    await button(page, 'Refresh').dispatchEvent('click');
    await page.getByRole('link', { name: 'Changes in revision 6' }).waitFor();
    expect(await page.evaluate('document.activeElement.value')).toBe('3');
  });

  test("is offered beside Fleet's problems and clusters, but not to a viewer", async () => {
    const shop = await newBundle();
    await shop.apply([configMap('flags')], { rollout: { stages, manual: true } });
    await shop.until({ rollout: { phase: 'AwaitingPromotion' } });
    const fleet = (token: string) => openTab(browser, `${ui.origin}/#token=${token}&filter=${shop.name}`);
    const viewer = await tidemark.newToken({ role: 'viewer' });
    const [page, viewed] = await Promise.all([fleet(ui.secret), fleet(viewer)]);
    const confirm = async (name: string, verb: string, outcome: string) => {
      await opener(page, name).click();
      await shownCommand(page);
      await button(page, verb).click();
      await expectText(page, '.outcome').toContain(outcome);
      await button(page, 'Close').click();
    };
    await expectText(viewed, '.who').toBe('viewer');
    await expectText(viewed, '.problem').toContain('Awaiting promotion');
    expect(await viewed.locator('[aria-haspopup]').count()).toBe(0);

    await confirm(`Promote ${shop.name}`, 'Promote', 'is at stage 2 of 2');
    await shop.until({ rollout: { phase: 'Finished' } });
    await page.getByLabel('Filter').fill('prod');
    await page.route(/\/pauses\?/, (route) => route.fulfill({ status: 502, body: 'no' }), { times: 1 });
    await confirm('Pause the cluster prod', 'Pause', 'may or may not have been made');
    await confirm('Pause the cluster prod', 'Pause', 'The cluster prod is paused');
    expect((await shop.status()).pauses).toMatchObject([{ cluster: 'prod' }]);
    await confirm('Resume the cluster prod', 'Resume', 'The cluster prod is resumed');
    expect((await shop.status()).pauses).toEqual([]);
  });

  test('does not end a pause that has been replaced, though its bundle is not there', async () => {
    const shop = await newBundle({ clusters: ['prod'] });
    await shop.apply([configMap('flags')]);
    const pause = (reason: string) => paste(`tidemark pause ${shop.name} --cluster canary --reason ${reason}`);
    await pause('first');
    onTestFinished(async () => {
      await paste(`tidemark resume ${shop.name} --cluster canary`);
    });
    const page = await openTab(browser, `${ui.origin}/#token=${ui.secret}`);
    await opener(page, `Resume the bundle ${shop.name} in canary`).click();
    await shownCommand(page);
    await pause('second');
    await button(page, 'Resume').click();
    await expectText(page, '.outcome').toMatch(/Refused. The pause has been replaced.*second/);
  });

  test('cannot be started by another site, even one that knows the secret', async () => {
    const shop = await newBundle({ clusters: ['prod'] });
    await shop.apply([configMap('flags', '1')]);
    await shop.apply([configMap('flags', '2')]);
    const target = `${ui.origin}/v1/bundles/${shop.name}/rollback`;
    const site = createServer((_, response) =>
      response
        .setHeader('content-type', 'text/html')
        .end(
          `<iframe src="${ui.link}"></iframe><form method="post" enctype="text/plain" action="${target}"><button>Win</button></form>`,
        ),
    );
    const port = await listenOnLoopback(site, { number: 0, isRequired: true });
    onTestFinished(() => closeServer(site));
    const own = await open(shop.name);
    await opener(own, 'Pause').waitFor();
    const other = await own.context().newPage();
    await other.goto(`http://127.0.0.1:${port}/`);
    const init = {
      method: 'POST',
      body: '{}',
      headers: { authorization: `Bearer ${ui.secret}`, 'content-type': 'application/json' },
    };
    const attempt = (page: Page, url: string, options: object) =>
      page.evaluate(
        `fetch(${JSON.stringify(url)}, ${JSON.stringify(options)}).then((reply) => reply.status, () => 'blocked')`,
      );
    expect(await attempt(other, target, init)).toBe('blocked');
    expect(await attempt(other, target, { ...init, mode: 'no-cors' })).toBe(0);
    expect(await attempt(other, `${ui.origin}/v1/whoami`, { headers: init.headers })).toBe('blocked');
    expect(other.frames().map((frame) => frame.url())).toEqual([other.url(), 'chrome-error://chromewebdata/']);
    await button(other, 'Win').click();
    await expectText(other, 'body').toContain('takes writes only from its own page');
    expect((await shop.status()).revision).toBe(2);
    expect(await attempt(own, target, init)).toBe(200);
  });
});

// Nobody touches the page in these tests. Its clock is moved on, so that they need not wait for each refresh.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startForward, tempFile } from '../cli/clusters/support.ts';
import { configMap } from '../reconcile/samples.ts';
import { sharedCluster, type TestCluster } from '../support/cluster.ts';
import { proxyCluster, type ClusterProxy } from '../support/fault-proxy.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { startUi, type Ui } from '../support/ui.ts';
import { applyQuickly } from './apply.ts';
import { expectAccessible, expectFitsPhone, expectText, openTab, startBrowser } from './browser.ts';

let browser: Browser, cluster: TestCluster, proxy: ClusterProxy, tidemark: TestTidemark, ui: Ui;

beforeAll(async () => {
  [browser, cluster] = await Promise.all([startBrowser(), sharedCluster()]);
  proxy = await proxyCluster(cluster);
  tidemark = await startTidemark({ clusters: { prod: proxy }, selection: { include: ['cm'] } });
  ui = await startUi(tidemark.config);
  await applyQuickly(tidemark, 'shop', [configMap('shop')], { namespace: await cluster.namespace() });
  await tidemark.idle();
});
afterAll(async () => {
  await Promise.all([browser?.close(), ui?.stop()]);
  await tidemark?.stop();
  await proxy?.stop();
});

async function openCalm(link: string) {
  const page = await openTab(browser, link, { hasClock: true });
  await expectText(page, '.verdict').toBe('No problems');
  return page;
}

function expectInTime(page: Page, selector: string) {
  const read = async () => {
    await page.clock.fastForward(5000);
    return (await page.locator(selector).allInnerTexts()).join('\n');
  };
  // oxlint-disable-next-line vitest/valid-expect -- The caller adds the matcher.
  return expect.poll(read, { interval: 200 });
}

test('old data looks old, while a request hangs and after many failures, until Tidemark answers', async () => {
  const page = await openCalm(ui.link);
  const colour = () => page.evaluate(`getComputedStyle(document.querySelector('.verdict .icon')).color`);
  const green = await colour();
  let release = () => {};
  const held = new Promise<void>((resolve) => (release = resolve));
  let failures = 0;
  await page.route(/\/bundles\?/, (route) => held.then(() => (failures++, route.fulfill({ status: 502, body: 'no' }))));
  await expectInTime(page, '[role=alert]').toMatch(/^Out of date.*has not answered since/);
  await page.getByRole('img', { name: 'Refreshing' }).waitFor();
  await expectText(page, '.freshness').toMatch(/^Updated \d\w+ ago/);
  expect(await colour()).not.toBe(green);
  release();
  await expectInTime(page, '[role=alert]').toMatch(/^Out of date.*HTTP 502/);
  await expect.poll(() => page.clock.fastForward(10_000).then(() => failures)).toBeGreaterThan(3);
  await page.unrouteAll({ behavior: 'wait' });
  await expectInTime(page, '[role=alert]').toBe('');
  await expect.poll(colour).toBe(green);
});

test('on return to Fleet, old data is grey but raises no alarm until its refresh is overdue', async () => {
  const page = await openCalm(ui.link);
  await page.getByRole('link', { name: 'Timeline', exact: true }).click();
  await page.locator('main.timeline').waitFor();
  await page.route(/\/bundles\?/, () => undefined);
  await page.clock.fastForward(60_000);
  await page.getByRole('link', { name: 'Fleet', exact: true }).click();
  await expectText(page, '.outdated').toMatch(/^Refreshing/);
  expect([await page.locator('.old').count(), await page.getByRole('alert').count()]).toEqual([1, 0]);
  await expectInTime(page, '[role=alert]').toMatch(/^Out of date.*has not answered since/);
});

test('an open bundle that is deleted says so, and leaves the rest fresh', async () => {
  await applyQuickly(tidemark, 'brief', [configMap('brief')], { namespace: await cluster.namespace() });
  const page = await openCalm(`${ui.link}&view=fleet&bundle=brief`);
  await expectText(page, '.open-bundle li').toContain('brief');
  expect((await tidemark.cli(['delete', 'brief', '--prune'])).code).toBe(0);
  await expectInTime(page, '.open-bundle').toMatch(/Could not load.*brief/s);
  await expectText(page, '.outdated').toBe('');
});

test('a revoked token clears the page, and the next token is shown nothing of it', async () => {
  const { secret, token } = (await tidemark.request('POST', '/v1/tokens', { name: 'brief', role: 'viewer' })).body;
  const page = await openCalm(`${ui.origin}/#token=${secret}`);
  await tidemark.request('DELETE', `/v1/tokens/${token.id}`);
  await expectInTime(page, 'body').toMatch(/^(?!.*shop).*Sign in.*not valid/s);
  await expectFitsPhone(page);
  await expectAccessible(page);
  await page.route(/\/v1\//, () => undefined);
  await page.getByLabel('Token').fill('another');
  await page.keyboard.press('Enter');
  await expectText(page, 'main').toMatch(/^Fleet\s+Loading the clusters…$/);
});

test('Tidemark being down, "ui" having stopped and "ui" having restarted are each named', async () => {
  const sockets: Socket[] = [];
  const wire = createServer((socket) => {
    const far = connect(Number(new URL(tidemark.endpoint).port), '127.0.0.1');
    for (const end of [socket, far]) sockets.push(end.on('error', () => undefined));
    socket.pipe(far).pipe(socket);
  });
  const cut = () => (wire.close(), sockets.forEach((socket) => socket.destroy()));
  onTestFinished(cut);
  await once(wire.listen(0, '127.0.0.1'), 'listening');
  const { port } = wire.address() as AddressInfo;
  const config = `${tidemark.config}.wired`;
  writeFileSync(
    config,
    JSON.stringify({ endpoint: `https://127.0.0.1:${port}`, token: tidemark.token, ca: tidemark.ca }),
  );
  let own = await startUi(config);
  onTestFinished(async () => expect(await own.stop()).toBe(0));
  const page = await openCalm(`${own.link}&filter=shop`);

  cut();
  await page.reload();
  await expectText(page, 'main').toMatch(new RegExp(`^Tidemark is not answering.*127.0.0.1:${port}`, 's'));
  await expectFitsPhone(page);
  await expectAccessible(page);
  wire.listen(port, '127.0.0.1');
  await expectText(page, '.verdict').toBe('No problems');

  await own.stop();
  await expectInTime(page, '[role=alert]').toContain('"tidemark ui" may have been stopped');
  own = await startUi(config, ['--no-open', '--port', new URL(own.origin).port]);
  await expectInTime(page, '[role=alert]').toMatch(/^"tidemark ui" was restarted/);
  await page.getByLabel('Token').fill(own.link);
  await page.keyboard.press('Enter');
  await expect.poll(() => page.getByLabel('Filter').inputValue()).toBe('shop');
});

test('a frozen API server and a separate forwarder that went away are told apart, and both return', async () => {
  await tidemark.request('PUT', '/v1/clusters/edge', {});
  const env = {
    TIDEMARK_ENDPOINT: tidemark.endpoint,
    TIDEMARK_TOKEN: await tidemark.newToken({ role: 'forwarder', clusters: ['edge'] }),
    TIDEMARK_CA_FILE: tempFile(tidemark.ca),
  };
  const forward = () =>
    startForward(['forward', '--cluster=edge', '--kubeconfig', cluster.kubeconfig, '--include=cm'], env);
  const forwarder = await forward();
  await forwarder.ready();
  const page = await openCalm(ui.link);

  proxy.inject(() => true, { silent: true });
  proxy.cutAll();
  await forwarder.stop();
  await expectInTime(page, '.problem h3').toMatch(/^prod\s+API server down\s+edge\s+Forwarder silent$/);
  await expectText(page, '.problem:first-child').toMatch(
    /API server does not answer.*unknown here: shop.*doctor --cluster prod/s,
  );
  await expectInTime(page, '.matrix td').toMatch(/^Unknown\s+Health unknown · r1$/);

  proxy.liftAll();
  proxy.cutAll();
  await forward();
  await expectInTime(page, '.overview').toMatch(/^No problems\s+Clusters recording\s+2\/2\s+Bundles in sync\s+1\/1/);
});

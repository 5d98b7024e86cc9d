// One pass over each view in Firefox. The other files have the details, in Chromium.
import { expect, onTestFinished, test } from 'vitest';
import { configMap } from '../reconcile/samples.ts';
import { sharedCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startTidemark } from '../support/tidemark.ts';
import { startUi } from '../support/ui.ts';
import { applyQuickly } from './apply.ts';
import { expectAccessible, expectFitsPhone, expectText } from './browser.ts';
import { openFirefox } from './firefox.ts';

const [ENTER, ARROW_LEFT] = ['\ue007', '\ue012'];

test('each view works in Firefox', async () => {
  const [page, cluster] = await Promise.all([openFirefox(), sharedCluster()]);
  const namespace = await cluster.namespace();
  const tidemark = await startTidemark({ clusters: { prod: cluster }, selection: { include: ['cm'] } });
  onTestFinished(() => tidemark.stop());
  const ui = await startUi(tidemark.config);
  onTestFinished(async () => expect(await ui.stop()).toBe(0));
  await applyQuickly(tidemark, 'shop', [configMap('flags')], { namespace });
  await tidemark.idle();
  await tidemark.request('PUT', '/v1/pauses', { bundle: 'shop' });
  await cluster.ok('PATCH', `/api/v1/namespaces/${namespace}/configmaps/flags`, { data: { a: 'by hand' } });
  await eventually(async () =>
    expect((await tidemark.request('GET', '/v1/bundles/shop')).body.clusters[0].reason).toContain('differs'),
  );

  await page.setViewportSize({ width: 1360, height: 800 });
  await page.goto(ui.origin);
  await page.click('#token');
  await page.type(ui.secret + ENTER);
  await expectText(page, '.values').toMatch(/wanted "1"\s+live "by hand"/);
  await expectAccessible(page);

  await page.evaluate(`document.querySelector('.matrix td a').focus()`);
  await page.type(ARROW_LEFT + ENTER);
  await expect.poll(() => page.evaluate('location.hash')).toBe('#view=bundle&bundle=shop');
  await expectText(page, 'main').toMatch(/shop.*flags/s);
  await expectAccessible(page);
  await page.evaluate('history.back()');
  await expect.poll(() => page.evaluate('document.activeElement.innerText')).toMatch(/^shop\s+Paused/);

  await page.click('.problem .objects a');
  await expectText(page, '.summary').toMatch(/1 object\s+2 changes$/);
  await page.evaluate(`document.querySelector('.timeline [role=grid]').focus()`);
  await page.type(ENTER);
  await expectText(page, '.panel h2').toContain('flags');
  await page.click('[aria-label="Next change"]');
  await expectText(page, '.panel').toContain('by hand');
  await expectAccessible(page);

  await page.click('nav a');
  await expectText(page, '.verdict').toBe('2 problems');
  await expectFitsPhone(page);
});

import axe from 'axe-core';
import type { Browser, BrowserContextOptions, Page } from 'playwright-core';
import { expect, onTestFinished } from 'vitest';

export { startBrowser } from './launch.ts';

/**
 * A tab with nothing stored. The test fails if the page throws, breaks its policy, opens a dialog or asks another host:
 * each is a line of `faults`. With `hasClock`, the test can move the page's clock on.
 */
export async function openTab(
  browser: Browser,
  url: string,
  { hasClock, ...options }: BrowserContextOptions & { hasClock?: boolean } = {},
) {
  const context = await browser.newContext({
    viewport: { width: 1360, height: 800 },
    timezoneId: 'Asia/Kolkata',
    permissions: ['clipboard-read', 'clipboard-write'],
    ...options,
  });
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();
  const faults: string[] = [];
  const requests: string[] = [];
  await page.exposeFunction('reportViolation', (directive: string) => faults.push(`violated ${directive}`));
  await page.addInitScript(`addEventListener('securitypolicyviolation', (e) => reportViolation(e.violatedDirective))`);
  page.on('pageerror', (error) => faults.push(`threw ${error.message}`));
  page.on('dialog', (dialog) => faults.push(`dialog ${dialog.message()}`) && void dialog.dismiss());
  page.on('request', (request) => {
    requests.push(request.url());
    if (new URL(request.url()).origin !== new URL(url).origin) faults.push(`asked ${request.url()}`);
  });
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  if (hasClock) await page.clock.install();
  await page.goto(url);
  return Object.assign(page, { faults, asked: requests });
}

/** Waits for the text of what `selector` finds: `await expectText(page, '.summary').toContain('3 objects')`. */
export function expectText(page: Page, selector: string) {
  // oxlint-disable-next-line vitest/valid-expect -- The caller adds the matcher.
  return expect.poll(async () => (await page.locator(selector).allInnerTexts()).join('\n'));
}

export function viewOf(page: Page): Record<string, string> {
  return Object.fromEntries(new URLSearchParams(new URL(page.url()).hash.slice(1)));
}

export function button(page: Page, name: string) {
  return page.getByRole('button', { name, exact: true });
}

/** Runs axe-core's WCAG 2.2 AA and best-practice rules on what the page shows now, in its present colour scheme. */
export async function expectAccessible(page: Page) {
  if (!(await page.evaluate(`'axe' in window`))) await page.evaluate(`${axe.source};0`);
  const tags = ['wcag2a', 'wcag2aa', 'wcag21a', 'wcag21aa', 'wcag22aa', 'best-practice'];
  const options = { runOnly: tags, preload: false, resultTypes: ['violations'] };
  const violations = await page.evaluate(`axe.run(${JSON.stringify(options)}).then(({ violations }) =>
    violations.flatMap(({ id, nodes }) => nodes.map((node) => id + ' at ' + node.target + ': ' + node.failureSummary)))`);
  expect(violations).toEqual([]);
}

/**
 * Narrows the page to 320 px, and leaves it so. It must not scroll sideways, and each control must be 44 px each way,
 * or have a label that is. As in WCAG, a link within a line of text is exempt. So is what `except` selects.
 */
export async function expectFitsPhone(page: Page, except = ':not(*)') {
  await page.setViewportSize({ width: 320, height: 640 });
  const misfits = `[
    ...[document.documentElement, ...document.querySelectorAll('main, dialog[open]')]
      .filter((each) => each.scrollWidth > each.clientWidth)
      .map((each) => each.localName + ' is ' + each.scrollWidth + ' px wide'),
    ...[...document.querySelectorAll('a[href], button, input, select, textarea, summary')]
      .filter((each) => each.checkVisibility() && !each.closest(${JSON.stringify(except)}))
      .filter((each) => getComputedStyle(each).display !== 'inline' || each.parentNode.textContent === each.textContent)
      .map((each) => [each, (each.closest('label') ?? each).getBoundingClientRect()])
      .filter(([, { width, height }]) => Math.min(width, height) < 43.5)
      .map(([each, { width, height }]) => each.outerHTML.slice(0, 120) + ' is ' + width + ' by ' + height),
  ]`;
  await expect.poll(() => page.evaluate(misfits), { timeout: 3000 }).toEqual([]);
}

// Measures the status of a large fleet, and the page that shows it.
import type { ChildProcess } from 'node:child_process';
import pMap from 'p-map';
import type { Page } from 'playwright-core';
import { putCluster } from '../lib/clusters/clusters.ts';
import type { FleetStatus } from '../lib/contract/status.ts';
import type { JsonObject } from '../lib/kube/json.ts';
import { dollarsFor, type Usage } from '../lib/service/clusters/cost.ts';
import { applyQuickly } from '../test/web/apply.ts';
import { startBrowser } from '../test/web/launch.ts';
import type { FleetApiSettings } from './roles/fleet-api.ts';
import { clientOf, startCluster } from './support/cluster.ts';
import { peakMemory, processorSeconds, startRole } from './support/processes.ts';
import { figure, median, ms, progress, timed, type Report } from './support/report.ts';
import { until, type Scope } from './support/scope.ts';
import { startStack, type Stack } from './support/stack.ts';

const [CLUSTERS, BUNDLES] = [100, 200];
const TARGET_MB = 512;
/** Node sizes its heap by the machine's memory, which is far more than the function's. */
const HEAP = ['--max-old-space-size=400', '--max-semi-space-size=16'];

interface FleetApi {
  child: ChildProcess;
  server: string;
  used: () => Promise<Usage>;
}

export async function fleet(scope: Scope, report: Report): Promise<void> {
  const cluster = await startCluster(scope);
  const stack = await startStack(scope, cluster.client);
  const flags = ['--include=cm', '--include=deploy', '--heartbeat=2s', '--window=1s'];
  const forwarder = await stack.forward(scope, 'live', cluster, flags);
  const settings = { access: { type: 'local', server: cluster.client.server }, labels: { fleet: 'y' } } as const;
  await putCluster(stack.runtime.services, 'live', settings);
  await applyBundles(stack);
  const seen = stack.captured.length;
  await until(
    'two heartbeats have come',
    () => stack.captured.slice(seen).filter(({ DetailType }) => DetailType === 'heartbeat').length > 1,
  );
  const now = Date.now();
  forwarder.kill();
  await until('the queues are empty', stack.isIdle);

  // Each reading gets a new process, so that its caches are cold and its peak memory is its own.
  const startApi = async (): Promise<FleetApi> => {
    const { child, ask } = startRole(scope, 'fleet-api', HEAP);
    const port = await ask<number>({ ...stack.apiSettings, clusters: CLUSTERS, now } satisfies FleetApiSettings);
    return { child, server: `https://127.0.0.1:${port}`, used: () => ask<Usage>('usage') };
  };
  const [paged, single, browser] = await Promise.all([startApi(), startApi(), startBrowser()]);
  scope.defer(() => browser.close());
  const page = await browser.newPage({ ignoreHTTPSErrors: true });
  page.setDefaultTimeout(300_000);
  const row = (work: string, ours: number, theirs: number, show: (value: number) => string, atMost?: number): void =>
    report({ work, tidemark: show(ours), peer: `in one request: ${show(theirs)}`, result: ours / theirs, atMost });

  const client = clientOf({ server: single.server, ca: stack.apiSettings.tls.cert, token: stack.admin.token });
  scope.defer(() => client.close());
  const idle = processorSeconds(single.child);
  let body = '';
  const whole = await timed(async () => {
    body = (await client.send({ path: '/v1/bundles', timeoutMs: 300_000 })).body.toString();
  });
  checkReply(body);
  progress(`one request: ${ms(whole)}, ${figure(processorSeconds(single.child) - idle)} s of processor time`);

  // Run from source, the api builds the page at its first request.
  await page.goto(paged.server);
  await page.goto('about:blank');
  const start = performance.now();
  await page.goto(`${paged.server}/#token=${stack.admin.token}`);
  await page.locator('.matrix').waitFor();
  row('Fleet, the first screen', performance.now() - start, whole, ms, 0.25);
  await page.locator('.verdict', { hasText: new RegExp(`^${BUNDLES} problems$`) }).waitFor();
  row('Fleet, all read', performance.now() - start, whole, ms);
  const times = await page.evaluate<number[]>(
    `performance.getEntriesByType('resource').filter(({ name }) => name.includes('/bundles?')).map((one) => one.duration)`,
  );
  row(`The slowest of its ${times.length} requests`, Math.max(...times), whole, ms, 0.25);
  const megabytes = (value: number): string => `${figure(value)} MB`;
  const peak = peakMemory(paged.child);
  row(`Peak memory (target: < ${TARGET_MB} MB)`, peak, peakMemory(single.child), megabytes);
  const [used, usedOnce] = await Promise.all([paged.used(), single.used()]);
  row('Table requests', used.tableRequests, usedOnce.tableRequests, figure);
  row('Read units', used.readUnits, usedOnce.readUnits, figure);
  row('Dollars for 1,000 readings, without Lambda', 1000 * dollarsFor(used, 0), 1000 * dollarsFor(usedOnce, 0), figure);
  progress(`the whole reply: ${megabytes(body.length / 1e6)}`);
  await timePage(page, report, body);
}

/** A reply that judged nothing would be quick. */
function checkReply(body: string): void {
  const cells = (JSON.parse(body) as FleetStatus).bundles.flatMap(({ clusters }) => clusters);
  const odd = cells.find(
    ({ counts, objects }) =>
      counts.InSync !== 5 || objects[0]?.health !== 'Progressing' || /history|exist/.test(objects[0].healthReason),
  );
  if (odd !== undefined || cells.length !== CLUSTERS * BUNDLES) {
    throw new Error(`${cells.length} cells, and one is ${JSON.stringify(odd)}`);
  }
}

/** Each has a Deployment and four ConfigMaps. No controller runs, so every Deployment is a problem for the page to list. */
async function applyBundles({ admin, isIdle }: Stack): Promise<void> {
  const apply = async (name: string): Promise<void> => {
    const labels = { app: name };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'nginx:1.27' }] } };
    const items: JsonObject[] = [
      {
        apiVersion: 'apps/v1',
        kind: 'Deployment',
        metadata: { name },
        spec: { selector: { matchLabels: labels }, template },
      },
      ...[1, 2, 3, 4].map((n) => ({
        apiVersion: 'v1',
        kind: 'ConfigMap',
        metadata: { name: `${name}-${n}` },
        data: labels,
      })),
    ];
    await applyQuickly(admin, name, items, { clusterSelector: 'fleet=y' });
  };
  await pMap(
    Array.from({ length: BUNDLES }, (_, i) => `app-${i}`),
    apply,
    { concurrency: 2 },
  );
  await until('the queues are empty', isIdle);
  progress('applied');
}

/** The browser is handed the whole status at once, so these are the page's own times. */
async function timePage(page: Page, report: Report, body: string): Promise<void> {
  await page.route(/\/v1\/bundles\?/, (route) => route.fulfill({ body }));
  const inPage = (action: string): Promise<number> =>
    page.evaluate(`new Promise((done) => {
      const start = performance.now();
      new MutationObserver(() => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start))))
        .observe(document.querySelector('.refreshed'), { subtree: true, childList: true, characterData: true });
      ${action};
    })`);
  // From the arrival of the last reply that the grid needs, to the frame that has the grid.
  await page.addInitScript(`window.drawn = new Promise((done) => new MutationObserver(() => {
    if (!document.querySelector('.matrix')) return;
    const replies = performance.getEntriesByType('resource').filter(({ name }) => /v1.(bundles|clusters)\\?/.test(name));
    const start = Math.max(...replies.map(({ responseEnd }) => responseEnd));
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
  }).observe(document, { subtree: true, childList: true }))`);
  const [draws, turns, keys] = [[], [], []] as [number[], number[], number[]];
  for (let n = 0; n < 3; n++) {
    await page.reload();
    draws.push(await page.evaluate<number>('drawn'));
    turns.push(await inPage(`document.querySelector('[aria-label="Next bundles"]').click()`));
    keys.push(await inPage(`location.hash = 'filter=app'`));
    await inPage(`location.hash = ''`);
  }
  for (const [work, times] of Object.entries({ 'to draw': draws, 'the next 25 bundles': turns, 'a filter': keys })) {
    report({
      work: `The page, ${work}, in seconds`,
      tidemark: ms(median(times)),
      peer: '',
      result: median(times) / 1000,
    });
  }
}

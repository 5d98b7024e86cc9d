// Measures the status of a large fleet, and the page that shows it.
import { gzipSync } from 'node:zlib';
import pMap from 'p-map';
import { putCluster } from '../lib/clusters/clusters.ts';
import { HOUR, MINUTE } from '../lib/common/time.ts';
import type { JsonObject } from '../lib/kube/json.ts';
import { getFleetStatus } from '../lib/service/bundles/fleet-status.ts';
import { getBundleStatus } from '../lib/service/bundles/status.ts';
import type { Caller } from '../lib/service/caller.ts';
import { dollarsFor, type Usage } from '../lib/service/clusters/cost.ts';
import { listClusterReports } from '../lib/service/clusters/report.ts';
import type { Key, Table } from '../lib/store/table.ts';
import { applyQuickly } from '../test/web/apply.ts';
import { startBrowser } from '../test/web/launch.ts';
import { startCluster } from './support/cluster.ts';
import { usedSince } from './support/meter.ts';
import { figure, median, ms, progress, timed, type Report } from './support/report.ts';
import { until, type Scope } from './support/scope.ts';
import { startStack, type Stack } from './support/stack.ts';

const [CLUSTERS, BUNDLES, SAMPLED] = [100, 200, 5];

export async function fleet(scope: Scope, report: Report): Promise<void> {
  const cluster = await startCluster(scope);
  const stack = await startStack(scope, cluster.client);
  const forwarder = await stack.forward(scope, 'live', cluster, [
    '--include=cm',
    '--include=deploy',
    '--heartbeat=5s',
    '--window=1s',
  ]);
  const settings = { access: { type: 'local', server: cluster.client.server }, labels: { fleet: 'y' } } as const;
  await putCluster(stack.runtime.services, 'live', settings);
  await applyBundles(stack);
  await stack.runtime.tick();
  const seen = stack.captured.length;
  await until(
    'two heartbeats have come',
    () => stack.captured.slice(seen).filter(({ DetailType }) => DetailType === 'heartbeat').length > 1,
  );
  await until('the queues are empty', stack.isIdle);
  forwarder.kill();

  // The clock stands still from here, so that heartbeats and checks stay fresh.
  const stoppedAt = Date.now();
  const token = { id: '', name: 'bench', role: 'viewer', createdAt: 0, createdBy: 'bench' } as const;
  const { services } = stack.runtime;
  const caller: Caller = { services: { ...services, table: withAliases(services.table), now: () => stoppedAt }, token };
  const measure = async <T>(read: () => Promise<T>): Promise<{ reply: T; time: number; used: Usage }> => {
    const [before, start] = [{ ...stack.usage }, performance.now()];
    return { reply: await read(), time: performance.now() - start, used: usedSince(before, stack.usage) };
  };
  const one = await measure(() => getFleetStatus(caller));
  for (let i = 1; i < CLUSTERS; i++) await putCluster(services, `cluster-${i}`, settings);
  const cold = await measure(() => getFleetStatus(caller));
  const all = await measure(() => getFleetStatus(caller));
  const fine = all.reply.bundles.flatMap(({ clusters }) => clusters.filter(({ counts }) => counts.InSync === 5)).length;
  if (fine !== CLUSTERS * BUNDLES) throw new Error(`only ${fine} cells are in sync`);
  const each = await measure(() =>
    pMap(all.reply.bundles.slice(0, SAMPLED), ({ bundle }) => getBundleStatus(caller, bundle, {}), {
      concurrency: SAMPLED,
    }),
  );
  const clusters = await measure(() => listClusterReports(caller));

  const scale = BUNDLES / SAMPLED;
  const compare = (work: string, ours: number, theirs: number, show: (value: number) => string = figure): void =>
    report({
      work: `Fleet status, ${work}`,
      tidemark: show(ours),
      peer: `bundle by bundle: ${show(theirs * scale)}`,
      result: ours / theirs / scale,
      atMost: 0.5,
    });
  compare('time, cold', cold.time, each.time, ms);
  compare('time', all.time, each.time, ms);
  compare('table requests', all.used.tableRequests, each.used.tableRequests);
  compare('read units', all.used.readUnits, each.used.readUnits);
  const text = JSON.stringify(all.reply);
  const packed = gzipSync(text, { level: 1 }).length;
  report({
    work: 'Its reply',
    tidemark: `${figure(packed / 1e6)} MB`,
    peer: `unpacked: ${figure(text.length / 1e6)} MB`,
    result: packed / text.length,
  });
  const hourly = ({ time, used }: { time: number; used: Usage }, everyMs: number): number =>
    (dollarsFor({ ...used, invocations: 1 }, 0) + (time / 1000) * 0.0000133334) * (HOUR / everyMs);
  const [large, small] = [hourly(all, 2 * MINUTE) + hourly(clusters, MINUTE / 2), hourly(one, 10_000)];
  report({
    work: 'An open page, an hour',
    tidemark: `$${figure(large)}`,
    peer: `one cluster: $${figure(small)}`,
    result: large / small,
  });
  progress(`this process's peak memory: ${figure(process.resourceUsage().maxRSS / 1024)} MiB`);
  await timePage(scope, stack, report, { clusters: { clusters: clusters.reply }, bundles: all.reply, whoami: token });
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

/** Reads the first cluster's items for each of the others. The requests are real, but nothing has to be copied. */
function withAliases(table: Table): Table {
  const real = (name: string): string => name.replace(/cluster-\d+/, 'live');
  const { bucket } = table;
  const reads: Pick<Table, 'bucket' | 'get' | 'getMany' | 'query'> = {
    bucket: { minBytes: bucket.minBytes, get: (key, range) => bucket.get(real(key), range) } as Table['bucket'],
    get: ({ pk, sk }) => table.get({ pk: real(pk), sk }).then((item) => item && { ...item, pk }),
    async getMany(keys) {
      const idOf = ({ pk, sk }: Key): string => JSON.stringify([real(pk), sk]);
      const distinct = new Map(keys.map((key) => [idOf(key), { ...key, pk: real(key.pk) }]));
      const found = new Map((await table.getMany([...distinct.values()])).map((item) => [idOf(item), item]));
      return keys.flatMap((key) => (found.has(idOf(key)) ? { ...found.get(idOf(key)), ...key } : []));
    },
    async *query(query) {
      for await (const item of table.query({ ...query, pk: real(query.pk) })) yield { ...item, pk: query.pk };
    },
  };
  return reads as Table;
}

/** The browser is handed the replies at once, so these are the page's own times. */
async function timePage(scope: Scope, stack: Stack, report: Report, replies: Record<string, object>): Promise<void> {
  const [{ client }, browser] = await Promise.all([stack.startApi(scope), startBrowser()]);
  scope.defer(() => browser.close());
  const page = await browser.newPage({ ignoreHTTPSErrors: true });
  for (const [name, reply] of Object.entries(replies)) {
    const body = JSON.stringify(reply);
    await page.route(new RegExp(`/v1/${name}\\?`), (route) => route.fulfill({ body }));
  }
  await page.goto(`${client.server}/#token=any`);
  await page.locator('.matrix').waitFor();
  const inPage = (action: string): Promise<number> =>
    page.evaluate(`new Promise((done) => {
      const start = performance.now();
      new MutationObserver(() => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start))))
        .observe(document.querySelector('.refreshed'), { subtree: true, childList: true, characterData: true });
      ${action};
    })`);
  const [loads, turns, keys] = [[], [], []] as [number[], number[], number[]];
  for (let n = 0; n < 5; n++) {
    loads.push(await timed(() => page.reload().then(() => page.locator('.matrix').waitFor())));
    turns.push(await inPage(`document.querySelector('[aria-label="Next bundles"]').click()`));
    keys.push(await inPage(`location.hash = 'filter=app'`));
    await inPage(`location.hash = ''`);
  }
  for (const [work, times] of Object.entries({ 'a load': loads, 'the next 25 bundles': turns, 'a filter': keys })) {
    report({
      work: `The page, ${work}, in seconds`,
      tidemark: ms(median(times)),
      peer: '',
      result: median(times) / 1000,
    });
  }
}

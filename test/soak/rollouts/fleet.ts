//            ┌─ proxy ─▶ canary ─▶ audit log ─┐
//  product ──┼─ proxy ─▶ prod   ─▶ audit log ─┴─▶ controllers and checkers
//            └─ proxy ─▶ table
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { messageOf } from '../../../lib/common/errors.ts';
import { SECOND } from '../../../lib/common/time.ts';
import { sleep } from '../../../lib/common/wait.ts';
import { openDataFolder } from '../../../lib/local/data-folder.ts';
import type { BinaryName } from '../../../lib/local/sandbox/binaries.ts';
import { LATEST_ARRIVAL } from '../../../lib/reconcile/hooks/run-hook.ts';
import { startCluster, type PrivateCluster } from '../../support/cluster.ts';
import { proxyCluster, startFaultProxy, type ClusterProxy, type FaultProxy } from '../../support/fault-proxy.ts';
import { AuditLog } from '../audit.ts';
import type { Body } from '../objects.ts';
import { Product, type Listener } from '../product.ts';
import type { Setup, Strike } from '../protocol.ts';
import { startTable } from '../table.ts';
import { Tally } from '../tally.ts';
import { insist } from '../within.ts';
import { CLUSTERS, PATHS, REGIONS, type ClusterName } from './releases.ts';

/** A hook whose creation was interrupted waits this long, in case its request is still on the way. */
const LEAP = LATEST_ARRIVAL + SECOND;

export interface Fleet {
  clusters: Record<ClusterName, { server: PrivateCluster; proxy: ClusterProxy }>;
  toTable: FaultProxy;
  product: Product;
  twin: Product;
  tally: Tally;
  /** By bundle, which is also the name of its namespace. */
  followers: Map<string, { saw(cluster: ClusterName, auditEvent: Body): void; struck(strike: Strike): void }>;
  /** Hands on what the audit logs have gained. It also runs by itself. */
  follow(): Promise<void>;
  /** Faults run in this, so that the clock never leaps over a request that one of them holds up. */
  alone<T>(task: () => Promise<T>): Promise<T>;
  /** Fires the schedule, and waits for its work. */
  sync(): Promise<void>;
  /** Puts Tidemark's clock forward, in place of waiting for an interrupted hook. No worker is running meanwhile. */
  leap(): Promise<void>;
  /** The time on Tidemark's clock between two times on the machine's, or a little more. */
  passed: (from: number, to: number) => number;
  stop(): Promise<void>;
}

export async function startFleet(binaries: Record<BinaryName, string>): Promise<Fleet> {
  const dir = mkdtempSync(join(tmpdir(), 'tidemark-soak-'));
  const undo: (() => unknown)[] = [() => rmSync(dir, { recursive: true, force: true })];
  const kept = <T extends { stop(): unknown }>(started: T): T => (undo.push(() => started.stop()), started);
  async function stop(): Promise<void> {
    for (let step; (step = undo.pop());) await step();
  }
  async function startOne(name: ClusterName) {
    const resources = [{ resources: ['configmaps'] }, { group: 'apps' }, { group: 'batch' }];
    const audit = new AuditLog(join(dir, name), { resources });
    const server = kept(await startCluster({ binaries, extraArgs: audit.serverArgs }));
    return { audit, server, proxy: kept(await proxyCluster(server)) };
  }

  const starting = [startOne('canary'), startOne('prod'), startTable(join(dir, 'table')).then(kept)] as const;
  try {
    const [canary, prod, table] = await Promise.all(starting);
    const clusters = { canary, prod };
    const toTable = kept(await startFaultProxy({ server: `http://127.0.0.1:${table.port}` }));
    const folder = await openDataFolder(join(dir, 'data'));
    await folder.release();
    const accessTo = ({ proxy, server }: typeof prod) => ({ server: proxy.url, ca: proxy.ca, token: server.token });
    const setup: Setup = {
      identity: folder.identity,
      cacheDir: process.env['NODE_COMPILE_CACHE'] ?? join(dir, 'compiled'),
      clusters: { canary: accessTo(canary), prod: accessTo(prod) },
      resources: Object.keys(PATHS),
      strikesWorkers: true,
      database: {
        port: Number(new URL(toTable.url).port),
        accessKeyId: table.accessKeyId,
        bucketPath: table.bucketPath,
      },
      clockOffset: 0,
    };
    const tally = new Tally();
    const followers: Fleet['followers'] = new Map();
    const listener: Listener = {
      said(where, text) {
        if (process.env['TIDEMARK_DEBUG'] && where === 'log lines') console.error(new Date().toISOString(), text);
      },
      died: (output) => tally.judge('P5', { wrong: `the product ended by itself:\n${output}` }),
      struck: (strike) => followers.get(strike.bundle)?.struck(strike),
    };
    const [product, twin] = [new Product(setup, listener), new Product(setup, listener)];
    undo.push(() => Promise.all([product.kill(), twin.kill()]));
    await product.start();
    for (const name of CLUSTERS) {
      const settings = { labels: { env: name }, values: { region: REGIONS[name] } };
      const { status, body } = await product.request('PUT', `/v1/clusters/${name}`, settings);
      if (status !== 200) throw new Error(`cannot label ${name}: ${body?.message}`);
    }

    const [inTurn, alone] = [pLimit(1), pLimit(1)];
    const follow = (): Promise<void> =>
      inTurn(async () => {
        for (const name of CLUSTERS) {
          for (const event of await clusters[name].audit.read())
            followers.get(event.objectRef.namespace)?.saw(name, event);
        }
        for (const { requests } of [toTable, canary.proxy, prod.proxy]) requests.length = 0;
      });
    const over = new AbortController();
    const following = (async () => {
      for (; !over.signal.aborted; await sleep(50)) await follow();
    })().catch((error) => tally.judge('run', { wrong: `cannot read the audit logs: ${messageOf(error)}` }));
    undo.push(() => (over.abort(), following));

    const leaps: { from: number; to: number }[] = [];
    const sync = shared(() => product.order({ sync: true }));
    async function leap(): Promise<void> {
      await product.order({ hold: true });
      const span = { from: Date.now(), to: Infinity };
      await product.setClock(leaps.push(span) * LEAP);
      span.to = Date.now() + 1;
      tally.count('work', 'leaps over the wait of an interrupted hook');
      await product.order({ hold: false });
      await insist('P5: history does not catch up after a leap', async () => {
        const { body } = await product.request('GET', '/v1/clusters');
        return body?.clusters?.every(({ lagMs }: Body) => lagMs < LEAP / 2) ?? false;
      });
    }
    return {
      clusters,
      toTable,
      product,
      twin,
      tally,
      followers,
      follow,
      alone,
      sync,
      leap: shared(() => alone(leap).then(sync)),
      passed: (from, to) => to - from + LEAP * leaps.filter((span) => span.to >= from && span.from <= to).length,
      stop,
    };
  } catch (error) {
    await Promise.allSettled(starting);
    await stop();
    throw error;
  }
}

/** Callers that come while the task runs wait for that run. */
function shared(task: () => Promise<unknown>): () => Promise<void> {
  let running: Promise<unknown> | undefined;
  return async () => {
    await (running ??= task().finally(() => (running = undefined)));
  };
}

//            ┌─ proxy ─▶ kube-apiserver ─▶ audit log
//  product ──┤                 ▲
//            └─ proxy ─▶ table │
//  workload and checkers ──────┘
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { openDataFolder } from '../../lib/local/data-folder.ts';
import type { BinaryName } from '../../lib/local/sandbox/binaries.ts';
import { startCluster, type PrivateCluster } from '../support/cluster.ts';
import { proxyCluster, startFaultProxy, type FaultProxy, type ProxiedRequest } from '../support/fault-proxy.ts';
import { startReceiver, type TestReceiver } from '../support/receiver.ts';
import { Audit } from './audit.ts';
import { checkHarmless, checkMinimal, checkNoSurprise, checkSecrecy, checkStamp } from './checkers.ts';
import { Clock } from './clock.ts';
import {
  KEPT,
  KINDS,
  LARGE_NAMESPACE,
  manifest,
  NAMESPACE,
  pathOf,
  pathTo,
  RESOURCES,
  type Wishes,
} from './objects.ts';
import { Product, type Listener } from './product.ts';
import { CLUSTER } from './protocol.ts';
import { checkNotRefused, checkRelayed } from './relay/checkers.ts';
import { startLink, type RelayLink } from './relay/link.ts';
import { startTable, type TableProcess } from './table.ts';
import { Tally } from './tally.ts';
import { Users } from './users.ts';
import { Widgets } from './widgets.ts';

export interface World {
  cluster: PrivateCluster;
  toCluster: FaultProxy;
  toTable: FaultProxy;
  table: TableProcess;
  widgets: Widgets;
  clock: Clock;
  /** Counts the restores of etcd. */
  epoch: number;
  /** Before a restore, once every write has been checked. */
  beginEpoch(): void;
  product: Product;
  /** A second process on the same table and cluster, which runs only as a fault. */
  twin: Product;
  /** With it, every request of a worker goes through the relay. */
  relay?: RelayLink;
  receiver: TestReceiver;
  tally: Tally;
  users: Users;
  /** By the object's path. */
  wishes: Map<string, Wishes>;
  /** Checks what has been written to the cluster and to the table since the last call. */
  checkWrites(): Promise<void>;
  stop(): Promise<void>;
}

export async function startWorld(
  binaries: Record<BinaryName, string>,
  { isRelayed = false, isBeforeUpgrade = false } = {},
): Promise<World> {
  const dir = mkdtempSync(join(tmpdir(), 'tidemark-soak-'));
  const undo: (() => unknown)[] = [() => rmSync(dir, { recursive: true, force: true })];
  const kept = <T extends { stop(): unknown }>(started: T): T => (undo.push(() => started.stop()), started);
  async function stop(): Promise<void> {
    for (let step; (step = undo.pop());) await step();
  }

  try {
    const users = new Users();
    const [audit, tally, wishes] = [
      new Audit(dir, (events) => users.hold(events)),
      new Tally(),
      new Map<string, Wishes>(),
    ];
    // etcd is compacted only as a fault, so that a 410 always has a known cause.
    const extraArgs = [...audit.serverArgs, '--etcd-compaction-interval=0'];
    const cluster = kept(await startCluster({ binaries, extraArgs }));
    for (const name of [NAMESPACE, LARGE_NAMESPACE])
      await cluster.ok('POST', '/api/v1/namespaces', { metadata: { name } });
    const widgets = new Widgets(cluster);
    const [table] = await Promise.all([startTable(join(dir, 'table')).then(kept), widgets.create()]);
    for (const kind of KINDS) if (kind !== 'Widget') await cluster.ok('POST', pathOf(kind), manifest(kind, 'marker'));
    const toCluster = kept(await proxyCluster(cluster));
    const toTable = kept(await startFaultProxy({ server: `http://127.0.0.1:${table.port}` }));
    const folder = await openDataFolder(join(dir, 'data'));
    await folder.release();

    const setup = {
      identity: folder.identity,
      cacheDir: join(dir, 'compiled'),
      clusters: { [CLUSTER]: { server: toCluster.url, ca: toCluster.ca, token: cluster.token } },
      resources: [...Object.values(RESOURCES).map(([, resource]) => resource), 'hpa', 'crd'],
      database: {
        port: Number(new URL(toTable.url).port),
        accessKeyId: table.accessKeyId,
        bucketPath: table.bucketPath,
      },
      clockOffset: 0,
      isRelayed,
      isBeforeUpgrade,
    };
    const listener: Listener = {
      said(where, text) {
        if (process.env['TIDEMARK_DEBUG'] && where === 'log lines') console.error(new Date().toISOString(), text);
        tally.judge('P6', checkSecrecy(where, text));
        const refusal = where === 'log lines' ? checkNotRefused(text) : undefined;
        if (refusal !== undefined) tally.judge('relay', refusal);
      },
      died: (output) => tally.judge('P5', { wrong: `the product ended by itself:\n${output}` }),
    };
    const [product, twin] = [new Product(setup, listener), new Product(setup, listener)];
    undo.push(() => Promise.all([product.kill(), twin.kill()]));
    await product.start();
    const relay = isRelayed ? kept(await startLink(product, setup, listener)) : undefined;
    const marks = new Set<string>();
    // As the oldest rule it sees every request, and it strikes none.
    if (isRelayed) toCluster.inject((request) => (judgeRelayed(request), false), { delayMs: 0 });
    function judgeRelayed(request: ProxiedRequest): void {
      const verdict = checkRelayed(request, marks);
      if (verdict !== undefined) tally.judge('relay', verdict);
    }

    async function checkWrites(): Promise<void> {
      for (const { headers, body } of toTable.requests.splice(0)) {
        const where = body.includes('"relay#') ? "the relay's items" : 'writes to the table';
        if (/Put|Update|Write/.test(String(headers['x-amz-target']))) listener.said(where, body);
      }
      for (const { path, body } of relay?.toTidemark.requests.splice(0) ?? []) {
        if (path.endsWith('/reply')) listener.said('relayed replies', body);
      }
      for await (const write of audit.writes(cluster)) {
        if (write === undefined) tally.count('work', 'writes compacted before they could be checked');
        else if (write.isStamp) tally.judge('stamps', checkStamp(write));
        else {
          tally.judge('P2', checkMinimal(write));
          tally.judge('P8', checkNoSurprise(write));
          // It is never edited or pruned, so P3 has nothing to say of it.
          if (write.path !== pathTo(KEPT)) tally.judge('P3', checkHarmless(write, wishes.get(write.path)));
        }
      }
      await users.deliver(product);
    }
    const inTurn = pLimit(1);
    const world: World = {
      cluster,
      toCluster,
      toTable,
      table,
      widgets,
      product,
      twin,
      relay,
      receiver: kept(await startReceiver()),
      tally,
      users,
      wishes,
      stop,
      clock: new Clock(),
      epoch: 0,
      beginEpoch() {
        world.epoch++;
        audit.forgetVersions();
        users.forgetVersions();
      },
      checkWrites: () => inTurn(checkWrites),
    };
    return world;
  } catch (error) {
    await stop();
    throw error;
  }
}

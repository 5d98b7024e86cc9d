// What notifications cost: a repair's time beside a receiver that never answers, the bill, and a flood of drifts.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { putCluster } from '../lib/clusters/clusters.ts';
import { DAY, SECOND } from '../lib/common/time.ts';
import { sleep } from '../lib/common/wait.ts';
import type { NotificationBody } from '../lib/contract/notify.ts';
import { dollarsFor, type Usage } from '../lib/service/clusters/cost.ts';
import { startCluster, type Cluster } from './support/cluster.ts';
import { applyDeployments, EDITS, editsInTurn, medianAndTail, WARM_UP } from './support/edits.ts';
import { startUp, type RunCli } from './support/local.ts';
import { usedSince } from './support/meter.ts';
import { figure, median, type Report } from './support/report.ts';
import { Scope, until } from './support/scope.ts';
import { startStack } from './support/stack.ts';

const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';
const [LONE_DRIFTS, FLOOD] = [8, 1000];

export async function notify(scope: Scope, report: Report): Promise<void> {
  const cluster = await startCluster(scope);
  for (const part of [deadReceiver, bill, flood]) await Scope.run((inner) => part(inner, cluster, report));
}

async function deadReceiver(scope: Scope, cluster: Cluster, report: Report): Promise<void> {
  const [told, plain] = [await startUp(scope, cluster), await startUp(scope, cluster)];
  await told('notify', 'set', 'dead', '--url', await listen(scope));
  const compare = await editsInTurn(
    [cluster, await applyDeployments(scope, told, 'told')],
    [cluster, await applyDeployments(scope, plain, 'plain')],
  );
  await compare(WARM_UP);
  const [ours, theirs] = await compare(EDITS);
  report({
    work: 'Hand edit to repair, with a receiver that never answers',
    tidemark: medianAndTail(ours),
    peer: `no receiver: ${medianAndTail(theirs)}`,
    result: median(ours) / median(theirs),
    atMost: 1.1,
  });
}

async function bill(scope: Scope, cluster: Cluster, report: Report): Promise<void> {
  const stack = await startStack(scope, cluster.client);
  await stack.forward(scope, 'c', cluster, ['--include', 'configmaps']);
  await putCluster(stack.runtime.services, 'c', { access: { type: 'local', server: cluster.server } });
  await applyConfigMaps(scope, stack.cli, 'lone', LONE_DRIFTS);
  const measure = async (): Promise<Usage> => {
    await sleep(3 * SECOND);
    const before = { ...stack.usage };
    for (let n = 0; n < LONE_DRIFTS; n++) await Promise.all([drift(cluster, `lone-${n}`), sleep(4 * SECOND)]);
    return usedSince(before, stack.usage, 1e6 / LONE_DRIFTS);
  };
  const without = await measure();
  const received: NotificationBody[] = [];
  await stack.cli('notify', 'set', 'ops', '--url', await listen(scope, received), '--on', 'drift');
  const added = usedSince(without, await measure());
  // Only the deployed function has the bus.
  added.busUnits += 1e6;
  const each = (['readUnits', 'writeUnits', 'invocations'] as const).map((one) => `${figure(added[one] / 1e6)} ${one}`);
  report({
    work: `Dollars for a million notifications of one drift each (${received.length} counted)`,
    tidemark: `each: ${each.join(', ')}`,
    peer: `the repairs themselves: $${figure(dollarsFor(without, DAY))}`,
    result: dollarsFor(added, DAY),
  });
}

async function flood(scope: Scope, cluster: Cluster, report: Report): Promise<void> {
  const tidemark = await startUp(scope, cluster);
  const received: NotificationBody[] = [];
  await applyConfigMaps(scope, tidemark, 'flood', FLOOD);
  await tidemark('notify', 'set', 'ops', '--url', await listen(scope, received));
  const start = Date.now();
  for (let n = 0; n < FLOOD; n++) {
    await drift(cluster, `flood-${n}`);
    await sleep(Math.max(0, start + (n * 60 * SECOND) / FLOOD - Date.now()));
  }
  await until('every drift is told', () => received.reduce((sum, { count }) => sum + count, 0) >= FLOOD);
  const describe = (one: NotificationBody): string =>
    `${one.count} in ${figure(JSON.stringify(one).length / 1000)} KB at ${figure((Date.parse(one.timestamp) - start) / SECOND)} s`;
  report({
    work: 'Notifications for 1,000 drifts in a minute',
    tidemark: received.map(describe).join('; '),
    peer: '',
    result: received.length,
    atMost: 6,
  });
}

/** Gives the URL of a receiver. Without `received`, it never answers. */
async function listen(scope: Scope, received?: NotificationBody[]): Promise<string> {
  const server = createServer((request, reply) => {
    if (received) void json(request).then((body) => (received.push(body as NotificationBody), reply.end()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  scope.defer(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

async function applyConfigMaps(scope: Scope, tidemark: RunCli, bundle: string, count: number): Promise<void> {
  const file = join(scope.folder(), 'bundle.json');
  const items = Array.from({ length: count }, (_, n) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: `${bundle}-${n}` },
    data: { mode: 'safe' },
  }));
  writeFileSync(file, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  await tidemark('apply', bundle, '-f', file, '--wait');
}

function drift({ ok }: Cluster, name: string): Promise<unknown> {
  return ok('PATCH', `${CONFIG_MAPS}/${name}?fieldManager=kubectl-edit`, [
    { op: 'replace', path: '/data/mode', value: 'oops' },
  ]);
}

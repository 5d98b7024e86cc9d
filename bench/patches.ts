// Measures what Tidemark sends to the API server, using the server's audit log.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sleep } from '../lib/common/wait.ts';
import { printJson, type JsonObject } from '../lib/kube/json.ts';
import { startCluster, type Audited, type Cluster } from './support/cluster.ts';
import { startUp, type RunCli } from './support/local.ts';
import { figure, median, ms, timed, type Report } from './support/report.ts';
import type { Scope } from './support/scope.ts';

const ENDPOINTS = '/api/v1/namespaces/audited/endpoints';
const [ROUNDS, PERIODS] = [15, 5];

/** Of 1,000 addresses, the one in the middle differs in each round. */
function endpoints(name: string, round: number): JsonObject {
  const addresses = Array.from({ length: 1000 }, (_, i) => ({
    ip: `10.1.${i >> 7}.${i === 500 ? 200 + round : i & 127}`,
    nodeName: `node-${i % 50}`,
    targetRef: {
      kind: 'Pod',
      namespace: 'audited',
      name: `web-7d4b9c8f6-${i}`,
      uid: `4248e1c6-e7e5-4117-8cd8-${100_000_000_000 + i}`,
    },
  }));
  return {
    apiVersion: 'v1',
    kind: 'Endpoints',
    metadata: { name, namespace: 'audited' },
    subsets: [{ addresses, ports: [{ port: 80 }] }],
  };
}

export async function patches(scope: Scope, report: Report): Promise<void> {
  const cluster = await startCluster(scope);
  await cluster.ok('POST', '/api/v1/namespaces', { metadata: { name: 'audited' } });
  const tidemark = await startUp(scope, cluster, ['--sync-every', '2s']);
  const file = join(scope.folder(), 'bundle.json');
  await oneAddress(cluster, tidemark, file, report);
  await inSync(cluster, tidemark, file, report);
}

async function oneAddress({ ok, audit }: Cluster, tidemark: RunCli, file: string, report: Report): Promise<void> {
  const peers: Record<string, (name: string, object: JsonObject) => Promise<unknown>> = {
    PUT: (name, object) => ok('PUT', `${ENDPOINTS}/${name}`, object),
    'merge patch': (name, { subsets }) => ok('PATCH', `${ENDPOINTS}/${name}`, { subsets }),
    'server-side apply': (name, object) =>
      ok('PATCH', `${ENDPOINTS}/${name}?fieldManager=bench&force=true`, object, 'apply-patch+yaml'),
  };
  const nameOf = (peer: string): string => peer.toLowerCase().replace(' ', '-');
  for (const peer of Object.keys(peers)) await ok('POST', ENDPOINTS, endpoints(nameOf(peer), 0));
  for (let round = 0; round <= ROUNDS; round++) {
    writeFileSync(file, printJson(endpoints('tidemark', round)));
    await tidemark('apply', 'addresses', '-f', file, '--wait');
    await sleep(300);
    for (const [peer, write] of Object.entries(peers)) await write(nameOf(peer), endpoints(nameOf(peer), round + 1));
  }
  const sent = (name: string): { bytes: number; time: number; count: number } => {
    const requests = audit().filter(({ objectRef, verb }) => objectRef?.name === name && verb !== 'create');
    const took = (one: Audited): number => Date.parse(one.stageTimestamp) - Date.parse(one.requestReceivedTimestamp);
    const bytes = median(requests.map(({ requestObject }) => printJson(requestObject ?? '').length));
    return { bytes, time: median(requests.map(took)), count: requests.length };
  };
  const ours = sent('tidemark');
  if (ours.count !== ROUNDS) throw new Error(`${ROUNDS} changes took ${ours.count} requests`);
  for (const peer of Object.keys(peers)) {
    const theirs = sent(nameOf(peer));
    const both = ({ bytes, time }: typeof ours): string => `${figure(bytes)} bytes, ${ms(time)}`;
    report({
      work: 'One address of 1,000: % of the bytes',
      tidemark: both(ours),
      peer: `${peer}: ${both(theirs)}`,
      result: (100 * ours.bytes) / theirs.bytes,
      atMost: 0.5,
    });
  }
}

async function inSync({ audit, kubectl }: Cluster, tidemark: RunCli, file: string, report: Report): Promise<void> {
  const items = Array.from({ length: 1000 }, (_, i) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: `settings-${i}`, namespace: 'audited' },
    data: { mode: `m${i}` },
  }));
  writeFileSync(file, printJson({ apiVersion: 'v1', kind: 'List', items }));
  await tidemark('apply', 'many', '-f', file, '--wait');
  const requestsIn = async (task: () => Promise<unknown>): Promise<[count: number, time: number]> => {
    const before = audit().length;
    const time = await timed(task);
    return [audit().length - before, time];
  };
  await sleep(3000);
  const [ours] = await requestsIn(() => sleep(PERIODS * 2000));
  // An unchanged apply checks every object, and waits for the result.
  const [asked, time] = await requestsIn(() => tidemark('apply', 'many', '-f', file, '--wait'));
  const [theirs, theirTime] = await requestsIn(() =>
    kubectl('diff', '--server-side', '--field-manager=tidemark', '--force-conflicts', '-f', file),
  );
  report({
    work: 'Checking 1,000 objects in sync: requests',
    tidemark: `${ours + asked} in ${PERIODS + 1} checks; ${ms(time)} for one`,
    peer: `\`kubectl diff --server-side\`: ${figure(theirs)}, ${ms(theirTime)}`,
    result: ours + asked,
    atMost: 0,
  });
}

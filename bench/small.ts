// A small cluster: what `up` uses while nothing happens, and a LIST of pods that are small too.
import { join } from 'node:path';
import pMap from 'p-map';
import { SECOND } from '../lib/common/time.ts';
import { sleep } from '../lib/common/wait.ts';
import { textIn } from '../lib/kube/json.ts';
import { exactLists } from './reading.ts';
import { lastOf } from './recording.ts';
import { startCluster, type Cluster } from './support/cluster.ts';
import { processorSeconds, startCli } from './support/processes.ts';
import { figure, type Report } from './support/report.ts';
import { Scope } from './support/scope.ts';
import { startStack } from './support/stack.ts';

const IDLE_SECONDS = 30;
const PODS = 3000;
const PATH = '/api/v1/namespaces/default/pods';

export async function small(scope: Scope, report: Report): Promise<void> {
  const cluster = await startCluster(scope);
  await Scope.run((inner) => idleUp(inner, cluster, report));
  await smallPods(scope, cluster, report);
}

async function idleUp(scope: Scope, { kubeconfig }: Cluster, report: Report): Promise<void> {
  const env = { TIDEMARK_CONFIG: join(scope.folder(), 'config.json') };
  const up = await startCli(scope, ['up', '--data-dir', scope.folder(), '--kubeconfig', kubeconfig], env, /^ready/);
  await sleep(15 * SECOND);
  const before = processorSeconds(up);
  await sleep(IDLE_SECONDS * SECOND);
  const used = processorSeconds(up) - before;
  const tidemark = `${figure(used)} s in ${IDLE_SECONDS} s`;
  report({ work: 'An idle `up`: % of a core', tidemark, peer: '', result: (100 * used) / IDLE_SECONDS, atMost: 2 });
}

async function smallPods(scope: Scope, cluster: Cluster, report: Report): Promise<void> {
  const numbers = (count: number): number[] => Array.from({ length: count }, (_, n) => n);
  const spec = { containers: [{ name: 'app', image: 'registry.example/app:1' }] };
  const create = (n: number): Promise<unknown> => cluster.ok('POST', PATH, { metadata: { name: `pod-${n}` }, spec });
  await pMap(numbers(PODS), create, { concurrency: 16 });
  const stack = await startStack(scope);
  await stack.forward(scope, 'live', cluster);
  const label = async (n: number): Promise<string> => {
    const pod = await cluster.ok('PATCH', `${PATH}/pod-${(n * 7) % PODS}`, { metadata: { labels: { n: `${n}` } } });
    return textIn(pod, 'metadata', 'resourceVersion') ?? '';
  };
  const versions = await pMap(numbers(PODS / 3), label, { concurrency: 1 });
  await stack.untilIdle('live', lastOf(versions));
  await exactLists(cluster, await stack.startApi(scope), versions, report, { of: '3,000 small pods', warm: 0.25 });
}

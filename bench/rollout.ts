// Measures how soon a stage follows the one before it, and how a rollout's work grows with its clusters.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { findBundle } from '../lib/bundles/bundles.ts';
import { putCluster } from '../lib/clusters/clusters.ts';
import { healthOf } from '../lib/health/judge.ts';
import { getIn, isObject, listIn, parseJson, textIn, type JsonObject } from '../lib/kube/json.ts';
import { clientFor, loadKubeconfig } from '../lib/kube/kubeconfig.ts';
import type { Usage } from '../lib/service/clusters/cost.ts';
import { startCluster, type Cluster } from './support/cluster.ts';
import { startUpIn } from './support/local.ts';
import { usedSince } from './support/meter.ts';
import { figure, median, ms, type Report } from './support/report.ts';
import { Scope, until } from './support/scope.ts';
import { startStack } from './support/stack.ts';

const PODS = '/api/v1/namespaces/default/pods';
const DEPLOYMENTS = '/apis/apps/v1/namespaces/default/deployments';
const [REPLICAS, WARM_UP, ROLLOUTS] = [3, 2, 20];
const [FEW, MANY] = [25, 100];

export async function rollout(_scope: Scope, report: Report): Promise<void> {
  await Scope.run((scope) => nextStage(scope, report));
  await Scope.run((scope) => tableWork(scope, report));
}

function deployment(image: string): JsonObject {
  const labels = { app: 'web' };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'web', image }] } };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: 'web' },
    spec: { replicas: REPLICAS, selector: { matchLabels: labels }, template },
  };
}

async function nextStage(scope: Scope, report: Report): Promise<void> {
  const [dataDir, file] = [scope.folder(), join(scope.folder(), 'web.json')];
  const tidemark = await startUpIn(scope, dataDir, ['--sandbox-cluster', 'canary', '--sandbox-cluster', 'prod']);

  /** Notes when a watch first shows each object with each image, in a state that `counts`. */
  const watch = async (
    context: string,
    path: string,
    counts: (object: JsonObject) => boolean,
  ): Promise<(image: string) => number[]> => {
    const client = clientFor(loadKubeconfig(join(dataDir, 'kubeconfig')), context);
    scope.defer(() => client.close());
    const seen = new Map<string, Map<string | undefined, number>>();
    const { body } = await client.open({ path, query: { watch: '1' }, timeoutMs: 3.6e6 });
    const lines = createInterface({ input: body }).on('error', () => undefined);
    lines.on('line', (line) => {
      const [at, object] = [performance.now(), getIn(parseJson(line), 'object')];
      if (!isObject(object) || !counts(object)) return;
      const image = textIn(getIn(object, 'spec', 'template') ?? object, 'spec', 'containers', 0, 'image') ?? '';
      const [times, name] = [
        seen.get(image) ?? new Map<string | undefined, number>(),
        textIn(object, 'metadata', 'name'),
      ];
      seen.set(image, times.set(name, times.get(name) ?? at));
    });
    return (image) => [...(seen.get(image)?.values() ?? [])];
  };
  const ready = await watch('canary', PODS, isReady);
  const complete = await watch('canary', DEPLOYMENTS, (object) => healthOf(object).state === 'Healthy');
  const written = await watch('prod', DEPLOYMENTS, () => true);

  const [ours, theirs]: [number[], number[]] = [[], []];
  for (let n = -WARM_UP; n < ROLLOUTS; n++) {
    const image = `nginx:v${n}`;
    writeFileSync(file, JSON.stringify(deployment(image)));
    await tidemark(
      'apply',
      'bench',
      '-f',
      file,
      '--cluster-selector',
      'env',
      '--stage',
      'env=canary',
      '--wait-healthy',
    );
    const isSeen = (): boolean =>
      ready(image).length >= REPLICAS && [...complete(image), ...written(image)].length === 2;
    await until('the watches show the rollout', isSeen);
    if (n < 0) continue;
    const lastReady = Math.max(...ready(image));
    ours.push(Math.min(...written(image)) - lastReady);
    theirs.push(Math.min(...complete(image)) - lastReady);
  }
  const worst = (times: readonly number[]): number => Math.max(...times);
  for (const [name, of] of Object.entries({ median, worst })) {
    report({
      work: `Last pod ready to the next stage's first write, ${name} of ${ROLLOUTS}, in seconds`,
      tidemark: ms(of(ours)),
      peer: `until the Deployment's status says so: ${ms(of(theirs))}`,
      result: of(ours) / 1000,
      atMost: 1,
    });
  }
}

function isReady(pod: JsonObject): boolean {
  return listIn(pod, 'status', 'conditions').some(
    (condition) => textIn(condition, 'type') === 'Ready' && textIn(condition, 'status') === 'True',
  );
}

async function tableWork(scope: Scope, report: Report): Promise<void> {
  const cluster = await startCluster(scope);
  const few = await Scope.run((inner) => usagePerCluster(inner, cluster, FEW));
  const many = await Scope.run((inner) => usagePerCluster(inner, cluster, MANY));
  const rows = [
    ['Table requests', 'tableRequests'],
    ['Read units', 'readUnits'],
    ['Write units', 'writeUnits'],
  ] as const;
  for (const [name, key] of rows) {
    report({
      work: `${name} a cluster, in three stages to ${MANY} clusters`,
      tidemark: figure(many[key]),
      peer: `to ${FEW} clusters: ${figure(few[key])}`,
      result: many[key] / few[key],
      atMost: 1.2,
    });
  }
}

/** The clusters are many names for one API server, with no forwarder. A ConfigMap is healthy once it is written. */
async function usagePerCluster(scope: Scope, { client }: Cluster, count: number): Promise<Usage> {
  const { runtime, usage, cli, isIdle } = await startStack(scope, client);
  const { services } = runtime;
  for (let i = 0; i < count; i++) {
    const access = { type: 'local', server: client.server } as const;
    await putCluster(services, `cluster-${i}`, { access, labels: { stage: String(1 + (i % 3)) } });
  }
  const file = join(scope.folder(), 'flags.json');
  writeFileSync(file, JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: `flags-${count}` } }));

  const before = { ...usage };
  await cli('apply', 'bench', '-f', file, '--cluster-selector', 'stage', '--stage', 'stage=1', '--stage', 'stage=2');
  await until('the queues are empty', isIdle);
  const used = usedSince(before, usage, 1 / count);
  const { phase, stage } = (await findBundle(services.table, 'bench'))?.rollout ?? {};
  if (phase !== 'Finished' || stage !== 3) throw new Error(`the rollout is ${phase} at stage ${stage}`);
  return used;
}

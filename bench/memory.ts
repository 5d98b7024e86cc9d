import { textIn, type JsonObject } from '../lib/kube/json.ts';
import { listPages } from '../lib/kube/list.ts';
import { chunked } from '../lib/common/streams.ts';
import { exactList, timeGet } from './reading.ts';
import { steadyRecording } from './recording.ts';
import type { Cluster } from './support/cluster.ts';
import type { Pods } from './support/pods.ts';
import { peakMemory } from './support/processes.ts';
import { figure, median, ms, progress, type Report } from './support/report.ts';
import { Scope, until } from './support/scope.ts';
import type { Stack } from './support/stack.ts';

interface Footprint {
  forwarder: number;
  api: number;
  baselineMs: number;
  listMs: number;
  dollarsPerMillion: number;
}

/** A fresh forwarder records a whole cycle, and a fresh `api` lists five times near its end, where the log is longest. */
function footprint(stack: Stack, cluster: Cluster, name: string, pods: Pods, report: Report): Promise<Footprint> {
  return Scope.run(async (scope) => {
    const start = performance.now();
    const forwarder = await stack.forward(scope, name, cluster);
    const baselineMs = performance.now() - start;
    const { batches, dollarsPerMillion } = await steadyRecording(stack, name, pods, report);
    const changes = batches.flat();
    const late = changes[Math.floor(0.9 * changes.length)]?.version ?? '';
    const api = await stack.startApi(scope);
    const lists: number[] = [];
    for (let i = 0; i < 5; i++) {
      await api.emptyCaches();
      lists.push(await timeGet(api.client, `/clusters/${name}${exactList(late)}`));
    }
    return {
      forwarder: peakMemory(forwarder),
      api: peakMemory(api.child),
      baselineMs,
      listMs: median(lists),
      dollarsPerMillion,
    };
  });
}

/**
 * Makes nine copies of each pod, in new namespaces. They are written directly to etcd, because going through the API
 * would take a quarter of an hour.
 */
async function multiplyPods({ client, etcdUrl, ok }: Cluster): Promise<void> {
  const pods: JsonObject[] = [];
  for await (const { items } of listPages(client, { path: '/api/v1/pods' }))
    pods.push(...items.map((item) => JSON.parse(item.toString()) as JsonObject));
  for (let copy = 1; copy < 10; copy++) {
    for (const name of new Set(pods.map((pod) => textIn(pod, 'metadata', 'namespace'))))
      await ok('POST', '/api/v1/namespaces', { metadata: { name: `copy-${copy}-${name}` } });
    const puts = pods.map((pod) => {
      const namespace = `copy-${copy}-${textIn(pod, 'metadata', 'namespace')}`;
      const metadata = {
        ...(pod.metadata as JsonObject),
        namespace,
        uid: crypto.randomUUID(),
        resourceVersion: undefined,
      };
      const key = `/registry/pods/${namespace}/${textIn(pod, 'metadata', 'name')}`;
      return {
        requestPut: {
          key: btoa(key),
          value: btoa(JSON.stringify({ apiVersion: 'v1', kind: 'Pod', ...pod, metadata })),
        },
      };
    });
    for (const success of chunked(puts, 100)) {
      const reply = await fetch(`${etcdUrl}/v3/kv/txn`, { method: 'POST', body: JSON.stringify({ success }) });
      const text = await reply.text();
      if (!reply.ok) throw new Error(`etcd answered ${text}`);
    }
  }
  const isCached = async (): Promise<boolean> => {
    const query = {
      resourceVersion: '0',
      fieldSelector: `metadata.namespace=copy-9-${textIn(pods.at(-1), 'metadata', 'namespace')}`,
    };
    return (await client.send({ path: '/api/v1/pods', query })).body.includes(
      textIn(pods.at(-1), 'metadata', 'name') ?? '',
    );
  };
  await until('the API server has read the copies', isCached, 1000);
}

export async function memory(stack: Stack, cluster: Cluster, pods: Pods, report: Report): Promise<void> {
  const small = await footprint(stack, cluster, 'small', pods, () => undefined);
  progress('making 100,000 pods');
  await multiplyPods(cluster);
  pods.copies = 10;
  const large = await footprint(stack, cluster, 'large', pods, report);
  report({
    work: 'Cost of a million events, at 100,000 pods',
    tidemark: `$${figure(large.dollarsPerMillion)}`,
    peer: `at 10,000: $${figure(small.dollarsPerMillion)}`,
    result: large.dollarsPerMillion / small.dollarsPerMillion,
    atMost: 1.3,
  });
  for (const [part, name, atMost] of [
    ['forwarder', 'the forwarder', 200],
    ['api', '`api`', 512],
  ] as const) {
    const [tidemark, peer] = [`${figure(large[part])} MB`, `at 10,000: ${figure(small[part])} MB`];
    report({
      work: `Peak memory of ${name} at 100,000 pods, MB`,
      tidemark,
      peer,
      result: Math.max(small[part], large[part]),
      atMost,
    });
  }
  for (const [part, work] of [
    ['baselineMs', 'From its start to ready'],
    ['listMs', 'LIST with empty caches'],
  ] as const) {
    report({
      work: `${work}, at 100,000 pods`,
      tidemark: ms(large[part]),
      peer: `at 10,000: ${ms(small[part])}`,
      result: large[part] / small[part],
      atMost: 10,
    });
  }
}

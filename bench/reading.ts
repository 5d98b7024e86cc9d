import { createHash } from 'node:crypto';
import { MINUTE } from '../lib/common/time.ts';
import type { KubeClient } from '../lib/kube/client.ts';
import { listPage } from '../lib/kube/list.ts';
import type { Cluster } from './support/cluster.ts';
import type { Pods } from './support/pods.ts';
import { median, ms, timed, type Report } from './support/report.ts';
import type { Api } from './support/stack.ts';

const SAMPLES = 15;

export const exactList = (version: string): string =>
  `/api/v1/pods?resourceVersion=${version}&resourceVersionMatch=Exact`;

/** Times a GET until its last byte. It parses nothing, and asks for no compression. */
export function timeGet(client: KubeClient, path: string): Promise<number> {
  return timed(async () => {
    const { status, body } = await client.open({ path, timeoutMs: 10 * MINUTE });
    await body.forEach(() => undefined);
    if (status !== 200) throw new Error(`${path} answered ${status}`);
  });
}

/** Picks versions evenly through a cycle, which runs from one snapshot to the next. */
function spread(versions: readonly string[], offset: number): string[] {
  return Array.from(
    { length: SAMPLES },
    (_, i) => versions[Math.floor(((i + offset) * versions.length) / SAMPLES)] ?? '',
  );
}

export async function exactLists(
  cluster: Cluster,
  api: Api,
  versions: readonly string[],
  report: Report,
  targets: { of: string; warm: number; empty?: number },
): Promise<void> {
  const hashOf = async (client: KubeClient, path: string): Promise<string> =>
    createHash('sha256')
      .update(Buffer.concat((await listPage(client, { path })).items))
      .digest('hex');
  const path = exactList(versions[versions.length >> 1] ?? '');
  if ((await hashOf(cluster.client, path)) !== (await hashOf(api.client, `/clusters/live${path}`))) {
    throw new Error("Tidemark's answer is not the server's");
  }
  for (const [caches, offset, atMost] of [
    ['empty caches', 0.3, targets.empty],
    ['warm', 0.6, targets.warm],
  ] as const) {
    const [ours, theirs]: [number[], number[]] = [[], []];
    for (const version of spread(versions, offset)) {
      if (caches === 'empty caches') await api.emptyCaches();
      ours.push(await timeGet(api.client, `/clusters/live${exactList(version)}`));
      theirs.push(await timeGet(cluster.client, exactList(version)));
    }
    const peer = `kube-apiserver: ${ms(median(theirs))}`;
    report({
      work: `Exact LIST of ${targets.of}, ${caches}`,
      tidemark: ms(median(ours)),
      peer,
      result: median(ours) / median(theirs),
      atMost,
    });
  }
}

/** `young` and `old` are the versions of one whole cycle in the clusters of those names. */
export async function longerHistory(
  api: Api,
  pods: Pods,
  cycles: Record<'young' | 'old', string[]>,
  report: Report,
): Promise<void> {
  const reads = {
    LIST: exactList,
    GET: (version: string, i: number) => `/at/${version}${pods.path((i * 677) % pods.count)}`,
  };
  for (const [read, pathAt] of Object.entries(reads)) {
    const times = { young: [] as number[], old: [] as number[] };
    for (let i = 0; i < SAMPLES * (read === 'GET' ? 5 : 1); i++) {
      for (const name of ['young', 'old'] as const) {
        await api.emptyCaches();
        times[name].push(
          await timeGet(api.client, `/clusters/${name}${pathAt(spread(cycles[name], 0.5)[i % SAMPLES] ?? '', i)}`),
        );
      }
    }
    const [young, old] = [median(times.young), median(times.old)];
    report({
      work: `${read} at ten times the history, empty caches`,
      tidemark: ms(old),
      peer: `itself: ${ms(young)}`,
      result: old / young,
      atMost: 1.2,
    });
  }
}

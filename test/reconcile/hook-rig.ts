import { expect } from 'vitest';
import { readRecords, writeRecord } from '../../lib/inventory/records.ts';
import { LATEST_ARRIVAL } from '../../lib/reconcile/hooks/run-hook.ts';
import { clusterWithControllers } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { proxyCluster, type ProxiedRequest } from '../support/fault-proxy.ts';
import { startTidemark } from '../support/tidemark.ts';

export const helm = (when: string, policy?: string, weight?: number) => ({
  'helm.sh/hook': when,
  ...(policy && { 'helm.sh/hook-delete-policy': policy }),
  ...(weight !== undefined && { 'helm.sh/hook-weight': String(weight) }),
});
export const wave = (number: number) => ({ 'argocd.argoproj.io/sync-wave': String(number) });

const podSpec = (image: string) => ({ restartPolicy: 'Never', containers: [{ name: 'main', image }] });
export const pod = (name: string, annotations: object, image = 'app:1') => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, annotations },
  spec: podSpec(image),
});
export const job = (name: string, annotations: object, image = 'app:1', spec = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name, annotations },
  spec: { backoffLimit: 0, template: { spec: podSpec(image) }, ...spec },
});
export const configMap = (name: string, annotations: object = {}, value = '1') => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, annotations },
  data: { value },
});

/** One Tidemark that records a cluster with controllers through a proxy. Each test has a bundle and a namespace. */
export async function openHookRig() {
  const cluster = await clusterWithControllers();
  const proxy = await proxyCluster(cluster);
  const include = ['configmaps', 'secrets', 'pods', 'jobs', 'persistentvolumeclaims'];
  const tidemark = await startTidemark({ clusters: { one: proxy }, selection: { include } });
  const { table } = tidemark.services;

  async function call(method: 'GET' | 'POST' | 'PUT' | 'DELETE', path: string, body?: object) {
    const reply = await tidemark.request(method, path, body);
    if (reply.status >= 300) throw new Error(JSON.stringify(reply.body));
    return reply.body;
  }

  async function newBundle() {
    const namespace = await cluster.namespace();
    const url = `/v1/bundles/${namespace}`;
    const pathOf = (resource: string, name?: string) =>
      `${resource === 'jobs' ? '/apis/batch/v1' : '/api/v1'}/namespaces/${namespace}/${resource}${name ? `/${name}` : ''}`;
    await eventually(() => cluster.ok('GET', pathOf('serviceaccounts', 'default')));
    let base: number | undefined;

    async function propose(objects: object[], options: object = {}) {
      const manifests = objects.map((object, i) => ({ object, source: `app.yaml:${i + 1}` }));
      const { piece, digests } = await call('POST', `${url}/pieces`, { base, manifests });
      const listed = manifests.map(({ source }, i) => ({ source, digest: digests[i] }));
      const settings = { target: { clusters: ['one'] }, namespace, options: { rollout: {}, ...options } };
      return { ...settings, base, pieces: piece ? [piece] : [], objects: listed };
    }
    async function commit(objects: object[], options?: object) {
      base = (await call('POST', `${url}/revisions`, await propose(objects, options))).number;
    }
    const status = () => call('GET', url);
    const ended = () =>
      eventually(
        async () => {
          const found = await status();
          expect(found.rollout.phase, JSON.stringify(found.clusters[0])).toMatch(/Finished|Failed/);
          return found;
        },
        { timeoutMs: 100_000, everyMs: 400 },
      );
    const isHere = ({ path }: ProxiedRequest) => path.includes(`/namespaces/${namespace}/`);

    return {
      namespace,
      url,
      pathOf,
      commit,
      status,
      ended,
      isCreation: (request: ProxiedRequest) =>
        isHere(request) && request.method === 'POST' && !request.path.includes('dryRun'),
      async apply(objects: object[], options?: object) {
        await commit(objects, options);
        return ended();
      },
      async diff(objects: object[], options?: object) {
        const { jobs } = await call('POST', `${url}/diffs`, await propose(objects, options));
        return eventually(async () => {
          const { result, error } = await call('GET', `/v1/clusters/one/jobs/${jobs[0].id}`);
          expect(result ?? error).toBeDefined();
          return result ?? error;
        });
      },
      /** Waits until the cluster's rollout is held up for this reason. */
      heldUp: (reason: string) =>
        eventually(async () => expect((await status()).clusters[0].rollout.holdups[0].reason).toContain(reason), {
          timeoutMs: 100_000,
          everyMs: 400,
        }),
      requests: () => proxy.requests.filter(isHere),
      /** The writes that were sent since the last call, as in `POST migrate`. */
      takeWrites() {
        const writes = proxy.requests.filter(
          (one) => isHere(one) && one.method !== 'GET' && !one.path.includes('dryRun') && !taken.has(one),
        );
        for (const one of writes) taken.add(one);
        return writes.map(
          ({ method, path, body }) =>
            `${method} ${method === 'POST' ? JSON.parse(body).metadata.name : path.split('?')[0]!.split('/').at(-1)}`,
        );
      },
      exists: async (resource: string, name: string) =>
        (await cluster.request('GET', pathOf(resource, name))).status === 200,
      /** Makes a Pod hook's request too old to arrive any more. With `gap`, history has had a new baseline since. */
      async ageRequest(name: string, gap = false) {
        await eventually(async () => {
          const [doc] = (await readRecords(table, 'one', [`Pod#${namespace}/${name}`])).values();
          const record = structuredClone(doc!.value);
          record.hookRun!.request!.sentAt -= 2 * LATEST_ARRIVAL;
          if (gap) record.hookRun!.request!.history!.baseline = '1';
          expect(await writeRecord(table, 'one', record, doc)).toBeDefined();
        });
      },
    };
  }
  const taken = new Set<ProxiedRequest>();

  async function stop() {
    await tidemark.stop();
    await proxy.stop();
  }
  return { cluster, proxy, tidemark, call, newBundle, stop };
}

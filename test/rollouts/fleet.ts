import { randomBytes } from 'node:crypto';
import { afterAll, beforeAll, expect } from 'vitest';
import { putCluster } from '../../lib/clusters/clusters.ts';
import { clusterWithControllers, sharedCluster, type TestCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { proxyCluster, type ClusterProxy } from '../support/fault-proxy.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';

/*
 * Two clusters. `canary` runs pods. `prod` has no controllers, so a Deployment there has the status that the test gives
 * it. No sync period passes: whatever happens here comes from a watch event or a timer.
 */
export let tidemark: TestTidemark;
export let canary: TestCluster;
export let prod: TestCluster;
export let prodProxy: ClusterProxy;

export function useFleet(more: string[] = []) {
  beforeAll(async () => {
    [canary, prod] = await Promise.all([clusterWithControllers(), sharedCluster()]);
    prodProxy = await proxyCluster(prod);
    const selection = { include: ['configmaps', 'deployments', 'replicasets', 'pods', ...more] };
    tidemark = await startTidemark({ clusters: { canary, prod: prodProxy }, selection });
    await Promise.all([label('canary', 'env', 'canary'), label('prod', 'env', 'prod')]);
  });
  afterAll(async () => {
    await tidemark?.stop();
    await prodProxy?.stop();
  });
}

export function label(cluster: string, key: string, value: string) {
  return putCluster(tidemark.services, cluster, (current) => ({ labels: { ...current!.labels, [key]: value } }));
}

export const configMap = (name: string, value = '1', wave?: number) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, ...(wave !== undefined && { annotations: { 'tidemark.dev/wave': String(wave) } }) },
  data: { value },
});

export const web = (image: string, spec: object = {}) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'web' },
  spec: {
    selector: { matchLabels: { app: 'web' } },
    template: { metadata: { labels: { app: 'web' } }, spec: { containers: [{ name: 'web', image }] } },
    ...spec,
  },
});

/** A bundle, and a namespace of the same name in both clusters. */
export async function newBundle(target: object = { clusters: ['canary', 'prod'] }) {
  const name = `roll-${randomBytes(5).toString('hex')}`;
  await Promise.all([canary, prod].map((one) => one.ok('POST', '/api/v1/namespaces', { metadata: { name } })));
  const webPath = `/apis/apps/v1/namespaces/${name}/deployments/web`;
  const configMapPath = (which: string) => `/api/v1/namespaces/${name}/configmaps/${which}`;
  const send = (method, path: string, body?: object, token?: string) =>
    tidemark.request(method, `/v1/bundles/${name}${path}`, body, token ? { authorization: `Bearer ${token}` } : {});
  const ok = async (...call: Parameters<typeof send>) => {
    const reply = await send(...call);
    expect(reply.status, JSON.stringify(reply.body)).toBe(200);
    return reply.body;
  };

  async function tryApply(objects: object[], options: object = {}, token?: string, settings: object = {}) {
    const manifests = objects.map((object, i) => ({ object, source: `app.yaml:${i + 1}` }));
    const { piece, digests } = await ok('POST', '/pieces', { manifests }, token);
    const listed = manifests.map(({ source }, i) => ({ source, digest: digests[i] }));
    const body = { target, namespace: name, options, pieces: [piece], objects: listed, ...settings };
    return send('POST', '/revisions', body, token);
  }

  const status = () => ok('GET', '');
  // Status is costly, and shares a thread with the work that is awaited. So it is asked only between bursts of that.
  const until = (expected: object) =>
    eventually(
      async () => {
        await tidemark.idle();
        const found = await status();
        expect(found).toMatchObject(expected);
        return found;
      },
      { everyMs: 150 },
    );
  return {
    name,
    webPath,
    configMapPath,
    send,
    ok,
    status,
    until,
    tryApply,
    async apply(...args: Parameters<typeof tryApply>) {
      const reply = await tryApply(...args);
      expect(reply.status, JSON.stringify(reply.body)).toBe(200);
      return reply.body;
    },
    valueIn: async (cluster: TestCluster, which: string) =>
      (await cluster.request('GET', configMapPath(which))).body.data?.value,
    imageIn: async (cluster: TestCluster) =>
      (await cluster.request('GET', webPath)).body.spec?.template.spec.containers[0].image,
    /** Does the Deployment controller's part in `prod`, once the Deployment has this image. */
    async reportInProd(image: string, availableReplicas = 1, conditions: object[] = []) {
      const live = await eventually(async () => {
        const found = await prod.ok('GET', webPath);
        expect(found.spec.template.spec.containers[0].image).toBe(image);
        return found;
      });
      const { replicas } = live.spec;
      const counts = { replicas, updatedReplicas: replicas, readyReplicas: availableReplicas, availableReplicas };
      const status = { observedGeneration: live.metadata.generation, ...counts, conditions };
      await prod.ok('PATCH', `${webPath}/status`, { status });
    },
  };
}

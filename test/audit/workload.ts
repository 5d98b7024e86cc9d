// Three users write to a real API server, and the workload notes who really made each version.
import { expect } from 'vitest';
import { sleep } from '../../lib/common/wait.ts';
import type { ObjectChange } from '../../lib/contract/changes.ts';
import type { TestCluster } from '../support/cluster.ts';
import { seeded } from '../support/random.ts';

export const USERS = ['ann', 'bob', 'eve'];
export const CANARY = 'canary-7f3a9c';

export const WIDGETS = {
  metadata: { name: 'widgets.audit.test' },
  spec: {
    group: 'audit.test',
    scope: 'Namespaced',
    names: { plural: 'widgets', kind: 'Widget' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
};

const podSpec = { containers: [{ name: 'c', image: 'app:1' }] };
const template = { metadata: { labels: { app: 'a' } }, spec: podSpec };
export const KINDS = [
  ['v1', 'ConfigMap', 'configmaps', { data: { password: CANARY } }],
  ['v1', 'Secret', 'secrets', { stringData: { password: CANARY } }],
  ['apps/v1', 'Deployment', 'deployments', { spec: { selector: { matchLabels: { app: 'a' } }, template } }],
  ['audit.test/v1', 'Widget', 'widgets', { spec: { password: CANARY } }],
  ['v1', 'Pod', 'pods', { spec: { ...podSpec, nodeName: 'node' } }],
] as const;

/** Each write that changed an object, with the version after it, or Infinity if the object was then gone. */
type Truth = Map<string, { user: string; upTo: number; deletes: boolean }[]>;

export interface Workload {
  namespace: string;
  since: number;
  truth: Truth;
  /** How often each sort of request was made. */
  made: Record<string, number>;
}

/**
 * Every user has the same user agent, so that the field manager gives nothing away. The last writes create an object
 * named `last` of each kind.
 */
export async function runWorkload(
  cluster: TestCluster,
  { objects, writesEach, apartMs }: { objects: number; writesEach: number; apartMs: number },
): Promise<Workload> {
  const [namespace, since] = [await cluster.namespace(), Date.now() - 10_000];
  const [truth, made]: [Truth, Workload['made']] = [new Map(), {}];
  const collectionOf = (apiVersion: string, resource: string) =>
    `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}/namespaces/${namespace}/${resource}`;

  async function live(n: number) {
    const random = seeded(n);
    const [apiVersion, kind, resource, rest] = KINDS[n % KINDS.length]!;
    const name = `o${n}`;
    const collection = collectionOf(apiVersion, resource);
    const path = `${collection}/${name}`;
    const metadata = { name, labels: { id: name }, annotations: { note: CANARY } };
    const manifest = { apiVersion, kind, metadata, ...rest };
    let object;
    await sleep(random.below(apartMs + 1));
    for (let step = 0; step < writesEach; step++) {
      const user = random.pick(USERS);
      const send = (method, url: string, body?: object, headers = {}) =>
        cluster.request(method, url, body, { authorization: `Bearer token-${user}`, ...headers });
      const label = (value: string | null) => ({ metadata: { labels: { step: value } } });
      const apply = (body: object) =>
        send('PATCH', `${path}?fieldManager=ci&force=true`, body, { 'content-type': 'application/apply-patch+yaml' });
      const edited = () => ({ ...object, metadata: { ...object.metadata, labels: { id: name, step: `u${step}` } } });
      const creations = { create: () => send('POST', collection, manifest), 'create by apply': () => apply(manifest) };
      const endings = {
        'finish deletion': () =>
          object.metadata.finalizers
            ? send('PATCH', path, { metadata: { finalizers: null } })
            : send('DELETE', path, { gracePeriodSeconds: 0 }),
        'delete again': () => send('DELETE', path),
      };
      const edits = {
        patch: () => send('PATCH', path, label(`p${step}`)),
        update: () => send('PUT', path, edited()),
        apply: () => apply({ ...manifest, metadata: { ...metadata, labels: { id: name, step: `a${step}` } } }),
        'remove a field': () => send('PATCH', path, label(null)),
        'no-op patch': () => send('PATCH', path, label(object.metadata.labels.step ?? null)),
        'no-op update': () => send('PUT', path, object),
        'dry run': () => send('PATCH', `${path}?dryRun=All`, label('dry')),
        'dry deletion': () => send('DELETE', path, { dryRun: ['All'] }),
        refusal: () => send('PATCH', path, label('not a label value')),
        delete: () => send('DELETE', path),
        'delete a collection': () => send('DELETE', `${collection}?labelSelector=id%3D${name}`),
        ...(kind === 'Pod'
          ? {
              evict: () => send('POST', `${path}/eviction`, { apiVersion: 'policy/v1', kind: 'Eviction', metadata }),
              status: () => send('PATCH', `${path}/status`, { status: { message: `s${step}` } }),
            }
          : { 'add a finalizer': () => send('PATCH', path, { metadata: { finalizers: ['audit.test/hold'] } }) }),
        ...(kind === 'Deployment' && {
          'scale up': () => send('PATCH', `${path}/scale`, { spec: { replicas: object.spec.replicas + 1 } }),
          'scale to zero': () => send('PATCH', `${path}/scale`, { spec: { replicas: 0 } }),
          'no-op scale': () => send('PATCH', `${path}/scale`, { spec: { replicas: object.spec.replicas } }),
        }),
      };
      const choices = object === undefined ? creations : object.metadata.deletionTimestamp ? endings : edits;
      const [sort, write] = random.pick(Object.entries(choices));
      const reply = await write();
      expect(reply.status < 300, `${sort} of ${path}: ${reply.body.message}`).toBe(sort !== 'refusal');
      made[sort] = (made[sort] ?? 0) + 1;

      const [before, now] = [object, await cluster.request('GET', path)];
      object = now.status === 200 ? now.body : undefined;
      if (before?.metadata.resourceVersion !== object?.metadata.resourceVersion) {
        const { uid } = (object ?? before).metadata;
        const deletes = object === undefined || object.metadata.deletionTimestamp !== undefined;
        const upTo = Number(object?.metadata.resourceVersion ?? Infinity);
        truth.set(uid, [...(truth.get(uid) ?? []), { user, upTo, deletes }]);
      }
      await sleep(apartMs);
    }
  }

  await Promise.all(Array.from({ length: objects }, (_, n) => live(n)));
  for (const [apiVersion, kind, resource, rest] of KINDS) {
    const last = await cluster.ok('POST', collectionOf(apiVersion, resource), {
      ...rest,
      apiVersion,
      kind,
      metadata: { name: 'last' },
    });
    truth.set(last.metadata.uid, [{ user: 'admin', upTo: Infinity, deletes: false }]);
  }
  return { namespace, since, truth, made };
}

/** A deletion belongs to whoever first asked for it. */
export function score({ truth }: Workload, changes: ObjectChange[]) {
  const wrong = changes.filter(({ user, uid, action, version }) => {
    const isAuthor = ({ deletes, upTo }) => (action === 'deleted' ? deletes : Number(version) <= upTo);
    return user !== undefined && user.name !== truth.get(uid!)!.find(isAuthor)!.user;
  });
  const count = (certainty?: string) => changes.filter(({ user }) => user?.certainty === certainty).length;
  const named = 1 - count(undefined) / changes.length;
  return { changes: changes.length, exact: count('exact'), likely: count('likely'), named, wrong };
}

// Generates pods like those of a busy cluster: apps of many sizes, and each pod with its own names, addresses and
// times.
import { createHash } from 'node:crypto';
import pMap from 'p-map';
import { textIn, type JsonObject } from '../../lib/kube/json.ts';
import type { Cluster } from './cluster.ts';
import { until } from './scope.ts';

const WORDS =
  'auth billing cart catalog checkout email feed gateway image ledger order payment profile search stock user'.split(
    ' ',
  );
const NAMESPACES = 40;

const hex = (seed: string, length: number): string => createHash('sha256').update(seed).digest('hex').slice(0, length);
const pick = (seed: string, count: number): number => parseInt(hex(seed, 8), 16) % count;
const word = (seed: string): string => WORDS[pick(seed, WORDS.length)] ?? '';
const uuid = (seed: string): string => hex(seed, 32).replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
const times = <T>(count: number, make: (i: number) => T): T[] => Array.from({ length: count }, (_, i) => make(i));

/** In each run of 100 pods, one app has 50, and the others 25, 12, 6, 3, 2, 1 and 1. */
function appOf(n: number): { app: string; namespace: string; containers: string[] } {
  const id = `${Math.floor(n / 100)}-${[50, 75, 87, 93, 96, 98, 99].filter((edge) => n % 100 >= edge).length}`;
  const containers = ['app', 'proxy', 'metrics'].slice(0, [1, 1, 1, 2, 2, 3][pick(`containers ${id}`, 6)]);
  return {
    app: `${word(id)}-${word(`${id}b`)}-${id}`,
    namespace: `team-${pick(`namespace ${id}`, NAMESPACES)}`,
    containers,
  };
}

function imageOf(app: string, container: string): string {
  return `registry.example/${container === 'app' ? `${app}:1.${pick(app, 90)}.${pick(`${app}p`, 9)}` : `${container}:2.4.1`}`;
}

function manifestOf(n: number): JsonObject {
  const { app, containers } = appOf(n);
  const token = `kube-api-access-${hex(`token ${n}`, 5)}`;
  const container = (name: string, i: number): JsonObject => ({
    name,
    image: imageOf(app, name),
    ports: [{ name: `http-${i}`, containerPort: 8000 + i * 100 + pick(app, 90) }],
    env: times(i === 0 ? 1 + pick(`env ${app}`, 10) : 1, (e) => ({
      name: `${word(`${app}${e}`)}_${['URL', 'MODE', 'ID'][e % 3]}_${e}`.toUpperCase(),
      value:
        e % 3 === 2
          ? hex(`${app}${e}`, 20)
          : `http://${word(`${app}${e}v`)}.team-${pick(`${app}${e}`, NAMESPACES)}.svc:8080`,
    })),
    resources: {
      requests: { cpu: `${50 * (1 + pick(app + name, 9))}m`, memory: `${64 * (1 + pick(name + app, 8))}Mi` },
    },
    ...(i === 0 && { readinessProbe: { httpGet: { path: '/ready', port: 'http-0' } } }),
    volumeMounts: [{ name: token, mountPath: '/var/run/secrets/kubernetes.io/serviceaccount', readOnly: true }],
  });
  const owner = `${app}-${hex(app, 10)}`;
  return {
    metadata: {
      name: `${owner}-${hex(`name ${n}`, 7)}`,
      generateName: `${owner}-`,
      labels: { app, 'pod-template-hash': hex(app, 10), tier: word(`tier ${app}`) },
      annotations: { 'checksum/config': hex(`config ${app}`, 64) },
      ownerReferences: [{ apiVersion: 'apps/v1', kind: 'ReplicaSet', name: owner, uid: uuid(owner), controller: true }],
    },
    spec: {
      nodeName: `node-${hex(`node ${pick(`node ${n}`, 300)}`, 10)}`,
      serviceAccountName: app,
      containers: containers.map(container),
      volumes: [
        { name: token, projected: { sources: [{ serviceAccountToken: { path: 'token', expirationSeconds: 3607 } }] } },
      ],
    },
  };
}

/** What a kubelet reports, after `restarts` restarts. */
function statusOf(n: number, restarts: number): JsonObject {
  const { app, containers } = appOf(n);
  const at = (seed: string): string =>
    new Date(Date.UTC(2026, 0, 1) + pick(`${n} ${restarts}`, 3e6) * 1000 + pick(`${n}${seed}`, 30) * 1000)
      .toISOString()
      .replace('.000', '');
  const podIP = `10.${64 + (n >> 16)}.${(n >> 8) & 255}.${n & 255}`;
  return {
    phase: 'Running',
    hostIP: `10.0.${pick(`node ${n}`, 300) >> 4}.${pick(`node ${n}`, 300) & 15}`,
    podIP,
    podIPs: [{ ip: podIP }],
    conditions: ['Initialized', 'Ready', 'ContainersReady', 'PodScheduled'].map((type) => ({
      type,
      status: 'True',
      lastTransitionTime: at(type),
    })),
    containerStatuses: containers.map((name) => ({
      name,
      ready: true,
      started: true,
      restartCount: restarts,
      image: imageOf(app, name),
      imageID: `registry.example/${name}@sha256:${hex(imageOf(app, name), 64)}`,
      containerID: `containerd://${hex(`${n} ${name} ${restarts}`, 64)}`,
      state: { running: { startedAt: at(name) } },
    })),
  };
}

/** A custom resource that holds anything, so that it can hold what a pod does. */
function definitionOf(i: number): JsonObject {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    metadata: { name: `kind${i}s.bench.example` },
    spec: {
      group: 'bench.example',
      scope: 'Namespaced',
      names: { kind: `Kind${i}`, plural: `kind${i}s` },
      versions: [{ name: 'v1', served: true, storage: true, schema, subresources: { status: {} } }],
    },
  };
}

export class Pods {
  readonly count: number;
  /** The resourceVersion of each change that `touch` has made. */
  readonly versions: string[] = [];
  /** The number of copies of each pod. The extra ones are in namespaces that start with `copy-1-` and so on. */
  copies = 1;
  readonly #cluster: Cluster;
  readonly #resources: number;
  #touches = 0;

  /** With more than one of `resources`, the same objects are spread over that many: pods, and custom resources. */
  constructor(cluster: Cluster, count: number, resources: number = 1) {
    this.#resources = resources;
    this.#cluster = cluster;
    this.count = count;
  }

  path(n: number): string {
    return `${this.#collection(n)}/${textIn(manifestOf(n), 'metadata', 'name')}`;
  }

  /** The ids of the resources that hold the objects. */
  get resources(): string[] {
    return times(this.#resources, (i) => (i === 0 ? 'pods' : `bench.example/kind${i}s`));
  }

  #collection(n: number): string {
    const i = n % this.#resources;
    const [group, resource] = i === 0 ? ['/api/v1', 'pods'] : ['/apis/bench.example/v1', `kind${i}s`];
    return `${group}/namespaces/${appOf(n).namespace}/${resource}`;
  }

  async create(): Promise<void> {
    const { ok, client } = this.#cluster;
    for (let i = 0; i < NAMESPACES; i++) await ok('POST', '/api/v1/namespaces', { metadata: { name: `team-${i}` } });
    for (let i = 1; i < this.#resources; i++) {
      await ok('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', definitionOf(i));
      const isServed = async (): Promise<boolean> => (await client.send({ path: this.#collection(i) })).status === 200;
      await until(`Kind${i} is served`, isServed);
    }
    const create = async (n: number): Promise<void> => {
      const i = n % this.#resources;
      const type = i === 0 ? {} : { apiVersion: 'bench.example/v1', kind: `Kind${i}` };
      await ok('POST', `${this.#collection(n)}?fieldManager=kube-controller-manager`, { ...type, ...manifestOf(n) });
      await this.#report(n, 0);
    };
    await pMap(times(this.count, Number), create, { concurrency: 16 });
  }

  /** Restarts a container of a random pod. Every pod is equally likely, which is the worst case for compression. */
  async touch(): Promise<void> {
    const touch = ++this.#touches;
    const [n, copy] = [pick(`touch ${touch}`, this.count), pick(`copy ${touch}`, this.copies)];
    this.versions.push(textIn(await this.#report(n, touch, copy), 'metadata', 'resourceVersion') ?? '');
  }

  #report(n: number, restarts: number, copy: number = 0): Promise<JsonObject> {
    const path = this.path(n).replace('/namespaces/', copy === 0 ? '$&' : `$&copy-${copy}-`);
    return this.#cluster.ok('PATCH', `${path}/status?fieldManager=kubelet`, { status: statusOf(n, restarts) });
  }
}

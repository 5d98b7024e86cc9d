import { onTestFinished } from 'vitest';
import { applyObject } from '../../lib/apply/apply.ts';
import { parseLastApplied, printLastApplied, type LastApplied } from '../../lib/apply/last-applied.ts';
import type { ApplyInput, Recorded } from '../../lib/apply/types.ts';
import type { KubeClient, KubeRequest } from '../../lib/kube/client.ts';
import { discoverVersion } from '../../lib/kube/discovery.ts';
import { resourcePath } from '../../lib/kube/resource.ts';
import { parseIgnoreRule } from '../../lib/patch/ignore.ts';
import { prepare } from '../../lib/patch/prepare.ts';
import { sharedCluster, type TestCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';

export type Loose = Awaited<ReturnType<TestCluster['ok']>>;
type Options = Partial<Omit<ApplyInput, 'ignore'>> & { ignore?: string[] };
type Intercept = (request: KubeRequest, send: () => ReturnType<KubeClient['send']>) => ReturnType<KubeClient['send']>;

/** One object on the real server, with the record that the caller of `applyObject` would keep. */
export async function subject(first: Loose) {
  const cluster = await sharedCluster();
  const resource = await eventually(async () => {
    const found = (await discoverVersion(cluster.client, first.apiVersion)).find(({ kind }) => kind === first.kind);
    if (!found) throw new Error(`${first.kind} is not served`);
    return found;
  });
  const namespace = resource.namespaced ? (first.metadata?.namespace ?? (await cluster.namespace())) : undefined;
  const name = first.metadata?.name ?? unique('it');
  const placed = (manifest: Loose) => ({ ...manifest, metadata: { ...manifest.metadata, name, namespace } });
  const path = resourcePath(resource, namespace, name);
  const client: KubeClient = {
    ...cluster.client,
    send(request) {
      if (request.path.startsWith('/openapi')) return self.onSchema(request, () => cluster.client.send(request));
      self.requests.push(request);
      return self.onRequest(request, () => cluster.client.send(request));
    },
  };

  const self = {
    cluster,
    name,
    namespace,
    path,
    manifest: first,
    lastApplied: undefined as LastApplied | undefined,
    /** Of the last call. */
    input: undefined as ApplyInput | undefined,
    requests: [] as KubeRequest[],
    intents: 0,
    onRequest: ((_, send) => send()) as Intercept,
    onSchema: ((_, send) => send()) as Intercept,
    methods: () => self.requests.map(({ method = 'GET', query }) => (query?.dryRun ? `dry ${method}` : method)),
    get: () => cluster.ok('GET', path),
    edit: (patch: unknown, manager = 'kubectl-edit') => cluster.ok('PATCH', `${path}?fieldManager=${manager}`, patch),
    scale: (replicas: number, manager: string) =>
      cluster.ok('PATCH', `${path}/scale?fieldManager=${manager}`, { spec: { replicas } }),

    async kubectlApply(manifest: Loose, ...flags: string[]) {
      const { code, stderr } = await cluster.kubectl(['apply', ...flags, '-f', '-'], {
        input: JSON.stringify(placed(manifest)),
      });
      if (code !== 0) throw new Error(stderr);
    },

    /** What an up-to-date history would hold. */
    async recorded(): Promise<Recorded> {
      const { status, body } = await cluster.request('GET', path);
      if (status === 404) return { kind: 'absent', version: '9'.repeat(18) };
      const redacted = body.kind === 'Secret' ? { data: { any: btoa('redacted') } } : {};
      return { kind: 'found', object: { ...body, ...redacted }, version: body.metadata.resourceVersion };
    },

    async apply(manifest: Loose, { ignore = [], ...options }: Options = {}): Promise<Loose> {
      const recorded = options.recorded ?? (await self.recorded());
      Object.assign(self, { manifest, requests: [], intents: 0 });
      const prepared = prepare(placed(manifest), 'keep');
      if (!namespace) delete (prepared as Loose).metadata.namespace;
      const lastApplied = options.lastApplied ?? self.lastApplied;
      self.input = {
        client,
        resource,
        manifest: prepared,
        lastApplied,
        epoch: 1,
        ignore: ignore.map(parseIgnoreRule),
        autoscaled: async () => false,
        mode: 'write',
        takeOver: false,
        now: Date.now(),
        async saveIntent(intent) {
          self.intents++;
          self.lastApplied = JSON.parse(JSON.stringify(intent));
        },
        ...options,
        recorded,
      };
      const { outcome, toStore } = await applyObject(self.input);
      // As the table would give it back.
      self.lastApplied = toStore ? parseLastApplied(printLastApplied(toStore)) : lastApplied;
      return outcome;
    },

    again: (options?: Options): Promise<Loose> => self.apply(self.manifest, options),

    /** What one more look does: `QUIET` for an object that is in sync. */
    async recheck(options?: Options) {
      const before = self.lastApplied;
      const { kind } = await self.again(options);
      return { kind, requests: self.methods(), stores: self.lastApplied !== before };
    },
  };
  return self;
}

export const QUIET = { kind: 'unchanged', requests: [], stores: false };

/** A subject whose first manifest has been created. */
export async function created(manifest: Loose) {
  const it = await subject(manifest);
  const outcome = await it.apply(manifest);
  if (outcome.kind !== 'created') throw new Error(JSON.stringify(outcome));
  return it;
}

/** A cluster-wide object, such as a CRD, that lasts until the test ends. */
export async function define(definition: Loose) {
  const it = await created(definition);
  onTestFinished(() => it.cluster.ok('DELETE', it.path));
  return it;
}

export function unique(prefix: string) {
  return `${prefix}-${crypto.randomUUID().slice(0, 8)}`;
}

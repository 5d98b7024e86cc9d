import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { inject, type ProvidedContext } from 'vitest';
import { createClient, type KubeClient, type KubeRequest } from '../../lib/kube/client.ts';
import { parseJson, printJson } from '../../lib/kube/json.ts';
import { startSandbox, type Sandbox } from '../../lib/local/sandbox/server.ts';
import type {} from './global-setup.ts';
import { SERVER_ENV } from './server-env.ts';

// oxlint-disable-next-line typescript/no-explicit-any -- Tests reach into replies of every shape.
type Body = any;
type Call = [method: KubeRequest['method'], path: string, body?: unknown, headers?: Record<string, string>];
type Access = Pick<Sandbox, 'kubeconfig' | 'server' | 'ca' | 'token'>;

export interface TestCluster extends Access {
  /** Has the product's user agent. `request` and `ok` have `test`, so that an audit log tells them apart. */
  client: KubeClient;
  kubectl(
    args: string[],
    options?: { input?: string | Buffer },
  ): Promise<{ code: number; stdout: string; stderr: string }>;
  /** A PATCH is a JSON Patch if its body is an array, else a merge patch. A string body is sent as it is. */
  request(...call: Call): Promise<{ status: number; body: Body }>;
  /** The body of a request that must succeed. */
  ok(...call: Call): Promise<Body>;
  /** Makes a namespace, and gives its name. */
  namespace(): Promise<string>;
}

export interface AuditEvent {
  verb: string;
  requestURI: string;
  userAgent?: string;
  objectRef?: { resource: string; namespace?: string; name?: string; apiGroup?: string; subresource?: string };
  responseStatus?: { code: number };
  /** The body of a write. */
  requestObject?: Body;
}

export interface PrivateCluster extends TestCluster {
  /** Every request that was answered, but for the server's own; a watch is listed when it starts. Needs `audit`. */
  auditLog(): AuditEvent[];
  /** Cuts every watch and empties the watch cache. `whileDown` runs while nothing listens on the server's port. */
  restartApiServer(whileDown?: () => unknown): Promise<void>;
  /** Restarts the server with these flags in place of `extraArgs`. */
  restartWith(extraArgs: string[]): Promise<void>;
  /** Drops etcd's history. Follow it with `restartApiServer` to get a 410: the watch cache still serves what it holds. */
  compactEtcd(): Promise<void>;
  /** Stores an object as an older server might have, past defaults and validation. Gives its resourceVersion. */
  putInEtcd(key: string, object: object): Promise<string>;
  /** Restarts the server, and gives a name for `restoreEtcd`. */
  saveEtcd(): Promise<string>;
  /** Restarts the server on saved data. With no name it starts empty, as a rebuilt cluster at the same address. */
  restoreEtcd(saved?: string): Promise<void>;
  stop(): Promise<void>;
}

let shared: Promise<TestCluster> | undefined;
let sharedWithControllers: Promise<TestCluster> | undefined;

/** One server for the whole run, with no controllers. Keep to a namespace of your own, and to unique cluster-wide names. */
export function sharedCluster(): Promise<TestCluster> {
  return (shared ??= connectTo(inject('sharedClusterUrl')));
}

/**
 * A second shared server, with kube-controller-manager and the simulated node. Pods run, owners' dependents are
 * collected, and namespaces finish deleting. docs/local.md lists the image tags that make a pod fail.
 */
export function clusterWithControllers(): Promise<TestCluster> {
  return (sharedWithControllers ??= connectTo(inject('controllersClusterUrl')));
}

async function connectTo(starterUrl: string): Promise<TestCluster> {
  const reply = await fetch(starterUrl);
  if (!reply.ok) throw new Error(await reply.text());
  return connect((await reply.json()) as Access);
}

const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    { level: 'None', users: ['system:apiserver'] },
    { level: 'Request', verbs: ['watch'], omitStages: ['ResponseComplete'] },
    { level: 'Request', omitStages: ['ResponseStarted'] },
  ],
};

/** A server for one test file, which must stop it. Outside vitest, pass `binaries`. */
export async function startCluster(
  options: { audit?: boolean; extraArgs?: string[]; binaries?: ProvidedContext['binaries'] } = {},
): Promise<PrivateCluster> {
  const dir = mkdtempSync(join(tmpdir(), 'tidemark-cluster-'));
  const [auditFile, policyFile, etcdDir] = [join(dir, 'audit.log'), join(dir, 'audit.json'), join(dir, 'etcd')];
  writeFileSync(policyFile, JSON.stringify(AUDIT_POLICY));
  const auditArgs = options.audit ? [`--audit-policy-file=${policyFile}`, `--audit-log-path=${auditFile}`] : [];
  let extraArgs = [...auditArgs, ...(options.extraArgs ?? [])];
  const start = () =>
    startSandbox({ dir, binaries: options.binaries ?? inject('binaries'), extraArgs, env: SERVER_ENV });
  let sandbox = await start();
  const cluster = connect(sandbox);

  async function restart(whileDown?: () => unknown) {
    await sandbox.stop();
    await whileDown?.();
    sandbox = await start();
    if (sandbox.server !== cluster.server) throw new Error(`another process took the port of ${cluster.server}`);
  }

  async function callEtcd(path: string, body: object): Promise<Body> {
    const reply = await fetch(`${sandbox.etcdUrl}/v3/kv/${path}`, { method: 'POST', body: JSON.stringify(body) });
    if (!reply.ok) throw new Error(`etcd answered ${reply.status}: ${await reply.text()}`);
    return reply.json();
  }

  return {
    ...cluster,
    auditLog: () =>
      readFileSync(auditFile, 'utf8')
        .split('\n')
        .slice(0, -1)
        .map((line) => parseJson(line) as Body),
    restartApiServer: restart,
    restartWith: (args) => restart(() => (extraArgs = [...auditArgs, ...args])),
    async compactEtcd() {
      // A write first, since etcd refuses to compact twice at one revision.
      const { header } = await callEtcd('put', { key: btoa('/test/compaction'), value: '' });
      await callEtcd('compaction', { revision: header.revision, physical: true });
    },
    putInEtcd: async (key, object) =>
      (await callEtcd('put', { key: btoa(`/registry/${key}`), value: btoa(printJson(object)) })).header.revision,
    async saveEtcd() {
      const saved = mkdtempSync(join(dir, 'saved-'));
      await restart(() => cpSync(etcdDir, saved, { recursive: true }));
      return saved;
    },
    restoreEtcd: (saved) =>
      restart(() => {
        rmSync(etcdDir, { recursive: true });
        if (saved !== undefined) cpSync(saved, etcdDir, { recursive: true });
      }),
    async stop() {
      cluster.client.close();
      await sandbox.stop();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}

function connect({ kubeconfig, server, ca, token }: Access): TestCluster {
  const client = createClient(server, async () => ({ ca, headers: { authorization: `Bearer ${token}` } }));

  async function request(...[method, path, body, headers]: Call) {
    const patchType = `application/${Array.isArray(body) ? 'json' : 'merge'}-patch+json`;
    const reply = await client.send({
      method,
      path,
      body: body === undefined || typeof body === 'string' ? body : printJson(body),
      headers: { 'user-agent': 'test', ...(method === 'PATCH' ? { 'content-type': patchType } : {}), ...headers },
    });
    const isJson = reply.headers['content-type']?.includes('json');
    return { status: reply.status, body: (isJson ? parseJson(reply.body) : reply.body.toString()) as Body };
  }

  async function ok(...call: Call) {
    const { status, body } = await request(...call);
    if (status < 200 || status > 299) throw new Error(`${call[0]} ${call[1]}: ${status} ${body.message ?? body}`);
    return body;
  }

  const kubectl: TestCluster['kubectl'] = (args, { input } = {}) =>
    new Promise((resolve, reject) => {
      const env = { ...process.env, KUBECONFIG: kubeconfig, KUBECACHEDIR: join(dirname(kubeconfig), 'kubectl-cache') };
      const child = execFile(inject('binaries').kubectl, args, { env, maxBuffer: 2 ** 28 }, (error, stdout, stderr) => {
        const code = error === null ? 0 : error.code;
        if (typeof code === 'number') resolve({ code, stdout, stderr });
        else reject(error);
      });
      // kubectl may end without reading its input.
      child.stdin?.on('error', () => undefined).end(input);
    });

  async function namespace() {
    const name = `test-${randomBytes(5).toString('hex')}`;
    await ok('POST', '/api/v1/namespaces', { metadata: { name } });
    return name;
  }

  return { client, kubeconfig, server, ca, token, kubectl, request, ok, namespace };
}

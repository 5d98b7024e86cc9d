import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { createClient, ApiServerError, type KubeClient, type KubeRequest } from '../../lib/kube/client.ts';
import { parseJson, printJson, type JsonObject } from '../../lib/kube/json.ts';
import { findBinaries } from '../../lib/local/sandbox/binaries.ts';
import { startSandbox, type Sandbox } from '../../lib/local/sandbox/server.ts';
import { progress } from './report.ts';
import type { Scope } from './scope.ts';

export interface Audited {
  verb: string;
  userAgent: string;
  objectRef?: { resource: string; namespace?: string; name?: string };
  requestObject?: unknown;
  requestReceivedTimestamp: string;
  stageTimestamp: string;
}

export interface Cluster extends Sandbox {
  client: KubeClient;
  /** A PATCH is a JSON Patch if its body is an array, else a merge patch, unless `type` says otherwise. */
  ok: (method: KubeRequest['method'], path: string, body?: unknown, type?: string) => Promise<JsonObject>;
  kubectl: (...args: string[]) => Promise<string>;
  /** Returns the audit log's entries for the namespace `audited`. */
  audit: () => Audited[];
}

const POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [{ level: 'Request', namespaces: ['audited'] }, { level: 'None' }],
};

export function clientOf({ server, ca, token }: Pick<Sandbox, 'server' | 'ca' | 'token'>): KubeClient {
  return createClient(server, async () => ({
    ca,
    headers: { authorization: `Bearer ${token}`, 'user-agent': 'bench' },
  }));
}

export async function startCluster(scope: Scope): Promise<Cluster> {
  const dir = scope.folder();
  const binaries = await findBinaries(['kube-apiserver', 'etcd', 'kubectl'], progress);
  const [policy, log] = [join(dir, 'policy.json'), join(dir, 'audit.log')];
  writeFileSync(policy, JSON.stringify(POLICY));
  // Without compaction, the server can answer for every version that Tidemark is asked for.
  const extraArgs = [`--audit-policy-file=${policy}`, `--audit-log-path=${log}`, '--etcd-compaction-interval=0'];
  const sandbox = await startSandbox({ dir, binaries, extraArgs });
  const client = clientOf(sandbox);
  scope.defer(() => (client.close(), sandbox.stop()));
  return {
    ...sandbox,
    client,
    async ok(method, path, body, type = `${Array.isArray(body) ? 'json' : 'merge'}-patch+json`) {
      const headers = method === 'PATCH' ? { 'content-type': `application/${type}` } : undefined;
      const reply = await client.send({ method, path, headers, body: body === undefined ? body : printJson(body) });
      if (reply.status >= 300) throw new ApiServerError(reply);
      return parseJson(reply.body) as JsonObject;
    },
    async kubectl(...args) {
      const flags = ['--kubeconfig', sandbox.kubeconfig, '--cache-dir', join(dir, 'cache')];
      return (await promisify(execFile)(binaries.kubectl, [...flags, ...args], { maxBuffer: 2 ** 28 })).stdout;
    },
    audit: () =>
      readFileSync(log, 'utf8')
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line) as Audited),
  };
}

import { join } from 'node:path';
import { SECOND } from '../../common/time.ts';
import { createClient } from '../../kube/client.ts';
import { startChild } from './child.ts';
import type { SandboxIdentity } from './identity.ts';

export interface ApiServerOptions {
  program: string;
  dir: string;
  identity: SandboxIdentity;
  etcdUrl: string;
  port: number;
  extraArgs: readonly string[];
  env?: NodeJS.ProcessEnv;
}

export interface ApiServer {
  stop(): Promise<void>;
}

export function serverUrl(port: number): string {
  return `https://127.0.0.1:${port}`;
}

export async function startApiServer(options: ApiServerOptions): Promise<ApiServer> {
  const { identity, port } = options;
  const child = startChild(
    options.program,
    [
      `--etcd-servers=${options.etcdUrl}`,
      '--bind-address=127.0.0.1',
      '--advertise-address=127.0.0.1',
      '--endpoint-reconciler-type=none',
      `--secure-port=${port}`,
      `--cert-dir=${identity.certDir}`,
      `--token-auth-file=${identity.tokenFile}`,
      `--service-account-key-file=${identity.signingKeyFile}`,
      `--service-account-signing-key-file=${identity.signingKeyFile}`,
      '--service-account-issuer=https://kubernetes.default.svc',
      '--authorization-mode=RBAC',
      '--service-cluster-ip-range=10.96.0.0/16',
      // This plugin refuses pods until a controller has made their service account, and there may be no controllers.
      '--disable-admission-plugins=ServiceAccount',
      ...options.extraArgs,
    ],
    join(options.dir, 'kube-apiserver.log'),
    options.env,
  );
  // The API server stores nothing itself, and a graceful stop would wait a minute for open watches.
  const stop = (): Promise<void> => child.stop('SIGKILL');
  try {
    await child.waitUntil(() => isServing(identity, port));
  } catch (error) {
    await stop();
    throw error;
  }
  return { stop };
}

// The system namespaces are made in the background, and can be missing when /readyz first passes.
const READY_PATHS = ['/readyz', '/api/v1/namespaces/kube-system', '/api/v1/namespaces/default'];

/** Whether the API server with this identity is ready on `port`. */
export async function isServing(identity: SandboxIdentity, port: number): Promise<boolean> {
  const ca = identity.ca();
  if (!ca) return false;
  const headers = { authorization: `Bearer ${identity.token}` };
  const client = createClient(serverUrl(port), () => Promise.resolve({ ca, headers }));
  try {
    for (const path of READY_PATHS) {
      if ((await client.send({ path, timeoutMs: 5 * SECOND })).status !== 200) return false;
    }
    return true;
  } catch {
    return false;
  } finally {
    client.close();
  }
}

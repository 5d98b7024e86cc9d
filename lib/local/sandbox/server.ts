// The sandbox is a real Kubernetes control plane on this machine, for `tidemark up --sandbox` and for the tests.
import { join, resolve } from 'node:path';
import { StatusError } from '../../common/errors.ts';
import { writePrivateFile } from '../../common/files.ts';
import { isServing, serverUrl, startApiServer } from './api-server.ts';
import { startEtcd } from './etcd.ts';
import { openIdentity, type SandboxIdentity } from './identity.ts';
import { becomesFree, freePort, retryingPortRaces } from './ports.ts';

export interface SandboxOptions {
  /** Holds the cluster's data, token, keys, port and logs. The same folder gives the same cluster. */
  dir: string;
  binaries: { 'kube-apiserver': string; etcd: string };
  /** More flags for kube-apiserver. */
  extraArgs?: readonly string[];
  /** Environment variables for etcd and kube-apiserver, which inherit none. */
  env?: NodeJS.ProcessEnv;
}

export interface Sandbox {
  /** The path of a kubeconfig whose one context is named `sandbox`. */
  kubeconfig: string;
  server: string;
  /** The server's CA, in PEM. */
  ca: string;
  token: string;
  etcdUrl: string;
  /** The key that signs service accounts' tokens. */
  signingKeyFile: string;
  stop(): Promise<void>;
}

/**
 * Starts etcd and kube-apiserver on loopback. There is no node and no controller until `startControllers` is called.
 */
export async function startSandbox({ binaries, extraArgs = [], env, ...options }: SandboxOptions): Promise<Sandbox> {
  if (process.platform === 'win32') throw new StatusError('the sandbox needs Linux or macOS; on Windows, use WSL');
  const dir = resolve(options.dir);
  const identity = openIdentity(dir);

  return retryingPortRaces(async () => {
    const port = await choosePort(identity, dir);
    const etcd = await startEtcd(binaries.etcd, dir, env);
    const program = binaries['kube-apiserver'];
    const apiServer = await startApiServer({ program, dir, identity, etcdUrl: etcd.url, port, extraArgs, env }).catch(
      (error: unknown) => etcd.stop().then(() => Promise.reject(error)),
    );
    const access = { server: serverUrl(port), ca: identity.ca() ?? '', token: identity.token };
    const kubeconfig = join(dir, 'kubeconfig');
    identity.savePort(port);
    writePrivateFile(kubeconfig, kubeconfigText(access));
    return {
      ...access,
      kubeconfig,
      etcdUrl: etcd.url,
      signingKeyFile: identity.signingKeyFile,
      stop: () => apiServer.stop().then(() => etcd.stop()),
    };
  });
}

async function choosePort(identity: SandboxIdentity, dir: string): Promise<number> {
  const last = identity.port();
  if (last === undefined) return freePort();
  if (await becomesFree(last)) return last;
  if (await isServing(identity, last)) throw new StatusError(`the sandbox in ${dir} is already running`);
  return freePort();
}

type SandboxAccess = Pick<Sandbox, 'server' | 'ca' | 'token'>;

export function kubeconfigText({ server, ca, token }: SandboxAccess): string {
  return kubeconfigTextOfAll([{ name: 'sandbox', server, ca, token }]);
}

/** The first is the current context. */
export function kubeconfigTextOfAll(all: readonly (SandboxAccess & { name: string })[]): string {
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: all.map(({ name, server, ca }) => ({
      name,
      cluster: { server, 'certificate-authority-data': Buffer.from(ca).toString('base64') },
    })),
    users: all.map(({ name, token }) => ({ name, user: { token } })),
    contexts: all.map(({ name }) => ({ name, context: { cluster: name, user: name } })),
    'current-context': all[0]?.name,
  };
  return `${JSON.stringify(config, undefined, 2)}\n`;
}

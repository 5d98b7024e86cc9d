// Finds and merges kubeconfigs as kubectl does, so that both mean the same cluster and the same user.
import { existsSync, readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { codeOf, messageOf, StatusError } from '../common/errors.ts';
import { createClient, type KubeClient } from './client.ts';
import { Credentials, type KubeContext } from './credentials.ts';
import { ANONYMOUS, parseKubeconfigFile, type KubeconfigFile } from './kubeconfig-file.ts';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/**
 * Merged kubeconfig files. The first file that sets the current context, or has an entry with a given name, wins.
 * Entries are not merged field by field.
 */
export class Kubeconfig {
  readonly #files: readonly KubeconfigFile[];

  constructor(files: readonly KubeconfigFile[]) {
    this.#files = files;
  }

  getCurrentContext(): string {
    return this.#first(({ currentContext }) => currentContext || undefined) ?? '';
  }

  /** Validates only the entries that this context uses, so that a broken entry elsewhere does no harm. */
  context(name: string = this.getCurrentContext()): KubeContext {
    if (!name) throw new StatusError('the kubeconfig has no current context: pass --context NAME');
    const named = this.#first(({ contexts }) => contexts.get(name));
    if (named === undefined) {
      const known = new Set(this.#files.flatMap(({ contexts }) => [...contexts.keys()]));
      throw new StatusError(`the kubeconfig has no context "${name}"; it has: ${[...known].join(', ') || 'none'}`);
    }
    const what = `the kubeconfig's context "${name}"`;
    const cluster = this.#first(({ clusters }) => clusters.get(named.cluster ?? ''));
    const server = cluster?.server?.replace(/\/$/, '') ?? '';
    if (cluster === undefined || !URL.canParse(server) || !/^https?:/.test(server)) {
      throw new StatusError(`${what} names no cluster with an http(s) server`);
    }
    // Credentials are never sent in the clear.
    const isAnonymous = !named.user || server.startsWith('http:');
    const user = isAnonymous ? ANONYMOUS : this.#first(({ users }) => users.get(named.user ?? ''));
    if (user === undefined) throw new StatusError(`${what} names the user "${named.user}", which it does not have`);
    const context = { name, cluster: { ...cluster, server }, user };
    const conflict = conflictIn(context);
    if (conflict !== undefined) throw new StatusError(`${what} has ${conflict}`);
    return context;
  }

  #first<T>(pick: (file: KubeconfigFile) => T | undefined): T | undefined {
    return this.#files.map(pick).find((found) => found !== undefined);
  }
}

/**
 * Finds contradictory settings, which kubectl also refuses. Guessing what was meant could use more rights, or weaker
 * TLS checks, than the user intended.
 */
function conflictIn({ cluster, user }: KubeContext): string | undefined {
  const [caFile, caData] = [cluster['certificate-authority'], cluster['certificate-authority-data']];
  if (caFile && caData) return 'both certificate-authority and certificate-authority-data';
  if ((caFile || caData) && cluster['insecure-skip-tls-verify']) return 'both a CA and insecure-skip-tls-verify';
  for (const field of ['client-certificate', 'client-key'] as const) {
    if (user[field] && user[`${field}-data`]) return `both ${field} and ${field}-data`;
  }
  if (user.token && (user.username || user.password)) return 'both a token and a username or password';
  if (user.exec && user['auth-provider']) return 'both exec and auth-provider';
  if (user.exec && !user.exec.command) return 'an exec with no command';
  const narrows = user['as-uid'] || user['as-groups'].length + Object.keys(user['as-user-extra']).length > 0;
  return narrows && !user.as ? 'as-groups, as-uid or as-user-extra, but no "as"' : undefined;
}

/** Reads `file`, or else the files in KUBECONFIG, or else ~/.kube/config, or else a pod's service account. */
export function loadKubeconfig(file: string | undefined): Kubeconfig {
  const listed = process.env['KUBECONFIG'] || undefined;
  const paths = file === undefined ? (listed?.split(delimiter) ?? [join(homedir(), '.kube', 'config')]) : [file];
  const files = paths.flatMap((path) => readIfThere(path) ?? []);
  if (files.length > 0) return new Kubeconfig(files);
  const named = file ?? listed;
  if (named !== undefined) throw new StatusError(`cannot read the kubeconfig ${named}: there is no such file`);
  return inCluster();
}

function readIfThere(path: string): KubeconfigFile | undefined {
  const what = `cannot read the kubeconfig ${path}`;
  let text: string;
  try {
    text = readFileSync(path, 'utf8');
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw new StatusError(`${what}: ${messageOf(error)}`);
  }
  return parseKubeconfigFile(text, dirname(path), what);
}

function inCluster(): Kubeconfig {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
  const tokenFile = `${SERVICE_ACCOUNT}/token`;
  if (!host || !port || !existsSync(tokenFile)) {
    throw new StatusError('found no kubeconfig: pass --kubeconfig FILE or set KUBECONFIG');
  }
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const cluster = { server, 'certificate-authority': `${SERVICE_ACCOUNT}/ca.crt` };
  return parseKubeconfig(kubeconfigOf('inClusterContext', cluster, { tokenFile }));
}

/** Returns the text of a kubeconfig with one context. */
export function kubeconfigOf(name: string, cluster: object, user: object): string {
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    contexts: [{ name, context: { cluster: name, user: name } }],
    clusters: [{ name, cluster }],
    users: [{ name, user }],
  });
}

export function parseKubeconfig(text: string): Kubeconfig {
  return new Kubeconfig([parseKubeconfigFile(text, '.', 'cannot read the kubeconfig')]);
}

export function clientFor(config: Kubeconfig, name?: string): KubeClient {
  const context = config.context(name);
  const credentials = new Credentials(context);
  const client = createClient(context.cluster.server, () => credentials.options());
  const forgetIfUnauthorized = <R extends { status: number }>(reply: R): R => {
    if (reply.status === 401) credentials.forget();
    return reply;
  };
  return {
    ...client,
    send: async (request) => forgetIfUnauthorized(await client.send(request)),
    open: async (request) => forgetIfUnauthorized(await client.open(request)),
  };
}

// Turns a context's cluster and user into the TLS options and headers of a request, by kubectl's rules.
import { readFileSync } from 'node:fs';
import type { OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { messageOf, StatusError } from '../common/errors.ts';
import { SECOND } from '../common/time.ts';
import { runExecPlugin, type ExecCredential } from './exec-plugin.ts';
import type { ClusterEntry, UserEntry } from './kubeconfig-file.ts';

export interface KubeContext {
  name: string;
  cluster: ClusterEntry & { server: string };
  user: UserEntry;
}

/** What a context gives as files or as data, read now. Certificates and keys are in base64. */
export interface CredentialFiles {
  ca: string | undefined;
  cert: string | undefined;
  key: string | undefined;
  token: string | undefined;
}

/** Files are read again this often, since a pod's token is rotated. */
const TTL = 10 * SECOND;
const EXEC_EXTENSION = 'client.authentication.k8s.io/exec';

export function readContents({ name, cluster, user }: KubeContext): CredentialFiles {
  const read = (field: string, path: string): Buffer => {
    try {
      return readFileSync(path);
    } catch (error) {
      throw new StatusError(`cannot read the ${field} of the context "${name}": ${messageOf(error)}`);
    }
  };
  const inline = <F extends string>(
    entry: { [K in F | `${F}-data`]?: string | null },
    field: F,
  ): string | undefined => {
    const path = entry[field];
    return entry[`${field}-data`] || (path ? read(field, path).toString('base64') : undefined);
  };
  let token = user.token?.trim() || undefined;
  try {
    if (user.tokenFile) token = read('tokenFile', user.tokenFile).toString().trim() || token;
  } catch (error) {
    if (token === undefined) throw error;
  }
  return {
    ca: inline<'certificate-authority'>(cluster, 'certificate-authority'),
    cert: inline<'client-certificate'>(user, 'client-certificate'),
    key: inline<'client-key'>(user, 'client-key'),
    token,
  };
}

/** The options for a context's requests, kept for as long as they hold. */
export class Credentials {
  readonly #context: KubeContext;
  #cached: { options: Promise<RequestOptions>; until: number } | undefined;

  constructor(context: KubeContext) {
    this.#context = context;
  }

  async options(): Promise<RequestOptions> {
    if (this.#cached === undefined || this.#cached.until < Date.now()) {
      const loading = load(this.#context);
      // Requests that come while a plugin runs wait for that run.
      const cached = { options: loading.then(({ options }) => options), until: Infinity };
      loading.then(
        ({ until }) => (cached.until = until),
        () => (cached.until = Date.now() + TTL),
      );
      this.#cached = cached;
    }
    return this.#cached.options;
  }

  /** For when the server turns them down: a plugin's token may have expired without saying when it would. */
  forget(): void {
    this.#cached = undefined;
  }
}

async function load(context: KubeContext): Promise<{ options: RequestOptions; until: number }> {
  const { cluster, user } = context;
  const contents = readContents(context);
  const hasOwn = contents.token ?? contents.cert ?? user.username;
  if (!user.exec || hasOwn) return { options: await optionsFor(context, contents), until: Date.now() + TTL };

  const info = user.exec.provideClusterInfo ? clusterInfo(cluster, contents.ca) : undefined;
  const given = await runExecPlugin(user.exec, info);
  const options = await optionsFor(context, { ca: contents.ca, ...contentsOf(given) });
  return { options, until: Date.parse(given.expirationTimestamp ?? '') || Infinity };
}

function contentsOf({ token, clientCertificateData, clientKeyData }: ExecCredential): Omit<CredentialFiles, 'ca'> {
  const encoded = (pem: string | null | undefined): string | undefined =>
    pem ? Buffer.from(pem).toString('base64') : undefined;
  return { token: token || undefined, cert: encoded(clientCertificateData), key: encoded(clientKeyData) };
}

function clusterInfo({ extensions, 'certificate-authority': _path, ...settings }: ClusterEntry, ca?: string): object {
  const given = Object.entries({ ...settings, 'certificate-authority-data': ca }).filter(([, value]) => value);
  const config = extensions.find(({ name }) => name === EXEC_EXTENSION)?.extension ?? null;
  return { ...Object.fromEntries(given), config };
}

/** client-node supplies TLS, proxies and the `auth-provider`s. It reads kubeconfigs by other rules than kubectl's. */
async function optionsFor({ name, cluster, user }: KubeContext, contents: CredentialFiles): Promise<RequestOptions> {
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    {
      name,
      server: cluster.server,
      caData: contents.ca,
      // Without this, client-node refuses plain HTTP, which is what "kubectl proxy" serves.
      skipTLSVerify: Boolean(cluster['insecure-skip-tls-verify']) || cluster.server.startsWith('http:'),
      tlsServerName: cluster['tls-server-name'] || undefined,
      proxyUrl: cluster['proxy-url'] || undefined,
    },
    {
      name,
      certData: contents.cert,
      keyData: contents.key,
      token: contents.token,
      username: user.username || undefined,
      password: user.password ?? '',
      authProvider: user['auth-provider'],
    },
  );
  const options: RequestOptions = { headers: impersonation(user) };
  await config.applyToHTTPSOptions(options);
  // Its agent opens a connection for each request, so it is kept only to go through a proxy.
  if (!cluster['proxy-url']) delete options.agent;
  return options;
}

function impersonation(user: UserEntry): OutgoingHttpHeaders {
  if (!user.as) return {};
  const headers: OutgoingHttpHeaders = { 'impersonate-user': user.as };
  if (user['as-uid']) headers['impersonate-uid'] = user['as-uid'];
  if (user['as-groups'].length > 0) headers['impersonate-group'] = user['as-groups'];
  for (const [key, values] of Object.entries(user['as-user-extra'])) {
    const escaped = encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29');
    headers[`impersonate-extra-${escaped}`] = values;
  }
  return headers;
}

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

/** A context's credentials, whether they came from files or inline data. Certificates and keys are in base64. */
export interface CredentialFiles {
  ca: string | undefined;
  cert: string | undefined;
  key: string | undefined;
  token: string | undefined;
}

/** Files are read again this often, since a pod's token is rotated. */
const TTL = 10 * SECOND;
const EXEC_EXTENSION = 'client.authentication.k8s.io/exec';

export function readCredentialFiles({ name, cluster, user }: KubeContext): CredentialFiles {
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

/** Caches the request options for a context until its credentials expire. */
export class Credentials {
  readonly #context: KubeContext;
  #cached: { options: Promise<RequestOptions>; until: number } | undefined;

  constructor(context: KubeContext) {
    this.#context = context;
  }

  async options(): Promise<RequestOptions> {
    if (this.#cached === undefined || this.#cached.until < Date.now()) {
      const loading = load(this.#context);
      // Requests that arrive while a credential plugin is running share its result.
      const cached = { options: loading.then(({ options }) => options), until: Infinity };
      loading.then(
        ({ until }) => (cached.until = until),
        () => (cached.until = Date.now() + TTL),
      );
      this.#cached = cached;
    }
    return this.#cached.options;
  }

  /** Call this after a 401. A plugin's token can expire even though the plugin gave no expiry time. */
  forget(): void {
    this.#cached = undefined;
  }
}

async function load(context: KubeContext): Promise<{ options: RequestOptions; until: number }> {
  const { cluster, user } = context;
  const files = readCredentialFiles(context);
  const hasOwn = files.token ?? files.cert ?? user.username;
  if (!user.exec || hasOwn) return { options: await optionsFor(context, files), until: Date.now() + TTL };

  const info = user.exec.provideClusterInfo ? clusterInfo(cluster, files.ca) : undefined;
  const given = await runExecPlugin(user.exec, info);
  const options = await optionsFor(context, { ca: files.ca, ...credentialFilesOf(given) });
  return { options, until: Date.parse(given.expirationTimestamp ?? '') || Infinity };
}

function credentialFilesOf({
  token,
  clientCertificateData,
  clientKeyData,
}: ExecCredential): Omit<CredentialFiles, 'ca'> {
  const encoded = (pem: string | null | undefined): string | undefined =>
    pem ? Buffer.from(pem).toString('base64') : undefined;
  return { token: token || undefined, cert: encoded(clientCertificateData), key: encoded(clientKeyData) };
}

function clusterInfo({ extensions, 'certificate-authority': _path, ...settings }: ClusterEntry, ca?: string): object {
  const given = Object.entries({ ...settings, 'certificate-authority-data': ca }).filter(([, value]) => value);
  const config = extensions.find(({ name }) => name === EXEC_EXTENSION)?.extension ?? null;
  return { ...Object.fromEntries(given), config };
}

/** client-node is used only for TLS, proxies and `auth-provider`. Its kubeconfig parsing differs from kubectl's. */
async function optionsFor({ name, cluster, user }: KubeContext, files: CredentialFiles): Promise<RequestOptions> {
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    {
      name,
      server: cluster.server,
      caData: files.ca,
      // Without this, client-node refuses plain HTTP, which is what "kubectl proxy" serves.
      skipTLSVerify: Boolean(cluster['insecure-skip-tls-verify']) || cluster.server.startsWith('http:'),
      tlsServerName: cluster['tls-server-name'] || undefined,
      proxyUrl: cluster['proxy-url'] || undefined,
    },
    {
      name,
      certData: files.cert,
      keyData: files.key,
      token: files.token,
      username: user.username || undefined,
      password: user.password ?? '',
      authProvider: user['auth-provider'],
    },
  );
  const options: RequestOptions = { headers: impersonation(user) };
  await config.applyToHTTPSOptions(options);
  // client-node's agent opens a new connection for each request, so it is used only when `proxy-url` needs it.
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

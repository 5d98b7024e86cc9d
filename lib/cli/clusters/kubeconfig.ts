import { readFileSync } from 'node:fs';
import { selfContainedClient } from '../../clusters/kubeconfig.ts';
import { messageOf, StatusError } from '../../common/errors.ts';
import { SECOND } from '../../common/time.ts';
import { identify } from '../../forwarder/continuity.ts';
import { ApiServerError, getJson, type KubeClient } from '../../kube/client.ts';
import { readCredentialFiles } from '../../kube/credentials.ts';
import { parseJson, textIn } from '../../kube/json.ts';
import { kubeconfigOf, loadKubeconfig } from '../../kube/kubeconfig.ts';
import { note } from '../output.ts';

export interface StoredCredentials {
  /** A kubeconfig with one context, whose files are inlined. */
  kubeconfig: string;
  /** The user name and the cluster's UID as the cluster reported them. They are absent if it could not be asked. */
  user?: string;
  uid?: string;
}

const MAX_SECRET_BYTES = 65_536;
const PROBE_TIMEOUT = 5 * SECOND;

export async function credentialsOf(file: string | undefined, named: string | undefined): Promise<StoredCredentials> {
  const context = loadKubeconfig(file).context(named);
  const { cluster, user } = context;
  const what = `the context "${context.name}"`;
  if (user.exec || user['auth-provider']) {
    throw new StatusError(
      `${what} gets its credentials from a plugin, which Tidemark will not run. For EKS pass --eks NAME; otherwise use a service account's token, as in docs/clusters.md`,
    );
  }
  const { ca, cert, key, token } = readCredentialFiles(context);
  const server = {
    server: cluster.server,
    'certificate-authority-data': ca,
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'] || undefined,
    'tls-server-name': cluster['tls-server-name'] || undefined,
    'proxy-url': cluster['proxy-url'] || undefined,
  };
  const identity = {
    token,
    'client-certificate-data': cert,
    'client-key-data': key,
    as: user.as || undefined,
    'as-uid': user['as-uid'] || undefined,
    'as-groups': user['as-groups'].length > 0 ? user['as-groups'] : undefined,
    'as-user-extra': Object.keys(user['as-user-extra']).length > 0 ? user['as-user-extra'] : undefined,
  };
  const kubeconfig = kubeconfigOf('tidemark', server, identity);
  if (Buffer.byteLength(kubeconfig) > MAX_SECRET_BYTES) {
    throw new StatusError(`${what} takes more than the ${MAX_SECRET_BYTES} bytes that a secret holds`);
  }
  const client = selfContainedClient(kubeconfig, what);
  return { kubeconfig, ...(await probe(client, what).finally(() => client.close())) };
}

export function readNamedFile(path: string, by: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    throw new StatusError(`cannot read a file that ${by} names: ${messageOf(error)}`);
  }
}

/**
 * Tries the credentials. Only a 401 is an error, because a private cluster may be reachable from the functions but not
 * from this machine.
 */
async function probe(client: KubeClient, what: string): Promise<Omit<StoredCredentials, 'kubeconfig'>> {
  const signal = AbortSignal.timeout(PROBE_TIMEOUT);
  try {
    await getJson(client, { path: '/api', signal });
  } catch (error) {
    if (error instanceof ApiServerError && error.status === 401) {
      throw new StatusError(`${client.server} does not accept the credentials of ${what}`);
    }
    note(`warning: the credentials of ${what} could not be tried: ${messageOf(error)}`);
    return {};
  }
  const path = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
  const [user, identity] = await Promise.all([
    client
      .send({ method: 'POST', path, body: '{}', signal })
      .then(({ body }) => textIn(parseJson(body), 'status', 'userInfo', 'username'))
      .catch(() => undefined),
    // The user may not have been granted the right to read this yet.
    identify(client, signal).catch(() => undefined),
  ]);
  return { user, uid: identity?.uid };
}

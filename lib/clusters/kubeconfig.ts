import * as v from 'valibot';
import { parse } from 'yaml';
import { StatusError } from '../common/errors.ts';
import { validate } from '../common/validate.ts';
import { HttpsServer } from '../contract/clusters.ts';
import type { KubeClient } from '../kube/client.ts';
import { clientFor, parseKubeconfig } from '../kube/kubeconfig.ts';

const Text = v.optional(v.string());
const NO_PROGRAM = v.optional(v.never("is refused, as Tidemark runs no plugins: use a service account's token"));
const NO_FILE = v.optional(v.never('is refused, as Tidemark reads no files: put the content in the kubeconfig'));

// Only what is listed here is used, since a kubeconfig can name any program to run and any file to read.
const StoredKubeconfig = v.object({
  'current-context': v.string(),
  contexts: v.array(v.object({ name: v.string(), context: v.object({ cluster: v.string(), user: v.string() }) })),
  clusters: v.array(
    v.object({
      name: v.string(),
      cluster: v.object({
        server: HttpsServer,
        'certificate-authority': NO_FILE,
        'insecure-skip-tls-verify': v.optional(v.literal(false, "is refused: give the cluster's CA")),
        'certificate-authority-data': Text,
        'tls-server-name': Text,
        'proxy-url': Text,
      }),
    }),
  ),
  users: v.array(
    v.object({
      name: v.string(),
      user: v.pipe(
        v.strictObject({
          exec: NO_PROGRAM,
          'auth-provider': NO_PROGRAM,
          tokenFile: NO_FILE,
          'token-file': NO_FILE,
          'client-certificate': NO_FILE,
          'client-key': NO_FILE,
          token: Text,
          'client-certificate-data': Text,
          'client-key-data': Text,
          as: Text,
          'as-uid': Text,
          'as-groups': v.optional(v.array(v.string())),
          'as-user-extra': v.optional(v.record(v.string(), v.array(v.string()))),
        }),
        v.check(
          (user) => Boolean(user.token || (user['client-certificate-data'] && user['client-key-data'])),
          'needs a token, or a client certificate and its key',
        ),
      ),
    }),
  ),
});

/** Makes a client from a kubeconfig. Refuses one that refers to a file or a program. */
export function selfContainedClient(text: string, what: string): KubeClient {
  let parsed: unknown;
  try {
    parsed = parse(text, { logLevel: 'error' });
  } catch {
    // The parser's message is dropped because it quotes the text, which holds credentials.
    throw new StatusError(`${what} is neither YAML nor JSON`);
  }
  return clientFor(parseKubeconfig(JSON.stringify(validate(StoredKubeconfig, parsed, what))));
}

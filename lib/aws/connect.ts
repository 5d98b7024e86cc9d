import { LRUCache } from 'lru-cache';
import type { Access, ClusterServices } from '../clusters/clusters.ts';
import { selfContainedClient } from '../clusters/kubeconfig.ts';
import { StatusError } from '../common/errors.ts';
import { createClient, type KubeClient } from '../kube/client.ts';
import { eksTokens } from './eks-token.ts';
import { causeWithoutArns } from './errors.ts';
import type { ReadSecret } from './secrets.ts';

function eksClient({ eksName, region, server, ca }: Extract<Access, { type: 'eks' }>): KubeClient {
  const token = eksTokens(eksName, region);
  return createClient(server, async () => ({ ca, headers: { authorization: `Bearer ${await token()}` } }));
}

/** Makes the `connect` of a function on AWS. A client is reused for as long as its credentials stay the same. */
export function connector(readSecret: ReadSecret): ClusterServices['connect'] {
  const clients = new LRUCache<string, KubeClient, () => KubeClient>({
    max: 100,
    memoMethod: (_key, _stale, { context: make }) => make(),
  });
  return async ({ name, access }) => {
    if (access.type === 'eks')
      return clients.memo(`eks ${JSON.stringify(access)}`, { context: () => eksClient(access) });
    if (access.type !== 'secret') {
      throw new StatusError(`"${name}" is only recorded: Tidemark has no credentials for it`, 409);
    }
    const what = `the kubeconfig in the secret of "${name}"`;
    const text = await readSecret(access.secretId).catch((error: unknown) => {
      throw new StatusError(`cannot read ${what}: ${causeWithoutArns(error)}`, 503);
    });
    return clients.memo(`secret ${text}`, { context: () => selfContainedClient(text, what) });
  };
}

import { createHmac } from 'node:crypto';
import type { RelayServices } from '../store/relay.ts';

/**
 * The key that seals one cluster's requests and replies. It depends on the `kube-system` uid as well as on the name, so
 * a forwarder that was installed in another cluster with the same token cannot read them.
 */
export async function relayKeyOf(relay: RelayServices, cluster: string, uid: string): Promise<Buffer> {
  return createHmac('sha256', await relay.secret())
    .update(`relay#${cluster}#${uid}`)
    .digest();
}

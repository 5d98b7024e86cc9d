import { createHash } from 'node:crypto';

const MAX_QUEUE_NAME = 80;
const MAX_SESSION_NAME = 64;
const HASH_LENGTH = 16;

/**
 * A stack's name has no underscore, so `STACK_relay_*` in infra/roles.yml takes in no queue of another stack.
 *
 *   tidemark-prod, eu/edge.1  →  tidemark-prod_relay_eu-edge-1-HASH
 */
export function relayQueueName(stack: string, cluster: string): string {
  return withCluster(`${stack}_relay_`, cluster, MAX_QUEUE_NAME);
}

/** The name under which CloudTrail shows a forwarder's calls. */
export function forwarderSessionName(cluster: string): string {
  return withCluster('', cluster, MAX_SESSION_NAME);
}

/** The hash tells clusters apart. As much of the name as fits comes before it, for people to read. */
function withCluster(prefix: string, cluster: string, maxLength: number): string {
  const hash = createHash('sha256').update(cluster).digest('hex').slice(0, HASH_LENGTH);
  const readable = `${cluster.replace(/\W/g, '-')}-`.slice(0, Math.max(0, maxLength - prefix.length - HASH_LENGTH));
  return `${prefix}${readable}${hash}`.slice(0, maxLength);
}

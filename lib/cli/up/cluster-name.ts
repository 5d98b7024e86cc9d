import { createHash } from 'node:crypto';
import * as v from 'valibot';
import { ClusterName } from '../../contract/clusters.ts';

/**
 * A context can be called anything, but a cluster's name goes into keys, URLs and commands. The hash distinguishes
 * contexts that differ only in the characters that are replaced.
 *
 *   kind-lab   →  kind-lab
 *   Prod (EU)  →  Prod-EU-51db7d
 */
export function clusterNameOf(context: string): string {
  if (v.safeParse(ClusterName, context).success) return context;
  const words = context.match(/[A-Za-z0-9]+/g) ?? ['context'];
  return `${words.join('-').slice(0, 100)}-${createHash('sha256').update(context).digest('hex').slice(0, 6)}`;
}

import type { Desired } from '../bundles/bundles.ts';
import { readRevisionIndex, type RevisionIndex } from '../bundles/contents.ts';
import type { Cluster, ClusterServices } from '../clusters/clusters.ts';
import { ApiServerError, Unreachable, type KubeClient } from '../kube/client.ts';
import { parseIgnoreRule, type IgnoreRule } from '../patch/ignore.ts';
import { isTransient } from '../store/errors.ts';
import { withBreaker, type BreakerOptions } from './breaker.ts';
import { Kinds } from './kinds.ts';

/** One look at one bundle in one cluster. */
export interface ReconcileContext {
  services: ClusterServices;
  cluster: Cluster;
  client: KubeClient;
  kinds: Kinds;
  bundle: string;
  desired: Desired;
  index: RevisionIndex;
  ignore: IgnoreRule[];
  /** A user asked for it, and may have put right what held a deletion back. */
  asked?: boolean;
}

/** A pass over a stored revision. */
export interface WritingContext extends ReconcileContext {
  revision: number;
  /** A pause is in force, so objects are only compared. */
  paused: boolean;
  /** Objects that failed are tried at once, since the cause may be gone. */
  retry: boolean;
  /** When the revision and the pauses were read, by the monotonic clock. */
  readAt: number;
}

export async function openContext(
  services: ClusterServices,
  cluster: Cluster,
  bundle: string,
  desired: Desired,
  breaker?: BreakerOptions,
): Promise<ReconcileContext> {
  const [connection, index] = await Promise.all([
    services.connect(cluster),
    readRevisionIndex(services, { bundle, index: desired.index }),
  ]);
  const client = withBreaker(services, cluster, connection, breaker);
  const ignore = desired.options.ignore.map(parseIgnoreRule);
  return { services, cluster, client, kinds: new Kinds(client, connection), bundle, desired, index, ignore };
}

/**
 * One object's trouble, which holds up no other: any error, a bug or damaged data included, but for a cluster that is
 * offline or rejects the credentials, and a passing fault of the table.
 */
export function isObjectFailure(error: unknown): error is Error {
  const isClusterWide = error instanceof Unreachable || (error instanceof ApiServerError && error.status === 401);
  return isClusterFailure(error) && !isClusterWide;
}

/** Trouble that trying the same message again would not cure, so it is recorded and the message is acknowledged. */
export function isClusterFailure(error: unknown): error is Error {
  return error instanceof Error && !isTransient(error);
}

/** Whether the token that made the revision may touch this namespace. */
export function isWithinReach({ confinedTo }: Desired, namespace: string | undefined): boolean {
  return confinedTo === undefined || (namespace !== undefined && confinedTo.includes(namespace));
}

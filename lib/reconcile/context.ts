import type { Assignment } from '../bundles/assignment.ts';
import type { Desired, Revision } from '../bundles/bundles.ts';
import { readIndexFor } from '../bundles/cluster-index.ts';
import type { RevisionIndex } from '../bundles/contents.ts';
import type { Cluster, ClusterServices } from '../clusters/clusters.ts';
import { ApiServerError, Unreachable, type KubeClient } from '../kube/client.ts';
import { parseIgnoreRule, type IgnoreRule } from '../patch/ignore.ts';
import { isTransient } from '../store/errors.ts';
import { withBreaker, type BreakerOptions } from './breaker.ts';
import { Kinds } from './kinds.ts';

/** What a check, a repair or a diff of one bundle in one cluster works with. */
export interface ReconcileContext {
  services: ClusterServices;
  cluster: Cluster;
  client: KubeClient;
  kinds: Kinds;
  bundle: string;
  desired: Desired;
  index: RevisionIndex;
  ignore: IgnoreRule[];
  /** A user started this, and may have put right whatever held a deletion back. */
  asked?: boolean;
  /** When the user's command came, for as long as it has not been carried out in full. */
  askedAt?: number | undefined;
}

/** The context of a check or a repair. Unlike a diff, these work from a stored revision. */
export interface WritingContext extends ReconcileContext, Pick<Assignment, 'halted' | 'underWay'> {
  revision: number;
  /** A pause is in force, so objects are only compared. */
  paused: boolean;
  /** Objects that failed are tried without waiting for their backoff, since the cause may be gone. */
  retry: boolean;
  /** An object is written only if this is the manifest that it was last given. */
  onlyRepairs?: boolean;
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
    readIndexFor(services, { ...desired, bundle }, cluster),
  ]);
  const client = withBreaker(services, cluster, connection, breaker);
  const ignore = desired.options.ignore.map(parseIgnoreRule);
  return { services, cluster, client, kinds: new Kinds(client, connection), bundle, desired, index, ignore };
}

/** The same context for another revision of the bundle. */
export async function atRevision(context: WritingContext, revision: Revision): Promise<WritingContext> {
  if (revision.number === context.revision) return context;
  const index = await readIndexFor(context.services, revision, context.cluster);
  const ignore = revision.options.ignore.map(parseIgnoreRule);
  return { ...context, revision: revision.number, desired: revision, index, ignore, asked: false, askedAt: undefined };
}

/**
 * Whether an error should fail only the object at hand, and let the others go on. That is every error, even a bug or
 * damaged data, with three exceptions: the cluster is offline, it rejects the credentials, or the table has a passing
 * fault.
 */
export function isObjectFailure(error: unknown): error is Error {
  const isClusterWide = error instanceof Unreachable || (error instanceof ApiServerError && error.status === 401);
  return isClusterFailure(error) && !isClusterWide;
}

/**
 * Whether handling the same message again would only fail again. Such an error is stored for the user to see, and is
 * not retried.
 */
export function isClusterFailure(error: unknown): error is Error {
  return error instanceof Error && !isTransient(error);
}

/** Whether the token that made the revision may touch this namespace. */
export function isWithinReach({ confinedTo }: Desired, namespace: string | undefined): boolean {
  return confinedTo === undefined || (namespace !== undefined && confinedTo.includes(namespace));
}

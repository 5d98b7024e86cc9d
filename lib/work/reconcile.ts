// lib/work defines the messages of the work queues and the functions that send them. lib/workers handles them. It may
// import history, clusters, bundles, inventory, store and the layers below those (see docs/architecture.md).
import * as v from 'valibot';
import { isActiveIn, listBundles } from '../bundles/bundles.ts';
import type { Cluster } from '../clusters/clusters.ts';
import { chunked } from '../common/streams.ts';
import { Name, Time } from '../common/validate.ts';
import { Count } from '../contract/bundles.ts';
import { ClusterName } from '../contract/clusters.ts';
import { listPlacements } from '../inventory/placements.ts';
import { ownersOf } from '../inventory/records.ts';
import { digest } from '../kube/digest.ts';
import { resourceId, ResourceSchema, type Resource } from '../kube/resource.ts';
import { laterOf, VersionSchema, type Version } from '../kube/version.ts';
import type { QueueMessage, Services } from '../store/services.ts';

/** Like a controller's work queue key, a message says which objects to reconcile, and never what to write. */
export const ReconcileMessageSchema = v.variant('type', [
  /** Reconcile every object of a bundle. */
  v.object({
    type: v.literal('check'),
    cluster: ClusterName,
    bundle: Name,
    /** When a user asked for this check. That user may be waiting for it to end. */
    askedAt: v.optional(Time),
    /**
     * The user's token is limited to other namespaces than the revision's author was, so this check must not release
     * deletions that are waiting for a user to ask again.
     */
    keepsHolds: v.optional(v.boolean()),
    /** If this is set, any check that started after this time makes this one unnecessary. */
    dueAt: v.optional(Time),
    /** Retry failed objects now, without waiting for their backoff. */
    retry: v.optional(v.boolean()),
    /** The bundle's rollout waits to hear what this check finds, even if that is nothing new. */
    mustReport: v.optional(v.boolean()),
    /** Where a worker that ran out of time stopped. */
    resume: v.optional(
      v.object({ revision: Count, position: Count, paused: v.optional(v.boolean()), values: v.optional(v.string()) }),
    ),
  }),
  /** Reconcile only these objects, which changed in the cluster. */
  v.object({
    type: v.literal('changed'),
    cluster: ClusterName,
    bundle: Name,
    resource: ResourceSchema,
    changes: v.array(v.object({ key: v.string(), version: VersionSchema })),
  }),
  /** Decide whether the bundle's rollout can go on. */
  v.object({
    type: v.literal('rollout'),
    bundle: Name,
    /** The cluster whose check has news. Without it, time has passed or a stage has begun. */
    cluster: v.optional(ClusterName),
  }),
  v.object({ type: v.literal('job'), cluster: ClusterName, id: v.string() }),
]);
export type ReconcileMessage = v.InferOutput<typeof ReconcileMessageSchema>;
export type CheckMessage = Extract<ReconcileMessage, { type: 'check' }>;
export type ChangedMessage = Extract<ReconcileMessage, { type: 'changed' }>;
export type RolloutMessage = Extract<ReconcileMessage, { type: 'rollout' }>;

const CHANGES_PER_MESSAGE = 100;

function bundleMessage(body: CheckMessage | ChangedMessage, cause: string): QueueMessage {
  const message = { group: `${body.cluster}#${body.bundle}`, cause, body };
  if (body.type === 'changed') return { ...message, topic: resourceId(body.resource) };
  return isPeriodic(body) ? { ...message, topic: 'due' } : message;
}

/** Merges two waiting messages for the same bundle and resource. Returns undefined if the result is too large. */
export function mergeChanged(earlier: ChangedMessage, later: ChangedMessage): ChangedMessage | undefined {
  const changes = [...latestOf([...earlier.changes, ...later.changes])].map(([key, version]) => ({ key, version }));
  return changes.length <= CHANGES_PER_MESSAGE ? { ...later, changes } : undefined;
}

function latestOf(changes: readonly { key: string; version: Version }[]): Map<string, Version> {
  const latest = new Map<string, Version>();
  for (const { key, version } of changes) latest.set(key, laterOf(latest.get(key) ?? version, version));
  return latest;
}

/** Whether the message asks for nothing but a check after `dueAt`, so that a later one like it can replace it. */
function isPeriodic({ dueAt, askedAt, retry, resume }: CheckMessage): boolean {
  return dueAt !== undefined && askedAt === undefined && !retry && resume === undefined;
}

async function send(services: Services, messages: readonly QueueMessage[]): Promise<void> {
  if (messages.length > 0) await services.queues.send('reconcile', messages);
}

/**
 * Starts a repair: it queues the changed objects for the bundles that own them. workers/ingest.ts calls it, and only
 * after the log's end has moved over the changes, so that the worker finds them in history.
 */
export async function queueChanged(
  services: Services,
  cluster: string,
  resource: Resource,
  changes: readonly { key: string; version: Version }[],
): Promise<void> {
  const latest = latestOf(changes);
  const owners = await ownersOf(services.table, cluster, resource, [...latest.keys()]);
  const messages = [...new Set(owners.values())].flatMap((bundle) => {
    const owned = [...latest].filter(([key]) => owners.get(key) === bundle).map(([key, version]) => ({ key, version }));
    return chunked(owned, CHANGES_PER_MESSAGE).map((some) => {
      // The queue drops a message whose cause it has seen. Overlapping batches can end at the same version and hold
      // different objects, so the cause includes a digest of the objects.
      const cause = `${resourceId(resource)}@${some.map(({ version }) => version).reduce(laterOf)} ${digest(some)}`;
      return bundleMessage({ type: 'changed', cluster, bundle, resource, changes: some }, cause);
    });
  });
  // Repairs have their own queue, so that they do not wait behind checks.
  if (messages.length > 0) await services.queues.send('repair', messages);
}

/**
 * Queues a check of every bundle that targets the cluster, or still has records there. With `unlessWithinMs`, it leaves
 * out those that have nothing new to write and were checked that recently.
 */
export async function queueChecks(
  services: Services,
  cluster: Cluster,
  cause: string,
  { unlessWithinMs = 0, ...how }: Pick<CheckMessage, 'dueAt' | 'retry'> & { unlessWithinMs?: number } = {},
): Promise<void> {
  const [bundles, placements] = await Promise.all([
    listBundles(services.table),
    listPlacements(services.table, cluster.name),
  ]);
  const active = bundles.filter((revision) => isActiveIn(revision, cluster));
  const names = new Set([...active, ...placements].map(({ bundle }) => bundle));
  for (const { bundle, finished, askedAt, checkedAt = 0 } of placements) {
    const age = services.now() - checkedAt;
    if (age < 0 || age >= unlessWithinMs || askedAt !== undefined) continue;
    if (active.some((revision) => revision.bundle === bundle && revision.number === finished)) names.delete(bundle);
  }
  await queueBundles(
    services,
    [...names].map((bundle) => ({ cluster: cluster.name, bundle, ...how })),
    cause,
  );
}

export async function queueBundles(
  services: Services,
  checks: readonly Omit<CheckMessage, 'type'>[],
  cause: string,
): Promise<void> {
  await send(
    services,
    checks.map((check) => bundleMessage({ type: 'check', ...check }, cause)),
  );
}

/** Only local mode has timers. On AWS the next periodic check does the same. */
export function queueCheckAt(
  { queues }: Services,
  check: Pick<CheckMessage, 'cluster' | 'bundle'>,
  time: number,
): void {
  queues.sendAt?.('reconcile', bundleMessage({ type: 'check', ...check, dueAt: time }, `timer ${time}`), time);
}

/** Each job has its own message group, so it neither delays a repair nor waits for one. */
export async function queueJob(services: Services, cluster: string, id: string, run: number = 0): Promise<void> {
  const body: ReconcileMessage = { type: 'job', cluster, id };
  await send(services, [{ group: `${cluster}#job#${id}`, cause: `${id} ${run}`, body }]);
}

// A repair answers a watch event for a managed object: workers/ingest.ts shows how it starts. It only puts back a
// manifest that a check has applied already. New revisions and pruning need the whole bundle in order, so it leaves
// those to a check.
import pMap from 'p-map';
import { assignmentOf } from '../bundles/assignment.ts';
import { findBundle, isActiveIn } from '../bundles/bundles.ts';
import { pauseOver, readPauses } from '../bundles/pauses.ts';
import { findCluster, type ClusterServices } from '../clusters/clusters.ts';
import { openLatest, type LatestView } from '../history/read/latest.ts';
import { readBreaker, readPlacement } from '../inventory/placements.ts';
import { desiredHashOf, idAt, readRecords, type Records } from '../inventory/records.ts';
import { isTransient } from '../store/errors.ts';
import { queueBundles, type ChangedMessage } from '../work/reconcile.ts';
import { Cancellation } from './cancellation.ts';
import { openContext, type WritingContext } from './context.ts';
import { locate, type LocatedObject } from './locate.ts';
import { reconcileObject } from './object.ts';
import { CONCURRENCY } from './order.ts';
import { readRecorded } from './recorded.ts';

export async function repairObjects(
  services: ClusterServices,
  message: ChangedMessage,
  deadline: number,
): Promise<void> {
  const { table } = services;
  const { cluster: name, bundle, resource } = message;
  const ids = message.changes.map(({ key }) => idAt(resource, key));
  const readAt = performance.now();
  const stored = readBreaker(table, name);
  const [cluster, current, pauses, records, view] = await Promise.all([
    findCluster(table, name),
    findBundle(table, bundle),
    readPauses(services),
    readRecords(table, name, ids),
    openLatest(services, name, resource),
    stored,
  ]);
  if (cluster === undefined || current === undefined) return;
  const { revision, halted, underWay } = await assignmentOf(table, current, cluster);
  if (revision === undefined || !isActiveIn(revision, cluster)) return;

  try {
    const context: WritingContext = {
      ...(await openContext(services, cluster, bundle, revision, { deadline, stored })),
      revision: revision.number,
      paused: pauseOver(pauses, name, bundle) !== undefined,
      halted,
      underWay,
      retry: false,
      readAt,
    };
    const results = await repairEach(context, message, { records, view }, deadline);
    if (!results.includes('needs-check') && !(await awaitsHealth(context))) return;
  } catch (error) {
    if (isTransient(error)) throw error;
    // A check will meet the same problem and store it in the placement. If one has done so already, the schedule
    // retries.
    if ((await readPlacement(table, name, bundle))?.value.problem !== undefined) return;
  }
  await queueBundles(services, [{ cluster: name, bundle, dueAt: services.now() }], `changed ${crypto.randomUUID()}`);
}

/** During a rollout any change may open a gate, end a soak or be drift from an earlier revision. A check sees to those. */
async function awaitsHealth(context: WritingContext): Promise<boolean> {
  const { services, cluster, bundle, revision, desired, underWay } = context;
  if (underWay || desired.options.rollout === undefined) return underWay;
  return (await readPlacement(services.table, cluster.name, bundle))?.value.finished !== revision;
}

type RepairResult = 'done' | 'needs-check';

async function repairEach(
  context: WritingContext,
  { resource, changes }: ChangedMessage,
  { records, view }: { records: Records; view: LatestView },
  deadline: number,
): Promise<RepairResult[]> {
  const { bundle, index, desired, paused } = context;
  const versions = new Map(changes.map(({ key, version }) => [idAt(resource, key), version]));
  const entries = [...records].flatMap(([id, { value }]) => (value.bundle === bundle && index.find(id)) || []);
  const located = await pMap(entries, (entry) => locate(context, entry), { concurrency: CONCURRENCY });
  const objects = located.filter(({ id }) => records.has(id));
  const copyOf = await readRecorded(context, objects, { resource, view });
  const cancellation = new Cancellation(context, deadline);

  const repair = async (object: LocatedObject): Promise<RepairResult> => {
    if (object.entry.hook !== undefined) return 'done';
    const record = records.get(object.id);
    // The object is waiting for a new revision, which a check must write in order. Otherwise a change to a Deployment's
    // status could give it its new manifest before its ConfigMap has its own. During a pause no check is needed.
    if (record?.value.desiredHash !== desiredHashOf(object.entry, desired.options) || record.value.intent)
      return paused ? 'done' : 'needs-check';
    if (!(await cancellation.allowsNext())) return 'needs-check';
    const observed = { record, copy: await copyOf(object), changedAt: versions.get(object.id) };
    const status = await reconcileObject(context, object, observed, cancellation);
    if (status === 'superseded') return 'needs-check';
    // Pruning waits until every object is in sync, so an object that has just come into sync calls for a check.
    const mayUnblockPruning =
      desired.options.prune && !paused && status?.state === 'InSync' && record.value.status.state !== 'InSync';
    return mayUnblockPruning ? 'needs-check' : 'done';
  };
  return pMap(objects, repair, { concurrency: CONCURRENCY });
}

// Answers a watch event. It only puts back what the ordered reconciler has applied already, and leaves all else to it.
import pMap from 'p-map';
import { findBundle, isActiveIn } from '../bundles/bundles.ts';
import { pauseOver, readPauses } from '../bundles/pauses.ts';
import { findCluster, type ClusterServices } from '../clusters/clusters.ts';
import { listLive, type LiveView } from '../history/read/live.ts';
import { readBreaker, readPlacement } from '../inventory/placements.ts';
import { idAt, readRecords, desiredHashOf, type Records } from '../inventory/records.ts';
import { isTransient } from '../store/errors.ts';
import { queueBundles, type ChangedMessage } from '../work/reconcile.ts';
import { Gate } from './cancellation.ts';
import { readLives } from './recorded.ts';
import { locate, type Located } from './locate.ts';
import { CONCURRENCY } from './order.ts';
import { openContext, type WritingContext } from './context.ts';
import { settle } from './object.ts';

export async function repairChanged(
  services: ClusterServices,
  message: ChangedMessage,
  deadline: number,
): Promise<void> {
  const { table } = services;
  const { cluster: name, bundle, resource } = message;
  const ids = message.changes.map(({ key }) => idAt(resource, key));
  const readAt = performance.now();
  const stored = readBreaker(table, name);
  const [cluster, revision, pauses, records, view] = await Promise.all([
    findCluster(table, name),
    findBundle(table, bundle),
    readPauses(services),
    readRecords(table, name, ids),
    listLive(services, name, resource),
    stored,
  ]);
  if (cluster === undefined || revision === undefined || !isActiveIn(revision, cluster)) return;

  try {
    const pass: WritingContext = {
      ...(await openContext(services, cluster, bundle, revision, { deadline, stored })),
      revision: revision.number,
      paused: pauseOver(pauses, name, bundle) !== undefined,
      retry: false,
      readAt,
    };
    if (await repairAll(pass, message, { records, view }, deadline)) return;
  } catch (error) {
    if (isTransient(error)) throw error;
    // The check meets the same problem, and records it. Once it has, the schedule tries again.
    if ((await readPlacement(table, name, bundle))?.value.problem !== undefined) return;
  }
  await queueBundles(services, [{ cluster: name, bundle, dueAt: services.now() }], `changed ${crypto.randomUUID()}`);
}

/** False if something is left for the ordered reconciler. */
async function repairAll(
  pass: WritingContext,
  { resource, changes }: ChangedMessage,
  { records, view }: { records: Records; view: LiveView },
  deadline: number,
): Promise<boolean> {
  const { bundle, index, desired, paused } = pass;
  const versions = new Map(changes.map(({ key, version }) => [idAt(resource, key), version]));
  const entries = [...records].flatMap(([id, { value }]) => (value.bundle === bundle && index.find(id)) || []);
  const located = await pMap(entries, (entry) => locate(pass, entry), { concurrency: CONCURRENCY });
  const objects = located.filter(({ id }) => records.has(id));
  const liveOf = await readLives(pass, objects, { resource, view });
  const gate = new Gate(pass, deadline);

  const repair = async (object: Located): Promise<boolean> => {
    const seen = records.get(object.id);
    // A Deployment must not get its new manifest before its ConfigMap does, just because its status changed.
    if (seen?.value.spec !== desiredHashOf(object.entry, desired.options) || seen.value.intent) return paused;
    if (!(await gate.admits())) return false;
    const look = { seen, live: await liveOf(object), changedAt: versions.get(object.id) };
    const verdict = await settle(pass, object, look, gate);
    if (verdict === 'overtaken') return false;
    // Pruning may have been waiting for this object.
    return !(desired.options.prune && !paused && verdict?.state === 'InSync' && seen.value.verdict.state !== 'InSync');
  };
  return (await pMap(objects, repair, { concurrency: CONCURRENCY })).every(Boolean);
}

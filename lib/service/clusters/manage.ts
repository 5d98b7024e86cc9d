// This folder has the use cases for clusters: adding, changing and removing them here, and reporting on them in report.ts.
import { authorize } from '../../auth/policy.ts';
import { authorOf, listTokens, revokeToken } from '../../auth/tokens.ts';
import {
  changeCluster,
  findCluster,
  putCluster,
  requireCluster,
  unknownCluster,
  type Access,
  type Cluster,
  type ClusterSettings,
} from '../../clusters/clusters.ts';
import { timeFor } from '../../common/deadline.ts';
import { StatusError } from '../../common/errors.ts';
import { SECOND } from '../../common/time.ts';
import type { ClusterSummary, ClusterUpdate } from '../../contract/clusters.ts';
import type { Token } from '../../contract/tokens.ts';
import { currentEpoch, expireEpoch, listEpochs, openEpoch } from '../../history/model/epochs.ts';
import { jsonEqual } from '../../kube/json.ts';
import { QueueNotReady, relayOf } from '../../store/relay.ts';
import type { Services } from '../../store/services.ts';
import { queueSync } from '../../work/sync.ts';
import { revokeAuditTokens } from '../audit.ts';
import type { Caller } from '../caller.ts';
import { forgetCluster } from '../cleanup.ts';
import { awaitForwarder, checkedRulesFor, nextRules } from './redaction.ts';
import { unmatchedRules } from './unmatched-rules.ts';
import { nextValues, queueSubstituted } from './values.ts';

const MAX_LABELS = 64;

/** Adds the cluster, or changes the settings that are given. `deadline` is when the function's time runs out. */
export async function setCluster(
  { services, token }: Caller,
  name: string,
  asked: ClusterUpdate,
  deadline: number,
): Promise<ClusterSummary> {
  authorize(token, 'manageCluster', name);
  const [current, epoch] = await Promise.all([findCluster(services.table, name), currentEpoch(services.table, name)]);
  const rules = asked.redact && (await checkedRulesFor(services, name, asked.redact));
  const settingsOver = (stored: Cluster | undefined): ClusterSettings => ({
    ...nextSettings(token, name, asked, stored),
    redact: rules && nextRules(rules, stored?.redact),
    access: nextAccess(asked.access, stored, epoch?.uid),
  });
  // The result is not used. This call throws for a bad request before anything is deleted below.
  settingsOver(current);
  if (current !== undefined && asked.uid !== undefined) await checkSameCluster(services, name, asked.uid);
  // An earlier cluster of this name may have been removed only in part. The new one must not inherit its data.
  if (current === undefined && !(await deleteClusterData(services, name, deadline))) {
    throw new StatusError(`what was kept of the removed cluster "${name}" is still being deleted: try again`, 503);
  }

  // The queue is made before the cluster needs it, and deleted after, whether or not the access has changed.
  if (asked.access?.type === 'relay') await prepareQueue(services, name);
  const cluster = await putCluster(services, name, settingsOver);
  if (asked.access !== undefined && cluster.access.type !== 'relay') await services.relay?.deleteQueue(name);
  // This does not ask what has changed, so that repeating a request makes up for a crash just before this line.
  await queueSubstituted(services, cluster);
  // Sync now, so that bundles which select the cluster need not wait for the schedule.
  await queueSync(services, [name], `settings ${services.now()}`);
  if (asked.access !== undefined) {
    services.log.info("set a cluster's access", {
      cluster: name,
      type: cluster.access.type,
      author: authorOf(token),
    });
  }
  if (asked.values !== undefined) {
    const keys = Object.keys(asked.values).join();
    services.log.info("set a cluster's values", { cluster: name, keys, author: authorOf(token) });
  }
  if (rules === undefined) return summaryOf(services, cluster);
  const counts = { added: rules.add.length, removed: rules.remove.length };
  services.log.info("set a cluster's redaction rules", { cluster: name, ...counts, author: authorOf(token) });
  const unmatched = await unmatchedRules(services, name, rules.add);
  const warnings = [...unmatched, ...(await awaitForwarder(services, cluster, deadline))];
  return { ...(await summaryOf(services, cluster)), warnings };
}

/** If it is too soon after a deletion, the forwarder has the queue made: it keeps asking until there is one. */
async function prepareQueue(services: Services, name: string): Promise<void> {
  try {
    await relayOf(services).createQueue(name);
  } catch (error) {
    if (!(error instanceof QueueNotReady)) throw error;
  }
}

/** Merges the request into the stored settings. Some changes need a token without limits: auth/policy.ts says why. */
function nextSettings(
  token: Token,
  name: string,
  { mustExist, access, retentionMs, values, labels: changes }: ClusterUpdate,
  current: Cluster | undefined,
): ClusterSettings {
  if (current === undefined && mustExist) throw unknownCluster(name);
  if (current === undefined) authorize(token, 'addCluster');
  if (access !== undefined) authorize(token, 'setClusterAccess');
  if (access !== undefined && access.type !== 'relay' && current?.access.type === 'local') {
    throw new StatusError(`"${name}" is a context of "tidemark up", which decides how it is reached`, 409);
  }
  const merged = Object.entries({ ...current?.labels, ...changes });
  const labels = Object.fromEntries(merged.filter((pair): pair is [string, string] => pair[1] !== null));
  if (!jsonEqual(labels, current?.labels ?? {})) authorize(token, 'setClusterLabels');
  if (Object.keys(labels).length > MAX_LABELS) throw new StatusError(`a cluster may have ${MAX_LABELS} labels`);
  return { retentionMs, labels, values: nextValues(token, name, values, current) };
}

/** A cluster that changes over to the relay is expected to be the one that is recorded under its name. */
function nextAccess(
  given: ClusterUpdate['access'],
  current: Cluster | undefined,
  recordedUid: string | undefined,
): Access | undefined {
  if (given?.type !== 'relay') return given;
  return current?.access.type === 'relay' ? current.access : { type: 'relay', uid: current && recordedUid };
}

async function checkSameCluster({ table }: Services, name: string, uid: string): Promise<void> {
  const recorded = (await currentEpoch(table, name))?.uid ?? uid;
  if (recorded === uid) return;
  throw new StatusError(
    `these credentials are for another cluster than the one recorded as "${name}". If it was rebuilt, start its forwarder first`,
    409,
  );
}

async function summaryOf({ table, now }: Services, cluster: Cluster): Promise<ClusterSummary> {
  const { name, labels, values = {}, retentionMs, access } = cluster;
  const forwarderTokens = (await listTokens(table))
    .filter(({ role, clusters }) => role === 'forwarder' && clusters?.length === 1 && clusters[0] === name)
    .filter(({ expiresAt = Infinity }) => expiresAt > now())
    .map(({ id }) => id);
  return {
    name,
    labels,
    values,
    retentionMs,
    access: access.type,
    eks: access.type === 'eks' ? { name: access.eksName, region: access.region } : undefined,
    secretId: access.type === 'secret' ? access.secretId : undefined,
    forwarderTokens,
    redact: cluster.redact,
  };
}

/**
 * Marks the cluster as removed, and deletes as much of its data as time allows. The `compact` function deletes the rest
 * later, and the history too, once no function can still be writing it.
 */
export async function removeCluster(
  { services, token }: Caller,
  name: string,
  deadline: number,
): Promise<ClusterSummary> {
  authorize(token, 'manageCluster', name);
  const cluster = await requireCluster(services.table, name);
  // This comes first, because the command cannot be repeated once the cluster is marked.
  if (cluster.access.type === 'relay') await endRelay(services, cluster);
  await revokeAuditTokens(services.table, name);
  const removed = await changeCluster(services.table, name, (stored) => ({ ...stored, removedAt: services.now() }));
  await deleteClusterData(services, name, deadline);
  services.log.info('removed a cluster', { cluster: name, author: authorOf(token) });
  return summaryOf(services, removed);
}

/** The forwarder's tokens go too. They would otherwise read the requests of the next cluster that gets this name. */
async function endRelay(services: Services, cluster: Cluster): Promise<void> {
  for (const id of (await summaryOf(services, cluster)).forwarderTokens) await revokeToken(services.table, id);
  await relayOf(services).deleteQueue(cluster.name);
}

/** This is well inside the two minutes for which the command waits. */
const MAX_CLEANUP_TIME = 30 * SECOND;

/** Returns false if time ran out before everything was deleted. */
async function deleteClusterData(services: Services, name: string, deadline: number): Promise<boolean> {
  const { table, now } = services;
  const hasTime = timeFor(Math.min(MAX_CLEANUP_TIME, (deadline - Date.now()) / 2));
  for (const epoch of await listEpochs(table, name)) await expireEpoch(table, epoch, now());
  return forgetCluster(services, name, hasTime);
}

export async function resetCluster(
  { services: { table, now }, token }: Caller,
  cluster: string,
): Promise<{ cluster: string; epoch: number }> {
  authorize(token, 'manageCluster', cluster);
  await requireCluster(table, cluster);
  const current = await currentEpoch(table, cluster);
  if (current === undefined)
    throw new StatusError(`nothing of "${cluster}" is recorded yet, so there is nothing to reset`, 409);
  const reason = `reset by ${authorOf(token)}`;
  await openEpoch(table, current.epoch, { cluster, uid: current.uid, reason, startedAt: now() });
  return { cluster, epoch: current.epoch + 1 };
}

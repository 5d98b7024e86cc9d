import * as v from 'valibot';
import { bodyOf, json, type ApiResponse, type Call } from '../../api/http.ts';
import { checkNamespace, checkUnscoped } from '../../auth/scope.ts';
import { authorOf, listTokens } from '../../auth/tokens.ts';
import {
  changeCluster,
  findCluster,
  putCluster,
  requireCluster,
  unknownCluster,
  type Cluster,
  type ClusterSettings,
} from '../../clusters/clusters.ts';
import { timeFor } from '../../common/deadline.ts';
import { StatusError } from '../../common/errors.ts';
import { SECOND } from '../../common/time.ts';
import { validate } from '../../common/validate.ts';
import { ClusterName, GivenAccess, type ClusterSummary } from '../../contract/clusters.ts';
import type { Token } from '../../contract/tokens.ts';
import { currentEpoch, expireEpoch, listEpochs, openEpoch } from '../../history/model/epochs.ts';
import { jsonEqual } from '../../kube/json.ts';
import type { Services } from '../../store/services.ts';
import { queueSync } from '../../work/sync.ts';
import { forgetCluster } from '../cleanup.ts';

const MAX_LABELS = 64;
const LABEL_NAME = '[A-Za-z0-9]([\\w.-]{0,61}[A-Za-z0-9])?';
const LabelKey = v.pipe(v.string(), v.regex(new RegExp(`^([a-z0-9.-]{1,253}/)?${LABEL_NAME}$`), 'is not a label key'));
const LabelValue = v.pipe(v.string(), v.regex(new RegExp(`^(${LABEL_NAME})?$`), 'is not a label value'));

export const Settings = v.strictObject({
  /** Merged into those there are. `null` removes one. */
  labels: v.optional(v.record(LabelKey, v.nullable(LabelValue)), {}),
  retentionMs: v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(SECOND, 'must be at least a second'))),
  access: v.optional(GivenAccess),
  /** The `kube-system` uid of the cluster that is meant. Another than the recorded one is refused. */
  uid: v.optional(v.pipe(v.string(), v.maxLength(200))),
  mustExist: v.optional(v.boolean(), false),
});

export async function put(call: Call): Promise<ApiResponse> {
  const { services } = call;
  checkNamespace(call.token, undefined);
  const name = validate(ClusterName, call.param('cluster'), "the cluster's name");
  const asked = bodyOf(call, Settings);
  const settingsOver = (stored: Cluster | undefined): ClusterSettings => decide(call.token, name, asked, stored);
  const current = await findCluster(services.table, name);
  // A refusal must come before anything is deleted.
  settingsOver(current);
  if (current !== undefined && asked.uid !== undefined) await checkSameCluster(services, name, asked.uid);
  // The removal of a cluster of this name may have been cut short.
  if (current === undefined && !(await forget(call, name))) {
    throw new StatusError(`what was kept of the removed cluster "${name}" is still being deleted: try again`, 503);
  }

  const cluster = await putCluster(services, name, settingsOver);
  // Bundles that select it need not wait for the schedule.
  await queueSync(services, [name], `settings ${services.now()}`);
  if (asked.access !== undefined) {
    services.log.info("set a cluster's access", {
      cluster: name,
      type: cluster.access.type,
      author: authorOf(call.token),
    });
  }
  return json(await summaryOf(services, cluster));
}

/**
 * A cluster's name, labels and access decide which bundles are written where, Secrets included. So a token that is
 * limited to the cluster may change none of them: labelling `dev` with `env=prod`, or removing `env=dev` under the
 * selector `env!=dev`, would bring it production's bundles. So would a label that a bundle only selects later.
 */
function decide(
  token: Token,
  name: string,
  { mustExist, access, retentionMs, labels: changes }: v.InferOutput<typeof Settings>,
  current: Cluster | undefined,
): ClusterSettings {
  if (current === undefined && mustExist) throw unknownCluster(name);
  if (current === undefined) checkUnscoped(token, 'adding a cluster');
  if (access !== undefined) checkUnscoped(token, "changing a cluster's access");
  if (access !== undefined && current?.access.type === 'local') {
    throw new StatusError(`"${name}" is a context of "tidemark up", which decides how it is reached`, 409);
  }
  const merged = Object.entries({ ...current?.labels, ...changes });
  const labels = Object.fromEntries(merged.filter((pair): pair is [string, string] => pair[1] !== null));
  if (!jsonEqual(labels, current?.labels ?? {})) {
    checkUnscoped(token, 'labels decide which bundles a cluster gets, so changing them');
  }
  if (Object.keys(labels).length > MAX_LABELS) throw new StatusError(`a cluster may have ${MAX_LABELS} labels`);
  return { access, retentionMs, labels };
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
  const { name, labels, retentionMs, access } = cluster;
  const forwarderTokens = (await listTokens(table))
    .filter(({ role, clusters }) => role === 'forwarder' && clusters?.length === 1 && clusters[0] === name)
    .filter(({ expiresAt = Infinity }) => expiresAt > now())
    .map(({ id }) => id);
  return {
    name,
    labels,
    retentionMs,
    access: access.type,
    eks: access.type === 'eks' ? { name: access.eksName, region: access.region } : undefined,
    secretId: access.type === 'secret' ? access.secretId : undefined,
    forwarderTokens,
  };
}

/** History goes later, once no function can still be writing it. So does whatever else there is no time for now. */
export async function remove(call: Call): Promise<ApiResponse> {
  const { services, param, token } = call;
  checkNamespace(token, undefined);
  const { name } = await requireCluster(services.table, param('cluster'));
  const removed = await changeCluster(services.table, name, (cluster) => ({ ...cluster, removedAt: services.now() }));
  await forget(call, name);
  services.log.info('removed a cluster', { cluster: name, author: authorOf(token) });
  return json(await summaryOf(services, removed));
}

/** Well inside the two minutes for which the command waits. */
const LONGEST_FORGET = 30 * SECOND;

/** False if the time was up first. */
async function forget({ services, deadline }: Call, name: string): Promise<boolean> {
  const { table, now } = services;
  const hasTime = timeFor(Math.min(LONGEST_FORGET, (deadline - Date.now()) / 2));
  for (const epoch of await listEpochs(table, name)) await expireEpoch(table, epoch, now());
  return forgetCluster(services, name, hasTime);
}

export async function reset({ services: { table, now }, param, token }: Call): Promise<ApiResponse> {
  checkNamespace(token, undefined);
  const { name: cluster } = await requireCluster(table, param('cluster'));
  const current = await currentEpoch(table, cluster);
  if (current === undefined)
    throw new StatusError(`nothing of "${cluster}" is recorded yet, so there is nothing to reset`, 409);
  const reason = `reset by ${authorOf(token)}`;
  await openEpoch(table, current.epoch, { cluster, uid: current.uid, reason, startedAt: now() });
  return json({ cluster, epoch: current.epoch + 1 });
}

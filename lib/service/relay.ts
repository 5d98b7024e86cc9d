// The calls that a forwarder makes to carry the functions' requests. lib/relay/client.ts describes the whole exchange.
import { authorize } from '../auth/policy.ts';
import { changeCluster, requireCluster, type Cluster } from '../clusters/clusters.ts';
import { StatusError } from '../common/errors.ts';
import { relayKeyOf } from '../relay/key.ts';
import { storeReplyPart, takeRequest, type RequestKey } from '../relay/requests.ts';
import { relayOf } from '../store/relay.ts';
import type { RelayStarted, ReplyPart, Taken } from '../wire/relay.ts';
import { queueChecks } from '../work/reconcile.ts';
import type { Caller } from './caller.ts';
import { pauseReplacedCluster } from './clusters/replaced.ts';

/** A forwarder calls this when it starts, and again after any break. It gets the cluster's key, and the work it missed. */
export async function startRelay({ services, token }: Caller, name: string, uid: string): Promise<RelayStarted> {
  authorize(token, 'relay', name);
  const { table, now } = services;
  const relay = relayOf(services);
  const known = relayAccessOf(await requireCluster(table, name)).uid ?? uid;
  // The pause comes before the new uid is stored, since until then no request can be read in this other cluster.
  if (known !== uid)
    await pauseReplacedCluster(services, name, 'the relay', 'was another cluster before this forwarder');
  const queueUrl = await relay.createQueue(name);
  const cluster = await changeCluster(table, name, (current) => {
    const access = relayAccessOf(current);
    if (known === uid && (access.uid ?? uid) !== uid) {
      throw new StatusError(`a forwarder in another cluster has just connected as "${name}"`, 503);
    }
    return { ...current, access: { ...access, uid, startedAt: now() } };
  });
  await queueChecks(services, cluster, `relay ${crypto.randomUUID()}`, { dueAt: now(), retry: true });
  return { key: (await relayKeyOf(relay, name, uid)).toString('base64'), queueUrl };
}

function relayAccessOf({ name, access }: Cluster): Extract<Cluster['access'], { type: 'relay' }> {
  if (access.type === 'relay') return access;
  throw new StatusError(`"${name}" does not use the relay: run "tidemark cluster add ${name} --relay"`, 409);
}

/** Local mode's stand-in for a long poll of the cluster's queue. */
export async function awaitRequests({ services, token }: Caller, name: string, signal: AbortSignal): Promise<string[]> {
  authorize(token, 'relay', name);
  const { local } = relayOf(services);
  if (local === undefined) throw new StatusError("on AWS a forwarder waits on its cluster's queue", 404);
  relayAccessOf(await requireCluster(services.table, name));
  return local.receive(name, signal);
}

export async function claimRequest({ services, token }: Caller, key: RequestKey, claim: string): Promise<Taken> {
  authorize(token, 'relay', key.cluster);
  const taken = await takeRequest(services.table, key, claim, services.now());
  if (taken === undefined) throw new StatusError('the request has expired, was withdrawn or is taken already', 410);
  return taken;
}

export async function answerRequest({ services, token }: Caller, key: RequestKey, part: ReplyPart): Promise<void> {
  authorize(token, 'relay', key.cluster);
  if (!(await storeReplyPart(services.table, key, part))) throw new StatusError('nobody waits for this reply', 410);
  if (part.n === 0) relayOf(services).local?.replies.emit(key.id);
}

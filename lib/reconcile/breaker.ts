// Keeps a cluster that does not answer from taking up the workers that other clusters need.
import { setMaxListeners } from 'node:events';
import { RejectedRequest } from '../apply/errors.ts';
import type { Cluster } from '../clusters/clusters.ts';
import { codeOf, messageOf } from '../common/errors.ts';
import { SECOND } from '../common/time.ts';
import { sleep } from '../common/wait.ts';
import { breakerKey, readBreaker, type Breaker } from '../inventory/placements.ts';
import { LostRequest, Unreachable, type KubeClient, type KubeReply, type KubeRequest } from '../kube/client.ts';
import { deleteDoc, toItem, writeDoc, type Doc } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import { queueChecks } from '../work/reconcile.ts';

/** An API server answers this at once even when it is overloaded, and any status will do. */
const PROBE = { path: '/livez', timeoutMs: 5 * SECOND };
/** When a request has been waiting this long, the cluster is probed to see whether it is there at all. */
const PROBE_AFTER = 2 * SECOND;
/** A worker that began a probe longer ago than this is taken to have crashed. */
const PROBE_LEASE = 2 * PROBE.timeoutMs;
/** A cluster that is back answers within this time, so other workers wait that long for the result. */
const QUICK_PROBE = 400;
const REQUEST_TIMEOUT = 30 * SECOND;
const SHORTEST_TIME = 10 * SECOND;
/** The time that a worker needs after a request has timed out, to probe the cluster and record the result. */
const TIME_TO_RECORD = 10 * SECOND;

export interface BreakerOptions {
  /** When the function is stopped. No request is waited for beyond it. */
  deadline?: number;
  /** The stored breaker, from a caller that has read it already. */
  stored?: Promise<Doc<Breaker> | undefined>;
}

/**
 * Wraps a client for one worker. It tells one request that hangs from a whole cluster that is offline:
 *
 *   a webhook holds one PATCH, and /livez answers  →  `RejectedRequest`: that object fails, and the others go on
 *   /livez gets no answer either                   →  `Unreachable`: all requests end, and the breaker opens
 *   the relay loses one reply, and /livez answers  →  `Unreachable`, but only for this worker
 *
 * While the breaker is open, one worker at a time probes the cluster, and the others give up at once.
 */
export function withBreaker(
  services: Services,
  cluster: Cluster,
  client: KubeClient,
  { deadline = Infinity, stored }: BreakerOptions = {},
): KubeClient {
  const offline = new AbortController();
  setMaxListeners(0, offline.signal);
  // A worker that starts with no time left still gets a little, so that every message makes progress.
  const stopAt = Math.max(deadline - TIME_TO_RECORD, services.now() + SHORTEST_TIME);
  let admitted: Promise<void> | undefined;
  let probing: Promise<void> | undefined;

  /** Rejects if the cluster is offline. Requests that wait at the same time share one probe. */
  function checkOnline(): Promise<void> {
    probing ??= probe(client).then(async (problem) => {
      if (problem === undefined) return void (probing = undefined);
      offline.abort();
      await services.table.put(
        toItem(breakerKey(cluster.name), { problem, openedAt: services.now() } satisfies Breaker),
      );
      throw new Unreachable(problem);
    });
    return probing;
  }

  async function send(request: KubeRequest): Promise<KubeReply> {
    await (admitted ??= passBreaker(services, cluster, client, stored));
    const timeoutMs = Math.min(request.timeoutMs ?? REQUEST_TIMEOUT, stopAt - services.now());
    if (timeoutMs <= 0) throw new RejectedRequest('the worker ran out of time before it was done with this', 504);
    // A failed probe aborts the request, whose handler below then reports the failure.
    const watchdog = setInterval(() => void checkOnline().catch(() => undefined), PROBE_AFTER);
    try {
      return await client.send({ ...request, timeoutMs, signal: offline.signal });
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      await checkOnline();
      if (error instanceof LostRequest) throw error;
      throw new RejectedRequest(
        `the API server is up, but did not answer this request: ${messageOf(error.cause)}`,
        504,
      );
    } finally {
      clearInterval(watchdog);
    }
  }

  return { ...client, send };
}

/** What is wrong, or undefined if the cluster answers. */
async function probe(client: KubeClient, mayRepeat: boolean = true): Promise<string | undefined> {
  try {
    await client.send(PROBE);
    return undefined;
  } catch (error) {
    if (!(error instanceof Unreachable)) throw error;
    // A kept-alive connection may have been closed while the function was frozen.
    return mayRepeat && codeOf(error.cause) === 'ECONNRESET' ? probe(client, false) : error.message.slice(0, 1000);
  }
}

/** Throws `Unreachable` unless the breaker is closed, or this worker finds that the cluster is back. */
async function passBreaker(
  services: Services,
  cluster: Cluster,
  client: KubeClient,
  stored: BreakerOptions['stored'],
): Promise<void> {
  const { table, now } = services;
  const seen = await (stored ?? readBreaker(table, cluster.name));
  if (seen === undefined) return;
  const probeAge = Math.abs(now() - (seen.value.probedAt ?? -Infinity));
  const claim =
    probeAge > PROBE_LEASE ? await writeDoc(table, seen.key, { ...seen.value, probedAt: now() }, seen) : undefined;
  if (claim === undefined) {
    if (probeAge < QUICK_PROBE || probeAge > PROBE_LEASE) await sleep(QUICK_PROBE);
    const latest = await readBreaker(table, cluster.name);
    if (latest === undefined) return;
    throw new Unreachable(latest.value.problem);
  }
  const problem = await probe(client);
  if (problem !== undefined) {
    await writeDoc<Breaker>(table, claim.key, { problem, openedAt: seen.value.openedAt }, claim);
    throw new Unreachable(problem);
  }
  await deleteDoc(table, claim);
  // The bundles that gave up meanwhile need not wait for the next sync.
  await queueChecks(services, cluster, `online ${claim.serial}`, { dueAt: now() });
}

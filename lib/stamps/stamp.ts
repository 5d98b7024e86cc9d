// A stamp is a timestamp annotation that Tidemark writes on a schedule, to make an object's operator reconcile it. This
// folder runs the stamp rules. It may import history, bundles, inventory, clusters and the layers below them.
import { pauseOver, readPauses } from '../bundles/pauses.ts';
import type { Cluster, ClusterServices } from '../clusters/clusters.ts';
import { StatusError } from '../common/errors.ts';
import { SECOND } from '../common/time.ts';
import { sleep } from '../common/wait.ts';
import { describePause } from '../contract/pauses.ts';
import type { StampRule, StampRun } from '../contract/stamps.ts';
import { currentEpoch } from '../history/model/epochs.ts';
import { readStream } from '../history/model/streams.ts';
import { latestViewOf } from '../history/read/latest.ts';
import { STAMP_FIELD_MANAGER } from '../kube/annotations.ts';
import { statusMessage, Unreachable, type KubeClient } from '../kube/client.ts';
import { OBJECT_METADATA } from '../kube/list.ts';
import { resourcePath, splitObjectKey, type Resource } from '../kube/resource.ts';
import { readDoc, writeDoc, type Doc } from '../store/documents.ts';
import { stampPatch } from './due.ts';
import { Retries } from './retries.ts';
import { listStampRules } from './rules.ts';
import { dueObjects, type StampTarget } from './select.ts';

/** Stamps are rate-limited, because each one wakes an operator and is a write to etcd. */
const PER_SECOND = 20;
/** A cluster's rules share this much of each sync period. A rule that needs longer continues in the next period. */
const TIME_FOR_STAMPS = 40 * SECOND;
const REQUEST_TIMEOUT = 10 * SECOND;

type StampOutcome =
  { type: 'stamped' | 'gone'; problem?: undefined } | { type: 'refused' | 'unanswered'; problem: string };

/** Ends the run of a rule, because nothing more can be stamped now. */
class StopRun extends Error {}

export async function writeStamps(services: ClusterServices, cluster: Cluster, deadline: number): Promise<void> {
  const rules = await listStampRules(services.table, cluster.name);
  const stopAt = Math.min(Date.now() + TIME_FOR_STAMPS, deadline - 2 * REQUEST_TIMEOUT);
  const throttle = rateLimiter();
  for (const [i, rule] of rules.entries()) {
    if (Date.now() >= stopAt) return;
    const { lastRun, name } = rule.value;
    const run: StampRun = { time: services.now(), stamped: 0, failed: 0, cursor: lastRun?.cursor };
    const retries = new Retries(lastRun?.retries);
    let upTo: string | undefined;
    try {
      await runRule(
        services,
        cluster,
        rule,
        run,
        retries,
        throttle,
        Date.now() + (stopAt - Date.now()) / (rules.length - i),
      );
      upTo = run.cursor;
    } catch (error) {
      if (!(error instanceof StopRun || error instanceof Unreachable || error instanceof StatusError)) throw error;
      run.problem = error.message;
      upTo = run.cursor ?? '';
    }
    run.retries = retries.toStore(lastRun?.cursor, upTo);
    if (run.stamped === 0 && carriedOver(run) === carriedOver(lastRun)) continue;
    const { stamped, failed, problem } = run;
    if (stamped + failed > 0)
      services.log.info('stamped', { cluster: cluster.name, rule: name, stamped, failed, problem });
    // The write is conditional, so that it does not overwrite a rule that was changed or removed in the meantime.
    await writeDoc(services.table, rule.key, { ...rule.value, lastRun: run }, rule);
  }
}

/** The state that a run leaves for the next. A run that stamps nothing and leaves this unchanged is not stored. */
function carriedOver(run: StampRun | undefined): string {
  return JSON.stringify([run?.problem, run?.cursor, run?.retries?.map(({ uid, at }) => [uid, at])]);
}

async function runRule(
  services: ClusterServices,
  cluster: Cluster,
  { key, value: rule, serial }: Doc<StampRule>,
  run: StampRun,
  retries: Retries,
  throttle: () => Promise<void>,
  stopAt: number,
): Promise<void> {
  const { table } = services;
  const epoch = await currentEpoch(table, cluster.name);
  const stream = epoch && (await readStream(table, { ...epoch, resource: rule.resource }));
  const live = await latestViewOf(services, rule.resource, stream);
  if (live.kind === 'unknown') throw new StopRun(live.reason);

  let pauses = await readPauses(services);
  for await (const target of dueObjects(services, rule, live.view, run.cursor)) {
    if (Date.now() >= stopAt) return;
    const waiting = retries.waiting(target, services.now());
    if (waiting === undefined && pauseOver(pauses, cluster.name, target.bundle) === undefined) {
      await throttle();
      // A pause, or a change to the rule, must take effect before the very next stamp.
      const [fresh, current] = await Promise.all([readPauses(services), readDoc(table, key)]);
      if (current?.serial !== serial) return;
      pauses = fresh;
    }
    const overAll = pauseOver(pauses, cluster.name);
    if (overAll !== undefined) throw new StopRun(describePause(overAll));
    const isSent = waiting === undefined && pauseOver(pauses, cluster.name, target.bundle) === undefined;
    const outcome = isSent
      ? await stamp(await services.connect(cluster), live.view.apiResource, target, services.now())
      : undefined;
    if (outcome?.type === 'stamped') run.stamped++;
    if (outcome?.problem !== undefined) retries.failed(target, outcome.problem, services.now());
    else if (outcome !== undefined) retries.succeeded(target);
    const problem = (outcome ?? waiting)?.problem;
    if (problem !== undefined) run.failed++;
    run.problem ??= problem;
    run.cursor = target.key;
    // The cluster may be down, or a webhook may hang on this one object. The next run starts after it.
    if (outcome?.type === 'unanswered') return;
  }
  run.cursor = undefined;
}

async function stamp(client: KubeClient, resource: Resource, target: StampTarget, now: number): Promise<StampOutcome> {
  const { namespace, name } = splitObjectKey(target.key);
  const reply = await client
    .send({
      method: 'PATCH',
      path: resourcePath(resource, namespace, name),
      query: { fieldManager: STAMP_FIELD_MANAGER },
      headers: {
        'content-type': 'application/merge-patch+json',
        ...OBJECT_METADATA,
      },
      body: stampPatch(target.uid, now),
      timeoutMs: REQUEST_TIMEOUT,
    })
    .catch((error: unknown) => (error instanceof Unreachable ? error : Promise.reject(error)));
  if (reply instanceof Unreachable) return { type: 'unanswered', problem: `${target.key}: ${reply.message}` };
  const { status, body } = reply;
  if (status === 429) throw new StopRun('the API server is overloaded');
  if (status === 200) return { type: 'stamped' };
  // The object may have been deleted since history recorded it.
  if (status === 404) return { type: 'gone' };
  // The API server's message about a Secret can quote its values. A custom resource of that name is treated alike.
  const detail = resource.kind === 'Secret' ? '' : `: ${statusMessage(body).slice(0, 300)}`;
  return { type: 'refused', problem: `${target.key}: the API server answered ${status}${detail}` };
}

function rateLimiter(): () => Promise<void> {
  let next = 0;
  return async () => {
    await sleep(Math.max(0, next - performance.now()));
    next = performance.now() + SECOND / PER_SECOND;
  };
}

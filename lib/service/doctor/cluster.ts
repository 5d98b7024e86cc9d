// Checks the links of one cluster.
import { authorize } from '../../auth/policy.ts';
import { requireCluster, type Cluster } from '../../clusters/clusters.ts';
import { listSome, plural } from '../../common/text.ts';
import { formatDuration } from '../../common/time.ts';
import { blockedBy, failed, msSince, passed, timed, type Finding } from '../../contract/doctor-checks.ts';
import type { LinkCheck, ServerLink } from '../../contract/doctor.ts';
import { clusterHealth, isCurrent, isIngestBehind } from '../../history/read/health.ts';
import type { ClusterFailure, ClusterReview, Right } from '../../work/access-review.ts';
import { probeMessage } from '../../work/probes.ts';
import { bundleRights, MAX_RIGHTS, stampRights } from './needed-rights.ts';
import { backlogRemedy, forwarderRemedy, reachRemedy, rightsRemedy, type ForwarderProblem } from './remedies.ts';
import { causeFor, sendProbe, type Doctor } from './send-probe.ts';

type Worker = 'reconcile' | 'sync';
type ForwarderFinding = Finding & { problem?: ForwarderProblem };

/** `isDown` says that the API server gave no answer, or an error of its own. */
interface AccessChecks {
  checks: LinkCheck[];
  isDown: boolean;
}

const NEED_THE_API_SERVER: readonly ForwarderProblem[] = ['silent', 'notRecording', 'stale'];

/** With no bundle there is nothing to require, but the user still wants to know whether the first one can be written. */
const WRITE_ANYTHING: Right = { verbs: ['get', 'create', 'patch'], on: { group: '*', resource: '*' } };

/** This is said whether or not a bundle was left out, so that it tells the token nothing of other namespaces. */
const ONLY_IN_SCOPE = "only bundles wholly within this token's namespaces are checked";

/** `broken` names the shared links that did not pass. What depends on them is not tried. */
export async function checkClusterLinks(
  doctor: Doctor,
  name: string,
  broken: readonly ServerLink[],
): Promise<LinkCheck[]> {
  authorize(doctor.token, 'diagnoseCluster', name);
  const cluster = await requireCluster(doctor.services.table, name);
  const [forwarder, access, stamps] = await Promise.all([
    broken.includes('ingest') ? blockedBy('ingest') : timed('forwarder', () => checkForwarder(doctor, cluster)),
    checkAccess(doctor, cluster, broken),
    checkStamps(doctor, cluster, broken),
  ]);
  const checks = [{ link: 'forwarder', ...excused(forwarder, access.isDown) } as const, ...access.checks, ...stamps];
  return checks.map((check) => ({ ...check, cluster: name }));
}

/** No forwarder can record an API server that is down, so what that alone would explain is not its failure. */
function excused({ problem, ...finding }: ForwarderFinding, isDown: boolean): Finding {
  if (!isDown || problem === undefined || !NEED_THE_API_SERVER.includes(problem)) return finding;
  const { state, detail } = blockedBy('cluster');
  return { state, detail: `${detail} (${finding.detail})` };
}

async function checkForwarder({ services }: Doctor, { name, access }: Cluster): Promise<ForwarderFinding> {
  const { epoch, alive, heardAt, streams, unrecorded } = await clusterHealth(services, name);
  const fail = (problem: ForwarderProblem, detail: string): ForwarderFinding => ({
    ...failed(detail, forwarderRemedy(services.stack, access, problem)),
    problem,
  });
  if (epoch === undefined) return fail('neverConnected', 'it has never connected');
  if (heardAt === undefined) return fail('neverHeard', 'it has connected, but no heartbeat has arrived');
  const now = services.now();
  const heard = `last heartbeat ${formatDuration(now - heardAt)} ago`;
  if (!alive && (await isIngestBehind(services, name))) {
    return failed(`the ingest worker is behind: ${heard}`, backlogRemedy(services.stack));
  }
  if (!alive) return fail('silent', heardAt > now ? 'its last heartbeat is dated in the future' : `silent: ${heard}`);
  const current = streams.filter((stream) => isCurrent(stream, now)).length;
  if (current === 0) return fail('notRecording', `${heard}, but no resource is up to date`);
  const stale = streams.filter((one) => one.problem === undefined && !isCurrent(one, now)).map(({ id }) => id.resource);
  if (stale.length > 0) return fail('stale', `${heard}, but out of date with no reason given: ${listSome(stale)}`);
  const others = unrecorded.length === 0 ? '' : `, ${unrecorded.length} not recorded: see "tidemark cluster list"`;
  return passed(`${heard}, ${plural(current, 'resource')} up to date${others}`);
}

async function checkAccess(doctor: Doctor, cluster: Cluster, broken: readonly ServerLink[]): Promise<AccessChecks> {
  const both = (reach: Finding, rights: Finding = reach, isDown: boolean = false): AccessChecks => ({
    checks: [
      { link: 'cluster', ...reach },
      { link: 'rights', ...rights },
    ],
    isDown,
  });
  if (cluster.access.type === 'none') return both({ state: 'NotNeeded', detail: 'the cluster is only recorded' });
  if (broken.includes('reconcile')) return both(blockedBy('reconcile'));
  const needed = await bundleRights(doctor, cluster);
  const general = doctor.token.namespaces === undefined ? [WRITE_ANYTHING] : [];
  const outcome = await review(doctor, 'reconcile', cluster, needed.length > 0 ? needed : general);
  if ('failure' in outcome) return both(outcome.failure, blockedBy('cluster'), outcome.isDown);
  const reached = { ...passed(`Kubernetes ${outcome.version}`), ms: outcome.ms };
  const { rights } = outcome;
  if (needed.length > 0 || 'error' in rights) {
    const found = judge(doctor, 'reconcile', cluster, needed, rights);
    const isPartial = found.state !== 'Failed' && general.length === 0;
    return both(reached, isPartial ? { ...found, detail: `${found.detail}; ${ONLY_IN_SCOPE}` } : found);
  }
  if (general.length === 0)
    return both(reached, { state: 'NotChecked', detail: `nothing was reviewed: ${ONLY_IN_SCOPE}` });
  const detail = `no bundle needs any yet; it may ${rights.denied.length === 0 ? '' : 'not '}write every kind everywhere`;
  return both(reached, { ...passed(detail), ms: rights.ms });
}

/** `sync` writes the stamps, and on EKS it has an identity of its own. */
async function checkStamps(doctor: Doctor, cluster: Cluster, broken: readonly ServerLink[]): Promise<LinkCheck[]> {
  const needed = cluster.access.type === 'none' ? [] : await stampRights(doctor, cluster);
  if (needed.length === 0) return [];
  if (broken.includes('sync')) return [{ link: 'stamps', ...blockedBy('sync') }];
  const outcome = await review(doctor, 'sync', cluster, needed);
  return [
    {
      link: 'stamps',
      ...('failure' in outcome ? outcome.failure : judge(doctor, 'sync', cluster, needed, outcome.rights)),
    },
  ];
}

type Rights = NonNullable<ClusterReview['rights']>;

/** Has the worker reach the cluster and review the rights. Gives a failure if the cluster was not reached. */
async function review(
  doctor: Doctor,
  worker: Worker,
  cluster: Cluster,
  rights: Right[],
): Promise<{ failure: Finding; isDown: boolean } | { version: string; ms: number; rights: Rights }> {
  const { queues } = doctor.services;
  // The worker gives up on a silent cluster while `api` is still waiting, so that the right link gets the blame.
  const request = { cluster: cluster.name, rights: rights.slice(0, MAX_RIGHTS), timeoutMs: doctor.timeoutMs / 2 };
  const start = performance.now();
  const outcome = await sendProbe(doctor, worker, (probe) => {
    const messages = [probeMessage({ ...probe, review: request })];
    return worker === 'sync' ? queues.send('sync', messages) : queues.send('reconcile', messages);
  });
  if ('failure' in outcome) return { failure: { ...outcome.failure, ms: msSince(start) }, isDown: false };
  const found = outcome.answer.review;
  if (found !== undefined && 'error' in found.reach) {
    return {
      failure: unreached(doctor, cluster, found.reach),
      isDown: ['network', 'server'].includes(found.reach.cause),
    };
  }
  if (found?.rights === undefined || 'error' in found.reach) throw new Error('the answer to a probe has no review');
  return { ...found.reach, rights: found.rights };
}

function unreached(
  doctor: Doctor,
  { access }: Cluster,
  { error, cause, ms }: ClusterFailure & { ms: number },
): Finding {
  const detail = cause === 'credentials' ? `cannot get its credentials: ${causeFor(doctor, error)}` : error;
  return { ...failed(detail, reachRemedy(doctor.services.stack, access, cause)), ms };
}

function judge(doctor: Doctor, worker: Worker, cluster: Cluster, needed: readonly Right[], rights: Rights): Finding {
  if ('error' in rights) return unreached(doctor, cluster, rights);
  const { allowed, denied, unknownKinds, ms } = rights;
  if (denied.length > 0) {
    return { ...failed(`may not ${listSome([...new Set(denied)])}`, rightsRemedy(cluster.access, worker)), ms };
  }
  const details = [
    `${plural(allowed, 'access review')} allowed`,
    ...(unknownKinds.length > 0 ? [`the cluster has no kind ${listSome(unknownKinds)}`] : []),
    ...(needed.length > MAX_RIGHTS ? [`only the first ${MAX_RIGHTS} pairs of kind and namespace were reviewed`] : []),
  ];
  return { state: allowed === 0 ? 'NotChecked' : 'OK', detail: details.join('; '), ms };
}

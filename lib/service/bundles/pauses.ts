import * as v from 'valibot';
import { bodyOf, json, type ApiResponse, type Call } from '../../api/http.ts';
import { checkCovers, covers, isScoped, requireBundle } from '../../auth/policy.ts';
import { checkCluster, checkNamespace, checkUnscoped, seesCluster } from '../../auth/scope.ts';
import { authorOf } from '../../auth/tokens.ts';
import { isActiveIn, listBundles, targets, type Revision } from '../../bundles/bundles.ts';
import { pauseOver, putPause, readPauses, removePause } from '../../bundles/pauses.ts';
import { listClusters, requireCluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { DAY } from '../../common/time.ts';
import { Name, validate } from '../../common/validate.ts';
import { ClusterName } from '../../contract/clusters.ts';
import {
  describePause,
  describeScope,
  type Pause,
  type Paused,
  type PauseScope,
  type Resumed,
} from '../../contract/pauses.ts';
import type { Token } from '../../contract/tokens.ts';
import { queueBundles } from '../../work/reconcile.ts';
import { startJobs } from './jobs.ts';

export const ScopeSchema = v.strictObject({ cluster: v.optional(ClusterName), bundle: v.optional(Name) });
export const PauseSchema = v.strictObject({
  ...ScopeSchema.entries,
  forMs: v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(1), v.maxValue(3650 * DAY))),
  reason: v.optional(v.pipe(v.string(), v.maxLength(500))),
});

export const ResumeQuery = v.strictObject({ ...ScopeSchema.entries, all: v.optional(v.literal('true')) });

const MAX_PREVIEWS = 50;

async function checkScope({ services, token }: Call, { cluster, bundle }: PauseScope): Promise<void> {
  if (cluster !== undefined) {
    checkCluster(token, cluster);
    await requireCluster(services.table, cluster);
  }
  if (bundle !== undefined) {
    const revision = await requireBundle(services.table, bundle);
    checkCovers(token, cluster === undefined ? revision : { ...revision, target: { clusters: [cluster] } });
  } else if (cluster === undefined) checkUnscoped(token);
  else checkNamespace(token, undefined);
}

export function visiblePauses(
  token: Token,
  pauses: readonly Pause[],
  seesBundle: (bundle: string) => boolean,
): Pause[] {
  return pauses.filter(
    ({ cluster, bundle }) =>
      (cluster === undefined || seesCluster(token, cluster)) &&
      (bundle === undefined || !isScoped(token) || seesBundle(bundle)),
  );
}

export async function pause(call: Call): Promise<ApiResponse> {
  const { services, token } = call;
  const { forMs, ...asked } = bodyOf(call, PauseSchema);
  await checkScope(call, asked);
  const since = services.now();
  const made: Pause = { ...asked, author: authorOf(token), since, until: forMs && since + forMs };
  const holding = await putPause(services.table, made);
  const outlasted = holding !== made || undefined;
  services.log.info('paused', { ...made, outlasted });
  return json({ ...holding, outlasted } satisfies Paused);
}

/**
 * Some proxies drop the body of a DELETE, so the scope may be in the query too. Everything has to be asked for, with
 * `all=true` or the body `{}`: a request that says nothing may have lost its body.
 */
function scopeToResume(call: Call): PauseScope {
  const inBody = bodyOf(call, ScopeSchema);
  if (call.query.size === 0) {
    if (call.body.length > 0) return inBody;
    throw new StatusError(
      'the request names no pause: pass bundle, cluster or all=true in the query. If a proxy dropped its body, upgrade the tidemark command',
    );
  }
  if (new Set(call.query.keys()).size < call.query.size) throw new StatusError('the query repeats a parameter');
  const { all, ...scope } = validate(ResumeQuery, Object.fromEntries(call.query), 'the query');
  if (all && !isAt(scope)({})) throw new StatusError('all=true cannot go with a bundle or a cluster');
  if (!isAt(inBody)({}) && !isAt(inBody)(scope)) throw new StatusError('the query and the body name different pauses');
  return scope;
}

function isAt(scope: PauseScope): (other: PauseScope) => boolean {
  return ({ cluster, bundle }) => cluster === scope.cluster && bundle === scope.bundle;
}

/** Each bundle and cluster that runs again once the pause at `scope` ends. */
async function freedBy(
  { services }: Call,
  scope: PauseScope,
  pauses: readonly Pause[],
): Promise<{ cluster: string; revision: Revision; active: boolean }[]> {
  const [bundles, clusters] = await Promise.all([listBundles(services.table), listClusters(services.table)]);
  const [ending, others] = [pauses.filter(isAt(scope)), pauses.filter((other) => !isAt(scope)(other))];
  return clusters.flatMap((cluster) =>
    bundles
      .filter(
        ({ bundle, target }) =>
          targets(target, cluster) &&
          pauseOver(ending, cluster.name, bundle) &&
          !pauseOver(others, cluster.name, bundle),
      )
      .map((revision) => ({ cluster: cluster.name, revision, active: isActiveIn(revision, cluster) })),
  );
}

/** Starts a diff of each current revision that resuming would set to work. */
export async function previewResume(call: Call): Promise<ApiResponse> {
  const scope = bodyOf(call, ScopeSchema);
  await checkScope(call, scope);
  const freed = await freedBy(call, scope, await readPauses(call.services));
  const writing = freed.filter(({ revision: { options }, active }) => (active ? !options.observe : options.prune));
  if (writing.length > MAX_PREVIEWS) {
    throw new StatusError(
      `more than ${MAX_PREVIEWS} bundles and clusters would be resumed, which is too many to show`,
      413,
    );
  }
  const confinedTo = (revision: Revision): string[] | undefined => call.token.namespaces ?? revision.confinedTo;
  return startJobs(
    call,
    writing.map(({ cluster, revision }) => ({
      cluster,
      task: { kind: 'diff', bundle: revision.bundle, desired: { ...revision, confinedTo: confinedTo(revision) } },
    })),
  );
}

export async function resume(call: Call): Promise<ApiResponse> {
  const { services, token } = call;
  const scope = scopeToResume(call);
  await checkScope(call, scope);
  const [pauses, bundles] = await Promise.all([readPauses(services), listBundles(services.table)]);
  const ended = pauses.find(isAt(scope));
  const overlaps = (other: Pause): boolean =>
    other !== ended &&
    (['cluster', 'bundle'] as const).every((part) => !other[part] || !scope[part] || other[part] === scope[part]);
  const seesBundle = (name: string): boolean =>
    name === scope.bundle || bundles.some((one) => one.bundle === name && covers(token, one));
  const remaining = visiblePauses(token, pauses.filter(overlaps), seesBundle);
  if (ended === undefined && remaining.length > 0) {
    throw new StatusError(
      `${describeScope(scope)} has no pause of its own, but ${remaining.map(describePause).join('; ')}`,
      409,
    );
  }
  await removePause(services.table, scope);
  const checks = (await freedBy(call, scope, pauses)).map(({ cluster, revision }) => ({
    cluster,
    bundle: revision.bundle,
  }));
  await queueBundles(services, checks, `resume ${ended?.since}`);
  if (ended !== undefined) services.log.info('resumed', { ...scope, author: authorOf(token) });
  return json({ ended, remaining } satisfies Resumed);
}

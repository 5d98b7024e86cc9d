// Pausing and resuming. `authorizePause` in auth/policy.ts says who may do either.
import pMap from 'p-map';
import { authorizePause, covers, visiblePauses } from '../../auth/policy.ts';
import { authorOf } from '../../auth/tokens.ts';
import { assignmentOf } from '../../bundles/assignment.ts';
import { isActiveIn, listBundles, targets, type Revision } from '../../bundles/bundles.ts';
import { pauseOver, putPause, readPauses, removePause } from '../../bundles/pauses.ts';
import { listClusters } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import type { StartedJobs } from '../../contract/jobs.ts';
import {
  describePause,
  describeScope,
  hasScope,
  overlappingPauses,
  type Pause,
  type Paused,
  type PauseRequest,
  type PauseScope,
  type Resumed,
} from '../../contract/pauses.ts';
import type { Services } from '../../store/services.ts';
import { queueBundles } from '../../work/reconcile.ts';
import type { Caller } from '../caller.ts';
import { startJobs } from '../jobs.ts';

const MAX_PREVIEWS = 50;

export async function pause({ services, token }: Caller, { forMs, ...asked }: PauseRequest): Promise<Paused> {
  await authorizePause(services.table, token, asked);
  const since = services.now();
  const made: Pause = { ...asked, author: authorOf(token), since, until: forMs && since + forMs };
  const inForce = await putPause(services.table, made);
  const outlasted = inForce !== made || undefined;
  services.log.info('paused', { ...made, outlasted });
  return { ...inForce, outlasted };
}

interface ResumedBundle {
  cluster: string;
  revision: Revision;
  active: boolean;
}

/** Lists each pair of a bundle and a cluster that no other pause stops once the pause at `scope` ends. */
async function resumedBy(services: Services, scope: PauseScope, pauses: readonly Pause[]): Promise<ResumedBundle[]> {
  const [bundles, clusters] = await Promise.all([listBundles(services.table), listClusters(services.table)]);
  const [ending, others] = [pauses.filter(hasScope(scope)), pauses.filter((other) => !hasScope(scope)(other))];
  const pairs = clusters.flatMap((cluster) =>
    bundles
      .filter(
        ({ bundle, target }) =>
          targets(target, cluster) &&
          pauseOver(ending, cluster.name, bundle) &&
          !pauseOver(others, cluster.name, bundle),
      )
      .map((current) => ({ cluster, current })),
  );
  const assign = async ({ cluster, current }: (typeof pairs)[number]): Promise<ResumedBundle[]> => {
    const { revision } = await assignmentOf(services.table, current, cluster);
    return revision === undefined ? [] : [{ cluster: cluster.name, revision, active: isActiveIn(revision, cluster) }];
  };
  return (await pMap(pairs, assign, { concurrency: 8 })).flat();
}

/** Starts a diff of each revision that could write to a cluster once the pause ends. */
export async function previewResume(caller: Caller, scope: PauseScope): Promise<StartedJobs> {
  const { services, token } = caller;
  await authorizePause(services.table, token, scope);
  const resumed = await resumedBy(services, scope, await readPauses(services));
  const writing = resumed.filter(({ revision: { options }, active }) => (active ? !options.observe : options.prune));
  if (writing.length > MAX_PREVIEWS) {
    throw new StatusError(
      `more than ${MAX_PREVIEWS} bundles and clusters would be resumed, which is too many to show`,
      413,
    );
  }
  const confinedTo = (revision: Revision): string[] | undefined => token.namespaces ?? revision.confinedTo;
  return startJobs(
    caller,
    writing.map(({ cluster, revision }) => ({
      cluster,
      task: {
        kind: 'diff',
        bundle: revision.bundle,
        desired: { ...revision, confinedTo: confinedTo(revision) },
        existing: revision.number,
      },
    })),
  );
}

export async function resume({ services, token }: Caller, scope: PauseScope): Promise<Resumed> {
  await authorizePause(services.table, token, scope);
  const [pauses, bundles] = await Promise.all([readPauses(services), listBundles(services.table)]);
  const ended = pauses.find(hasScope(scope));
  const seesBundle = (name: string): boolean =>
    name === scope.bundle || bundles.some((one) => one.bundle === name && covers(token, one));
  const remaining = visiblePauses(token, overlappingPauses(pauses, scope), seesBundle);
  if (ended === undefined && remaining.length > 0) {
    throw new StatusError(
      `${describeScope(scope)} has no pause of its own, but ${remaining.map(describePause).join('; ')}`,
      409,
    );
  }
  await removePause(services.table, scope);
  const checks = (await resumedBy(services, scope, pauses)).map(({ cluster, revision }) => ({
    cluster,
    bundle: revision.bundle,
  }));
  await queueBundles(services, checks, `resume ${ended?.since}`);
  if (ended !== undefined) services.log.info('resumed', { ...scope, author: authorOf(token) });
  return { ended, remaining };
}

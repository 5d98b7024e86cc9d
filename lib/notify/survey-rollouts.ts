import pMap from 'p-map';
import { findBundle, hasRollout, listBundles, revisionsFrom } from '../bundles/bundles.ts';
import type { Revision, RevisionWithRollout } from '../bundles/bundles.ts';
import { isFailing } from '../contract/rollouts.ts';
import { newNotice, type EventNotice } from '../notices/notices.ts';
import { listReceivers, wants, type Receiver } from '../notices/receivers.ts';
import { readDoc } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import { tell, toldPartition, type Told } from './told.ts';

/** How far a bundle's rollouts have been told. */
interface ToldRollout {
  revision: number;
  /** The phase and stage that were last told of that revision. */
  mark?: string | undefined;
}

const MOST_REVISIONS = 10;

/** Tells of the rollouts that have finished, have failed, or wait for `promote`. */
export async function surveyRollouts(services: Services, only: string | undefined): Promise<void> {
  const { table } = services;
  const receivers = await listReceivers(table);
  const bundles = only === undefined ? await listBundles(table) : [await findBundle(table, only)];
  await pMap(bundles, async (current) => current && survey(services, receivers, current), { concurrency: 8 });
}

async function survey(services: Services, all: readonly Receiver[], current: Revision): Promise<void> {
  const receivers = all.filter((receiver) => wants(receiver, 'rollout', { bundles: [current.bundle] }));
  if (receivers.length === 0) return;
  const key = { pk: toldPartition('*'), sk: current.bundle };
  const seen = await readDoc<Told<ToldRollout>>(services.table, key);
  const told = seen?.value.state ?? { revision: 0 };
  if (told.revision > current.number) return;
  const since = Math.min(...receivers.map(({ createdAt }) => createdAt));
  const notices: EventNotice[] = [];
  // A rollback replaces a failed revision at once, so the revisions since the last survey are looked at too.
  for await (const revision of revisionsFrom(services.table, current)) {
    const isTold = revision.number === told.revision && markOf(revision) === told.mark;
    if (hasRollout(revision) && markOf(revision) !== undefined && !isTold) {
      const { endedAt } = revision.rollout;
      if (endedAt === undefined ? revision.number === current.number : endedAt >= since)
        notices.unshift(noticeOf(revision, endedAt ?? services.now()));
    }
    if (revision.number <= Math.max(told.revision, current.number - MOST_REVISIONS)) break;
  }
  const mark = markOf(current) ?? (told.revision === current.number ? told.mark : undefined);
  await tell(services, receivers, { key, seen }, { revision: current.number, mark }, notices);
}

function markOf({ rollout }: Revision): string | undefined {
  if (rollout === undefined || rollout.phase === 'Progressing' || rollout.phase === 'Soaking') return undefined;
  return `${rollout.phase} ${rollout.stage}`;
}

function noticeOf({ bundle, number, undoes, rollout }: RevisionWithRollout, at: number): EventNotice {
  const { phase, stage, stages, failure } = rollout;
  const finished = undoes === undefined ? 'Finished' : 'RolledBack';
  const state = phase === 'Failed' || phase === 'AwaitingPromotion' ? phase : finished;
  const object = (failure?.holdups.find(isFailing) ?? failure?.holdups[0])?.object;
  return newNotice(
    at,
    { type: 'rollout', state, bundle, revision: number, stage, cluster: failure?.cluster, object },
    { concern: { bundles: [bundle], clusters: stages.flatMap(({ clusters }) => clusters) } },
  );
}

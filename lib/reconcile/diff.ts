import pMap from 'p-map';
import type { LastApplied } from '../apply/last-applied.ts';
import { StatusError } from '../common/errors.ts';
import { chunked } from '../common/streams.ts';
import type { ObjectDiff, DiffResult } from '../contract/diff.ts';
import { unpackLastApplied } from '../inventory/last-applied.ts';
import { readRecords, type ObjectRecord } from '../inventory/records.ts';
import { defines, identityOf } from '../manifests/manifests.ts';
import { readLives, type Live } from './recorded.ts';
import { locate, manifestFor, type Located } from './locate.ts';
import { CONCURRENCY, inWaves } from './order.ts';
import { isOwnedElsewhere } from './ownership.ts';
import { isObjectFailure, type ReconcileContext } from './context.ts';
import { droppedObjects } from './prune/plan.ts';
import { convergeObject } from './object.ts';
import { effectOf, type Effect } from './status.ts';

/** What applying would do, by dry runs. It writes to neither the cluster nor the records. */
export async function diffBundle(pass: ReconcileContext, deadline: number): Promise<DiffResult> {
  const { services, cluster, index } = pass;
  const differences: ObjectDiff[] = [];
  const managed: DiffResult['managed'] = [];
  let unchanged = 0;
  for (const entries of chunked(inWaves(index.entries, (entry) => entry).flat(), 100)) {
    if (services.now() > deadline)
      throw new StatusError('the bundle is too large to compare in the time that a job has');
    const objects = await pMap(entries, (entry) => locate(pass, entry), { concurrency: CONCURRENCY });
    const [records, liveOf] = await Promise.all([
      readRecords(
        services.table,
        cluster.name,
        objects.map(({ id }) => id),
      ),
      readLives(pass, objects),
    ]);
    const compare = async (object: Located): Promise<ObjectDiff[]> => {
      const effect = await effectOn(pass, object, records.get(object.id)?.value, await liveOf(object));
      if (effect.action !== 'none') return [{ object: object.identity, ...effect }];
      unchanged++;
      if (effect.managedBy !== undefined) managed.push({ object: object.identity, managedBy: effect.managedBy });
      return [];
    };
    differences.push(...(await pMap(objects, compare, { concurrency: CONCURRENCY })).flat());
  }
  const failing = differences.some(({ action }) => action === 'fail');
  const leftOut = index.leftOut.map((entry) => ({ object: identityOf(entry), reason: entry.leftOut }));
  const dropped = await droppedObjects(pass, failing, { differences, deadline });
  return { differences: [...differences, ...dropped], unchanged, leftOut, managed };
}

async function effectOn(
  pass: ReconcileContext,
  object: Located,
  record: ObjectRecord | undefined,
  live: Live,
): Promise<Effect> {
  if (await isOwnedElsewhere(pass, record)) return { action: 'fail', reason: 'another bundle owns it' };
  if (object.resource === undefined) {
    const comes = object.unserved && pass.index.entries.some((entry) => defines(entry, object.entry));
    return comes
      ? { action: 'create', after: await manifestFor(pass, object) }
      : { action: 'fail', reason: object.problem };
  }
  try {
    const memory = record && (await unpackLastApplied<LastApplied>(pass.services, pass.cluster.name, record));
    const saveIntent = (): Promise<void> => Promise.reject(new Error('a dry run has no intent to save'));
    return effectOf((await convergeObject(pass, object, live, { memory, mode: 'dry-run', saveIntent })).outcome);
  } catch (error) {
    if (isObjectFailure(error)) return { action: 'fail', reason: error.message };
    throw error;
  }
}

import pMap from 'p-map';
import { applyObject } from '../apply/apply.ts';
import { StatusError } from '../common/errors.ts';
import { chunked } from '../common/streams.ts';
import type { DiffResult, ObjectDiff } from '../contract/diff.ts';
import { readRecords, type ObjectRecord } from '../inventory/records.ts';
import { defines, identityOf } from '../manifests/manifests.ts';
import { applyInputFor, withoutSecretsInErrors } from './apply-input.ts';
import { isOwnedElsewhere } from './bundle-owners.ts';
import { isObjectFailure, type ReconcileContext } from './context.ts';
import { diffHooks } from './hooks/preview.ts';
import { locate, manifestFor, type LocatedObject } from './locate.ts';
import { CONCURRENCY, inInstallOrder } from './order.ts';
import { droppedObjects } from './prune/preview.ts';
import { readRecorded, type RecordedCopy } from './recorded.ts';
import { shownManifest } from './redaction.ts';
import { diffOf, type ExpectedChange } from './status.ts';

/**
 * Finds out by dry runs what applying a revision would do. It changes neither the cluster nor the records. `existing` is
 * the revision's number, if it is stored already.
 */
export async function diffBundle(context: ReconcileContext, deadline: number, existing?: number): Promise<DiffResult> {
  const { services, cluster, index } = context;
  const differences: ObjectDiff[] = [];
  const managed: DiffResult['managed'] = [];
  let unchanged = 0;
  for (const entries of chunked(inInstallOrder(index.entries, (entry) => entry).flat(), 100)) {
    if (services.now() > deadline)
      throw new StatusError('the bundle is too large to compare in the time that a job has');
    const objects = await pMap(entries, (entry) => locate(context, entry), { concurrency: CONCURRENCY });
    const [records, copyOf] = await Promise.all([
      readRecords(
        services.table,
        cluster.name,
        objects.map(({ id }) => id),
      ),
      readRecorded(context, objects),
    ]);
    const compare = async (object: LocatedObject): Promise<ObjectDiff[]> => {
      const change = await diffObject(context, object, records.get(object.id)?.value, await copyOf(object));
      if (change.action !== 'none') return [{ object: object.identity, ...change }];
      unchanged++;
      if (change.managedBy !== undefined) managed.push({ object: object.identity, managedBy: change.managedBy });
      return [];
    };
    differences.push(...(await pMap(objects, compare, { concurrency: CONCURRENCY })).flat());
  }
  const hooks = await diffHooks(context, existing, deadline);
  const failing = [...differences, ...hooks].some(({ action }) => action === 'fail');
  const leftOut = index.leftOut.map((entry) => ({ object: identityOf(entry), reason: entry.leftOut }));
  const dropped = await droppedObjects(context, failing, { differences, deadline });
  return {
    differences: [...differences, ...dropped],
    unchanged,
    leftOut,
    managed,
    ...(hooks.length > 0 && { hooks, newRevision: existing === undefined }),
  };
}

async function diffObject(
  context: ReconcileContext,
  object: LocatedObject,
  record: ObjectRecord | undefined,
  copy: RecordedCopy,
): Promise<ExpectedChange> {
  if (await isOwnedElsewhere(context, record)) return { action: 'fail', reason: 'another bundle owns it' };
  if (object.resource === undefined) {
    const comes =
      object.unserved &&
      [...context.index.entries, ...context.index.hooks].some((entry) => defines(entry, object.entry));
    return comes
      ? { action: 'create', after: await shownManifest(context, object, await manifestFor(context, object)) }
      : { action: 'fail', reason: object.problem };
  }
  try {
    const { outcome } = await withoutSecretsInErrors(context, object, async () =>
      applyObject({ ...(await applyInputFor(context, object, record, copy)), mode: 'dry-run' }),
    );
    return diffOf(outcome);
  } catch (error) {
    if (isObjectFailure(error)) return { action: 'fail', reason: error.message };
    throw error;
  }
}

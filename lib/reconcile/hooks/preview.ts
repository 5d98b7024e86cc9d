// What a revision's hooks would do, for `diff`. It writes nothing.
import { RejectedRequest } from '../../apply/errors.ts';
import { findBundle, findRevision } from '../../bundles/bundles.ts';
import type { HookIndexEntry } from '../../bundles/contents.ts';
import { StatusError } from '../../common/errors.ts';
import type { HookDiff } from '../../contract/diff.ts';
import { readPlacement } from '../../inventory/placements.ts';
import { readRecordsOf, type ObjectRecord } from '../../inventory/records.ts';
import { defines, kindId } from '../../manifests/manifests.ts';
import { isOwnedElsewhere } from '../bundle-owners.ts';
import { isObjectFailure, type ReconcileContext } from '../context.ts';
import { locate, manifestFor, type LocatedObject } from '../locate.ts';
import { explainCascade } from '../prune/preview.ts';
import { shownManifest } from '../redaction.ts';
import { installsAt } from '../rollout/progress.ts';
import { prepareCreation } from './creation.ts';
import { planClearance, reasonNeverToDelete, type ServedHook } from './deletion.ts';
import { failedUnstarted, plannedRuns, runAt, runsToAnEnd } from './runs.ts';

type ExpectedRun = Omit<HookDiff, 'object' | 'phase'>;

/** `existing` is the stored revision that is compared, if no new one would be made. Its hooks may have run already. */
export async function diffHooks(
  context: ReconcileContext,
  existing: number | undefined,
  deadline: number,
): Promise<HookDiff[]> {
  const { services, cluster, bundle, index } = context;
  const { table } = services;
  if (index.hooks.length === 0) return [];
  const [doc, current, recordOf] = await Promise.all([
    readPlacement(table, cluster.name, bundle),
    findBundle(table, bundle),
    readRecordsOf(table, cluster.name, index.hooks),
  ]);
  const stored = existing === undefined ? undefined : current && (await findRevision(table, current, existing));
  const progress = doc?.value.progress;
  if (stored?.rollout?.phase === 'Failed' || (progress?.done && progress.revision === existing)) return [];

  const { atOnce } = stored ?? context.desired;
  const runs = plannedRuns(index, { install: installsAt(doc?.value, existing), atOnce });
  const diffs: HookDiff[] = [];
  const earlier = new Map<HookIndexEntry, ExpectedRun>();
  for (const { entry, phase } of runs) {
    if (services.now() > deadline) throw new StatusError('the bundle has too many hooks to compare in a job');
    const run = existing === undefined ? undefined : runAt(recordOf(entry), { bundle, revision: existing, phase });
    if (run === 'past' || (run !== undefined && run.state !== 'waiting' && !failedUnstarted(run))) continue;
    const hook = await locate(context, entry);
    const first = earlier.get(entry);
    const expected = first ? expectAgain(context, entry, first) : await expect(context, hook, entry, recordOf(entry));
    earlier.set(entry, expected);
    diffs.push({ object: hook.identity, phase, ...expected });
  }
  return diffs;
}

async function expect(
  context: ReconcileContext,
  hook: LocatedObject,
  entry: HookIndexEntry,
  record: ObjectRecord | undefined,
): Promise<ExpectedRun> {
  if (await isOwnedElsewhere(context, record)) return { action: 'fail', reason: 'another bundle owns it' };
  const policies = reasonNeverToDelete(context, entry) === undefined ? entry.hook.deletePolicies : [];
  const deletedAfter = policies.filter((policy) => policy !== 'before-creation');
  try {
    if (hook.resource !== undefined) return await expectServed(context, { ...hook, entry }, record, deletedAfter);
    const comes =
      hook.unserved && [...context.index.entries, ...context.index.hooks].some((one) => defines(one, entry));
    if (!comes) return { action: 'fail', reason: hook.problem };
    return { action: 'run', deletedAfter, after: await shownManifest(context, hook, await manifestFor(context, hook)) };
  } catch (error) {
    if (isObjectFailure(error)) return { action: 'fail', reason: error.message };
    throw error;
  }
}

async function expectServed(
  context: ReconcileContext,
  hook: ServedHook,
  record: ObjectRecord | undefined,
  deletedAfter: HookDiff['deletedAfter'],
): Promise<ExpectedRun> {
  const clearance = await planClearance(context, hook, record);
  if (clearance.kind === 'refuse') return { action: 'fail', reason: clearance.reason };
  if (clearance.kind === 'leave') {
    return { action: 'keep', reason: clearance.reason, ...(clearance.uid === record?.uid && { deletedAfter }) };
  }
  const creation = await prepareCreation(context, hook);
  await creation.dryRun().catch((error: unknown) => {
    // The old object is still there, and its namespace, or a Pod's ServiceAccount, may be yet to come.
    const harmless = [404, 409, ...(kindId(hook.entry) === 'Pod' ? [403] : [])];
    if (!(error instanceof RejectedRequest && harmless.includes(error.code))) throw error;
  });
  const deletion = clearance.kind === 'delete' && { deletesFirst: true, ...explainCascade(context, clearance.cascade) };
  return { action: 'run', ...deletion, deletedAfter, after: await shownManifest(context, hook, creation.manifest) };
}

/** A hook of two phases meets, in the second, the object that it created in the first. */
function expectAgain(context: ReconcileContext, entry: HookIndexEntry, first: ExpectedRun): ExpectedRun {
  const { action, deletedAfter } = first;
  if (action !== 'run') return first;
  if (deletedAfter?.includes('succeeded')) return { action, deletedAfter };
  const isReplaced = entry.hook.deletePolicies.includes('before-creation');
  const reason = reasonNeverToDelete(context, entry) ?? (isReplaced ? undefined : 'its delete policy leaves it');
  if (reason === undefined) return { action, deletesFirst: true, deletedAfter };
  return { action: runsToAnEnd(entry) ? 'fail' : 'keep', reason: `its object of the earlier phase stays: ${reason}` };
}

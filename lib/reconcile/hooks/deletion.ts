// Decides whether a hook's object may be deleted. A delete policy stands in for `--prune`, and for no other consent.
import { applyObject } from '../../apply/apply.ts';
import { sendPatiently } from '../../apply/requests.ts';
import type { HookIndexEntry } from '../../bundles/contents.ts';
import { objectOptionsOf } from '../../bundles/object-options.ts';
import { healthOf } from '../../health/judge.ts';
import type { ObjectRecord } from '../../inventory/records.ts';
import { getIn, printJson, textIn } from '../../kube/json.ts';
import { missingConsent } from '../../manifests/guarded.ts';
import { hasHookAnnotation } from '../../manifests/hooks.ts';
import { CRD, kindId } from '../../manifests/manifests.ts';
import { applyInputFor, withoutSecretsInErrors } from '../apply-input.ts';
import { readActiveBundles } from '../bundle-owners.ts';
import type { ReconcileContext } from '../context.ts';
import type { ServedObject } from '../locate.ts';
import { errorOf, lookUp, type LiveObject } from '../prune/lookup.ts';
import { PrunePlan, type DeleteAction } from '../prune/plan.ts';
import { runsToAnEnd } from './runs.ts';

export type ServedHook = ServedObject & { entry: HookIndexEntry };

/** `changed` means that the object was deleted or replaced while it was being inspected. */
export type HookDeletion = DeleteAction | { kind: 'keep'; reason: string } | { kind: 'changed' };

/** What is to be done about an object that has the hook's name, before the hook can be created. */
export type Clearance =
  | DeleteAction
  | { kind: 'absent' | 'terminating' | 'changed' }
  /** It may not be deleted. It is `leave` if it needs no change, and the hook has then succeeded. */
  | { kind: 'leave' | 'refuse'; reason: string; uid: string };

export async function planClearance(
  context: ReconcileContext,
  hook: ServedHook,
  record: ObjectRecord | undefined,
): Promise<Clearance> {
  const live = await lookUp(context, hook.identity, runsToAnEnd(hook.entry) ? 'whole' : 'metadata');
  if (live === undefined) return { kind: 'absent' };
  if (getIn(live.object, 'metadata', 'deletionTimestamp')) return { kind: 'terminating' };
  const { uid } = live;
  const isOurs = record?.bundle === context.bundle && record.uid === uid;
  if (!isOurs && !hasHookAnnotation(live.object)) {
    const reason = 'an object of that name exists, which is no hook and which Tidemark did not create';
    return { kind: 'refuse', uid, reason: `${reason}: delete it, or rename the hook` };
  }
  const { deletePolicies } = hook.entry.hook;
  // A newer revision or a timeout came before the last run could be cleaned up.
  const hasFailed = runsToAnEnd(hook.entry) && healthOf(live.object).state === 'Degraded';
  const isLeftOver = isOurs && deletePolicies.includes(hasFailed ? 'failed' : 'succeeded');
  const deletion: HookDeletion =
    deletePolicies.includes('before-creation') || isLeftOver
      ? await planDeletion(context, hook, live, isOurs)
      : { kind: 'keep', reason: 'its delete policy lacks before-hook-creation (BeforeHookCreation in Argo CD)' };
  if (deletion.kind !== 'keep') return deletion;
  return !runsToAnEnd(hook.entry) && (await needsNoChange(context, hook, record))
    ? { kind: 'leave', uid, reason: `it matches its manifest, and is not created anew: ${deletion.reason}` }
    : { kind: 'refuse', uid, reason: `it exists already, and may not be deleted: ${deletion.reason}` };
}

/** What forbids deleting the hook's object, as far as the revision says. */
export function reasonNeverToDelete({ desired }: ReconcileContext, entry: HookIndexEntry): string | undefined {
  if (kindId(entry) === CRD) return 'a CRD is never deleted as a hook (remove the hook annotation to have it updated)';
  if (entry.keepMark !== undefined) return `it has ${entry.keepMark}`;
  if (objectOptionsOf(entry, desired.options)?.createOnly) return '--create-only names it';
  const guarded = missingConsent(entry, desired.options.allowDelete);
  return guarded && `pass --allow-delete ${guarded} to delete it`;
}

export async function planDeletion(
  context: ReconcileContext,
  { entry, identity }: ServedHook,
  { uid, object }: LiveObject,
  isOurs: boolean,
): Promise<HookDeletion> {
  const reason = reasonNeverToDelete(context, entry);
  if (reason !== undefined) return { kind: 'keep', reason };
  const { bundle, desired, index } = context;
  const options = { ...desired.options, prune: true, takeOver: desired.options.takeOver || isOurs };
  const record: ObjectRecord = { ...identity, bundle, uid, status: { state: 'InSync' } };
  const owners = [...(await readActiveBundles(context)).filter((one) => one.bundle !== bundle), { bundle, index }];
  const decision = await new PrunePlan(
    { ...context, asked: true, desired: { ...desired, options } },
    [record],
    owners,
  ).decide(record);
  if (decision.kind === 'transfer') return { kind: 'keep', reason: `the bundle ${decision.to} names it too` };
  if (decision.kind === 'release') return { kind: 'changed' };
  // Pruning reads only the metadata, and a Job's status says how to delete it.
  return decision.kind === 'delete' ? { ...decision, object: { ...object, ...decision.object } } : decision;
}

async function needsNoChange(
  context: ReconcileContext,
  hook: ServedHook,
  record: ObjectRecord | undefined,
): Promise<boolean> {
  const copy = { recorded: { kind: 'unknown', reason: 'the live object is compared' }, epoch: 0 } as const;
  const { outcome } = await withoutSecretsInErrors(context, hook, async () =>
    applyObject({ ...(await applyInputFor(context, hook, record, copy)), mode: 'dry-run' }),
  );
  return outcome.kind === 'unchanged';
}

/** Returns false if the object has changed since it was inspected, and may now have a keep mark. */
export async function deleteHookObject(
  { cluster, client }: ReconcileContext,
  { identity }: ServedHook,
  { path, uid, object }: DeleteAction,
): Promise<boolean> {
  // A Job that still runs goes only after its pods, so that two migrations never run side by side.
  const isActive = kindId(identity) === 'batch/Job' && Boolean(getIn(object, 'status', 'active'));
  const body = printJson({
    preconditions: { uid, resourceVersion: textIn(object, 'metadata', 'resourceVersion') },
    propagationPolicy: isActive ? 'Foreground' : 'Background',
  });
  const reply = await sendPatiently(client, { method: 'DELETE', path, body });
  if (reply.status >= 300 && reply.status !== 404 && reply.status !== 409) throw errorOf(cluster, identity, reply);
  return reply.status !== 409;
}

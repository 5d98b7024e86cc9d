// Whether `--recreate` may delete an object. The object and its cascade are protected as they are from pruning.
// lib/apply/recreate.ts has the other conditions, and does the deletion.
import type { RecreateInput } from '../apply/types.ts';
import type { JsonObject } from '../kube/json.ts';
import { missingConsent } from '../manifests/guarded.ts';
import { keepMarkOf } from '../manifests/keep-marks.ts';
import { readActiveBundles } from './bundle-owners.ts';
import type { ReconcileContext } from './context.ts';
import type { ServedObject } from './locate.ts';
import { summarize } from './prune/listings.ts';
import { PrunePlan } from './prune/plan.ts';
import { explainCascade } from './prune/preview.ts';

/** The objects of one check or diff share a plan, so that a namespace is listed once for all of them. */
const plans = new WeakMap<ReconcileContext, Promise<PrunePlan>>();

export function recreateInputFor(context: ReconcileContext, object: ServedObject): RecreateInput {
  const askedAt = commandTimeOf(context);
  return { consent: context.desired.options.allowDelete, askedAt, inspect: (live) => inspect(context, object, live) };
}

/** A diff shows what a command that was given now would do. */
function commandTimeOf({ askedAt, asked, services }: ReconcileContext): number | undefined {
  return askedAt ?? (asked ? services.now() : undefined);
}

async function inspect(
  context: ReconcileContext,
  { identity, entry }: ServedObject,
  live: JsonObject,
): ReturnType<RecreateInput['inspect']> {
  // A changed value of the cluster makes a new manifest too, but one that no diff has shown (P8).
  const shownAt = commandTimeOf(context) ?? context.desired.createdAt ?? 0;
  if (entry.valuesDigest !== undefined && (context.cluster.variablesChangedAt ?? 0) > shownAt) {
    return { hold: "a change to the cluster's values deletes nothing by itself; apply again to recreate it" };
  }
  if (entry.keepMark !== undefined) return { hold: `its manifest has ${entry.keepMark}` };
  const mark = keepMarkOf(live);
  if (mark !== undefined) return { hold: `it has ${mark}; remove that, then repeat the command` };
  const guarded = missingConsent(identity, context.desired.options.allowDelete);
  if (guarded !== undefined) return { hold: `apply with --allow-delete ${guarded} to delete it` };

  const plan = plans.get(context) ?? openPlan(context);
  plans.set(context, plan);
  const decision = await (await plan).decideCascade({ ...identity, defines: entry.defines }, summarize(identity, live));
  return 'reason' in decision ? { hold: decision.reason } : explainCascade(context, decision);
}

async function openPlan(context: ReconcileContext): Promise<PrunePlan> {
  const { bundle, index } = context;
  const others = (await readActiveBundles(context)).filter((other) => other.bundle !== bundle);
  return new PrunePlan(context, [], [...others, { bundle, index }]);
}

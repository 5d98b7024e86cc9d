// Gathers what the pure merge in lib/patch needs to know about an object, and runs it.
import { getIn, jsonEqual, type JsonObject } from '../kube/json.ts';
import { union, type Applied } from '../patch/applied.ts';
import { pathId, printPath, type Field } from '../patch/field.ts';
import { ignoredFields, scalePathOf } from '../patch/ignored-fields.ts';
import { merge, type MergeInput, type MergePlan } from '../patch/merge.ts';
import { ANY_CUSTOM, resolveNulls } from '../patch/nulls.ts';
import { prepare } from '../patch/prepare.ts';
import { managerOfRenamed, underNewSchema } from '../patch/schema-change.ts';
import { inferSchema, type Schema } from '../patch/schema.ts';
import { adderOf, inheritedFields, predecessorsOf } from './adoption.ts';
import { CONTESTED } from './contested.ts';
import { returnedFields } from './dropped-fields.ts';
import { mayBeCustom, publishedSchema } from './schemas.ts';
import { uidOf, type ApplyState } from './state.ts';
import { strictRules } from './strict.ts';
import { recheckWebhooks } from './webhooks.ts';

export interface PlannedPatch {
  input: MergeInput;
  plan: MergePlan;
}

export async function planPatch(state: ApplyState, live: JsonObject): Promise<PlannedPatch> {
  const mergeLive = async (): Promise<PlannedPatch> => {
    const input = await mergeInputFor(state, live);
    return { input, plan: merge(input) };
  };
  let planned = await mergeLive();
  // A comparison may use a schema that is minutes old. A write may not, since a CRD can change how its lists merge.
  if (planned.plan.edit && (await schemaFor(state, live, 'write')) !== planned.input.schema)
    planned = await mergeLive();

  // A difference that a webhook once made hides drift if that webhook has gone. Asking costs a dry run, so it is done
  // only when a user has asked for something, or when the known normalizations may be covering too much.
  const { rewritten, ambiguous, normalized } = planned.plan.report;
  const isInDoubt = ambiguous || (rewritten.size > 0 && (state.input.asked || planned.input.revised));
  if (!isInDoubt || state.webhooksChecked) return planned;
  const stillTrue = await recheckWebhooks(state, planned.input, planned.plan.report);
  if (stillTrue === undefined) return planned;
  state.webhooksChecked = true;
  state.noteNormalized(live, stillTrue);
  // Nobody edited the object, so the write that follows is not a repair.
  if (stillTrue.length < normalized.size && !ambiguous) state.cause = 'manifest';
  return mergeLive();
}

export async function mergeInputFor(state: ApplyState, live: JsonObject): Promise<MergeInput> {
  const { ignore, observe } = state.input;
  const { uid, handover, normalized } = state.lastApplied;
  const schema = await schemaFor(state, live, 'compare');
  const manifest = await resolvedManifest(state);
  const scalePath = scalePathOf(live, handover);
  const replicas = getIn(manifest, ...scalePath);
  const rescales = replicas !== undefined && !jsonEqual(replicas, getIn(live, ...scalePath));
  const autoscaled = rescales && (await state.isAutoscaled());
  const ignored = ignoredFields({ manifest, live, ignore, autoscaled, handover, scaler: state.scaler(live) });
  const isContested = (field: Field): boolean => state.contested.some(({ path }) => path === printPath(field.path));
  const { keys } = state.theirs(live);
  const predecessors = uid === uidOf(live) ? (state.lastApplied.predecessors ?? []) : predecessorsOf(live);
  const stage = uid !== undefined ? 'managing' : observe ? 'observing' : 'adopting';
  return {
    manifest,
    live,
    schema,
    applied: ourFields(state, live, schema),
    normalized: new Set(normalized?.uid === uidOf(live) ? normalized.pairs : []),
    predecessors,
    ignoredBecause: (field) => ignored(field) ?? (isContested(field) ? CONTESTED : undefined),
    addedBy: (field) => keys?.[pathId(field.path)] ?? adderOf(field, stage),
    renamedBy: managerOfRenamed(live),
    revised: state.cause === 'manifest' && !observe,
    conflicting: new Set(),
    strict: strictRules(state, { live, schema, predecessors }, (field) => ignored(field) !== undefined),
  };
}

/** The fields that the merge removes if the manifest no longer names them. */
function ourFields(state: ApplyState, live: JsonObject, schema: Schema): Applied {
  const { lastApplied } = state;
  const { observe } = state.input;
  if (lastApplied.uid === uidOf(live)) {
    const { applied = {} } = lastApplied;
    const current = state.cause === 'manifest' ? underNewSchema(applied, live, schema) : applied;
    return union(current, returnedFields(lastApplied, live, schema));
  }
  // Adopting an object takes over what `kubectl apply` put there. An observer does not take over from Helm, Argo CD or
  // Flux: what they applied includes their own labels, which would then show as drift.
  return union(lastApplied.applied, observe && state.otherTool(live) ? {} : inheritedFields(live, schema, !observe));
}

/** The manifest with only those nulls that this cluster would store. */
export async function resolvedManifest({ input, nulls }: ApplyState): Promise<JsonObject> {
  const { client, resource, manifest } = input;
  if (nulls === '') return manifest;
  if (nulls === undefined) return prepare(manifest);
  const schema = await publishedSchema(client, resource, 'compare');
  return resolveNulls(manifest, schema ?? (mayBeCustom(resource) ? ANY_CUSTOM : {}));
}

export async function schemaFor(
  { input }: ApplyState,
  live: JsonObject | undefined,
  purpose: 'compare' | 'write',
): Promise<Schema> {
  return (await publishedSchema(input.client, input.resource, purpose)) ?? inferSchema(live);
}

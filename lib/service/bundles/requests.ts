// The input of the use cases that change a bundle. These schemas are not in lib/contract because `BlobRefSchema` needs
// node:crypto.
import * as v from 'valibot';
import { NamespaceName } from '../../common/validate.ts';
import { Count, OptionsSchema, PruneLimitSchema, TargetSchema } from '../../contract/bundles.ts';
import { ClusterName } from '../../contract/clusters.ts';
import { GitSourceSchema } from '../../contract/git.ts';
import { MAX_DIFF_CLUSTERS } from '../../contract/jobs.ts';
import { isObject, type JsonObject } from '../../kube/json.ts';
import { HeaderSchema, MAX_OBJECTS } from '../../manifests/manifests.ts';
import { isVariable } from '../../manifests/variables.ts';
import { BlobRefSchema } from '../../wire/blob.ts';

const MAX_CHUNKS = 200;

const RevisionNumber = v.pipe(v.number(), v.safeInteger(), v.minValue(1));

/** Where the manifest came from, as `file:line`. Error messages quote it. */
const Source = v.pipe(v.string(), v.maxLength(4096));

/** Preconditions of one request. They are not stored with the revision. */
const GUARDS = { maxPrune: v.optional(PruneLimitSchema), ifRevision: v.optional(Count) };
export type Guards = v.InferOutput<v.ObjectSchema<typeof GUARDS, undefined>>;

/** A plan lists the prunes that are over this limit and does not refuse them, so that the client can ask its user. */
const ReportPrune = v.optional(PruneLimitSchema);

const SETTINGS = {
  target: TargetSchema,
  options: v.optional(OptionsSchema, {}),
  /** The namespace for namespaced objects whose manifests name none. */
  namespace: v.optional(NamespaceName, 'default'),
  ...GUARDS,
  message: v.optional(v.pipe(v.string(), v.maxLength(1000, 'is longer than 1000 characters'))),
};
export type BundleSettings = v.InferOutput<v.ObjectSchema<typeof SETTINGS, undefined>>;

function objectList<S extends v.GenericSchema>(item: S): v.GenericSchema<v.InferInput<S>[], v.InferOutput<S>[]> {
  return v.pipe(v.array(item), v.maxLength(MAX_OBJECTS, `a bundle has at most ${MAX_OBJECTS} objects`));
}

// The next three are the steps of an apply, in order. `UploadPlan` in contract/bundles.ts explains them.
export const PlanRequestSchema = v.strictObject({
  ...SETTINGS,
  reportPrune: ReportPrune,
  objects: objectList(
    v.object({
      ...HeaderSchema.entries,
      leftOut: v.optional(v.pipe(v.string(), v.maxLength(500))),
      variables: v.optional(v.array(v.pipe(v.string(), v.check(isVariable, 'is not a variable')))),
      source: Source,
    }),
  ),
});
export type PlanRequest = v.InferOutput<typeof PlanRequestSchema>;

export const ChunkRequestSchema = v.strictObject({
  base: v.optional(RevisionNumber),
  manifests: objectList(v.object({ source: Source, object: v.custom<JsonObject>(isObject, 'must be an object') })),
});
export type ChunkRequest = v.InferOutput<typeof ChunkRequestSchema>;

export const ApplyRequestSchema = v.strictObject({
  ...SETTINGS,
  git: v.optional(GitSourceSchema),
  /** The revision whose stored manifests this request reuses. */
  base: v.optional(RevisionNumber),
  /** The chunks that were uploaded for this request. */
  pieces: v.pipe(v.array(BlobRefSchema), v.maxLength(MAX_CHUNKS)),
  objects: objectList(v.object({ source: Source, digest: v.pipe(v.string(), v.regex(/^[\w-]{22}$/)) })),
});
export type ApplyRequest = v.InferOutput<typeof ApplyRequestSchema>;

export const RollbackRequestSchema = v.strictObject({ to: v.optional(RevisionNumber), ...GUARDS });
export type RollbackRequest = v.InferOutput<typeof RollbackRequestSchema>;

export const RollbackDiffRequestSchema = v.strictObject({
  ...RollbackRequestSchema.entries,
  /** Of the clusters that the revision targets, only these get a job. */
  clusters: v.optional(v.pipe(v.array(ClusterName), v.maxLength(MAX_DIFF_CLUSTERS))),
});
export type RollbackDiffRequest = v.InferOutput<typeof RollbackDiffRequestSchema>;

export const RollbackPlanRequestSchema = v.strictObject({ ...RollbackRequestSchema.entries, reportPrune: ReportPrune });
export type RollbackPlanRequest = v.InferOutput<typeof RollbackPlanRequestSchema>;

export const DeletionOptionsSchema = v.pick(OptionsSchema, ['prune', 'allowDelete', 'takeOver']);
export type DeletionOptions = v.InferOutput<typeof DeletionOptionsSchema>;

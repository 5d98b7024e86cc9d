import * as v from 'valibot';
import type { Revision } from '../bundles/bundles.ts';
import type { JsonObject } from '../kube/json.ts';
import { GUARDED_KINDS } from '../manifests/guarded.ts';
import { Count } from '../service/bundles/guards.ts';
import type { BlobRef } from '../wire/blob.ts';
import { ClusterName } from './clusters.ts';
import type { LeftOut } from './diff.ts';

export const TargetSchema = v.union([
  v.strictObject({ clusters: v.pipe(v.array(ClusterName), v.minLength(1), v.maxLength(100)) }),
  v.strictObject({ selector: v.pipe(v.string(), v.trim(), v.minLength(1), v.maxLength(1000)) }),
]);
export type Target = v.InferOutput<typeof TargetSchema>;

export const OptionsSchema = v.strictObject({
  observe: v.optional(v.boolean(), false),
  prune: v.optional(v.boolean(), false),
  allowDelete: v.optional(v.pipe(v.array(v.picklist(GUARDED_KINDS)), v.maxLength(10)), []),
  /** Manage objects that Helm, Argo CD or Flux manages. */
  takeOver: v.optional(v.boolean(), false),
  ignore: v.optional(v.pipe(v.array(v.pipe(v.string(), v.maxLength(500))), v.maxLength(100)), []),
});
export type Options = v.InferOutput<typeof OptionsSchema>;

/** Something that the current revision does, and the next one does not. */
export interface Ending {
  what: 'clusters' | 'selector' | 'observe' | 'writing' | 'ignore' | 'prune' | 'allowDelete' | 'takeOver' | 'objects';
  /** The clusters, rules or kinds, or the selector. */
  names?: string[];
  /** Follows the words "This revision". */
  message: string;
}

/** For each cluster. With both, a prune is over the limit only if it is more than both. */
export const PruneLimitSchema = v.pipe(
  v.strictObject({
    objects: v.optional(Count),
    percent: v.optional(v.pipe(v.number(), v.minValue(0), v.maxValue(100))),
  }),
  v.check(({ objects, percent }) => objects !== undefined || percent !== undefined, 'needs objects or percent'),
);
export type PruneLimit = v.InferOutput<typeof PruneLimitSchema>;

export interface LargePrune {
  cluster: string;
  count: number;
  message: string;
}

/** What a user should hear of a revision, apart from what it does to each object. */
export interface Notices {
  ends: Ending[];
  leftOut: LeftOut[];
  warnings: string[];
}

export type RevisionInfo = Omit<Revision, 'index' | 'namespaces' | 'confinedTo'>;

export interface Committed extends RevisionInfo, Notices {
  /** False when the current revision said all this already. */
  changed: boolean;
  /** For asking status whether the check that this queued has ended. */
  askedAt: number;
}

export interface RollbackPlan extends Preview {
  restores: number;
}

export interface RevisionPage {
  revisions: RevisionInfo[];
  /** Pass it as `before` for the next page. */
  next?: number;
}

export interface ManifestPage {
  revision: number;
  manifests: { object: JsonObject; leftOut?: string | undefined }[];
  /** Pass it as `from`, with `revision`, for the next page. */
  next?: number | undefined;
}

/** What a client needs to ask its user, before anything is stored. */
export interface Preview {
  ends: Ending[];
  /** Those over `reportPrune`. */
  prunes: LargePrune[];
}

/**
 * A bundle can outgrow one request, so it arrives in three steps:
 *
 *   plans      what each object is         →  refused, or the digests that the current revision (`base`) has
 *   pieces     the other manifests         →  a blob and their digests, for each request
 *   revisions  every digest, and the blobs →  one revision
 */
export interface UploadPlan extends Preview {
  base?: number | undefined;
  stored: string[];
}

export interface Uploaded {
  piece?: BlobRef | undefined;
  digests: string[];
}

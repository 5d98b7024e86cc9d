// lib/contract holds the API's request and reply types, which the server, the command and the page share. It may import
// only layers 0 and 1 (see docs/architecture.md), and nothing that needs a server or `node:*` at run time.
import * as v from 'valibot';
import type { JsonObject } from '../kube/json.ts';
import { GUARDED_KINDS } from '../manifests/guarded.ts';
import type { Identity } from '../manifests/manifests.ts';
import type { BlobRef } from '../wire/blob.ts';
import { ClusterName } from './clusters.ts';
import type { LeftOut } from './diff.ts';
import type { GitSource } from './git.ts';
import type { RevisionRanges } from './revision-ranges.ts';
import { RolloutOptionsSchema, type RolloutInfo } from './rollouts.ts';

export const Count = v.pipe(v.number(), v.safeInteger(), v.minValue(0));

/** The clusters that a bundle is for, by name or by a label selector. */
export const TargetSchema = v.union([
  v.strictObject({ clusters: v.pipe(v.array(ClusterName), v.minLength(1), v.maxLength(100)) }),
  v.strictObject({ selector: v.pipe(v.string(), v.trim(), v.minLength(1), v.maxLength(1000)) }),
]);
export type Target = v.InferOutput<typeof TargetSchema>;

function rules(longest: number): v.GenericSchema<string[]> {
  return v.pipe(v.array(v.pipe(v.string(), v.maxLength(longest))), v.minLength(1), v.maxLength(100));
}

export const MAX_HISTORY_LIMIT = 100;

export const OptionsSchema = v.strictObject({
  observe: v.optional(v.boolean(), false),
  prune: v.optional(v.boolean(), false),
  allowDelete: v.optional(v.pipe(v.array(v.picklist(GUARDED_KINDS)), v.maxLength(10)), []),
  /** Manage objects that Helm, Argo CD or Flux manages. */
  takeOver: v.optional(v.boolean(), false),
  ignore: v.optional(v.pipe(v.array(v.pipe(v.string(), v.maxLength(500))), v.maxLength(100)), []),
  // Each of the rest is absent when it is not used, as it is in the revisions of earlier releases.
  rollout: v.optional(RolloutOptionsSchema),
  /** Each is `KIND[/NAME]:CEL`. */
  healthyWhen: v.optional(rules(2500)),
  degradedWhen: v.optional(rules(2500)),
  substitute: v.optional(v.literal(true)),
  strict: v.optional(v.literal(true)),
  /** Each is `KIND[/NAME]`. */
  recreate: v.optional(rules(500)),
  createOnly: v.optional(rules(500)),
  /** How many earlier revisions an apply keeps. */
  revisionHistoryLimit: v.optional(v.pipe(Count, v.minValue(1), v.maxValue(MAX_HISTORY_LIMIT))),
});
export type Options = v.InferOutput<typeof OptionsSchema>;

type RolloutEnding = 'rollout' | 'stages' | 'soak' | 'manual' | 'rollbackOnFailure' | 'healthyWhen' | 'degradedWhen';

/** Something that the current revision does, and the next one does not. */
export interface Ending {
  what:
    | RolloutEnding
    | 'clusters'
    | 'selector'
    | 'observe'
    | 'writing'
    | 'ignore'
    | 'prune'
    | 'allowDelete'
    | 'takeOver'
    | 'objects'
    | 'substitute'
    | 'strict'
    | 'recreate'
    | 'createOnly'
    | 'revisionHistoryLimit';
  /** The clusters, rules, kinds or objects, or the selector. */
  names?: string[];
  /** The message completes a sentence that starts with "This revision". */
  message: string;
}

/** The limit applies to each cluster separately. If both numbers are given, a prune must exceed both to be over it. */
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

export interface RevisionInfo {
  bundle: string;
  number: number;
  action: 'apply' | 'rollback' | 'delete';
  target: Target;
  options: Options;
  /** How many objects the revision applies. */
  objects: number;
  /** The revision that a rollback went back to. */
  restores?: number;
  /** The revision whose failed rollout made this rollback, through `--rollback-on-failure`. */
  undoes?: number;
  rollout?: RolloutInfo | undefined;
  /** The message that its author gave with `-m`. */
  message?: string | undefined;
  /** A rollback has that of the revision that it restores. */
  git?: GitSource | undefined;
  author: string;
  createdAt: number;
}

export interface Committed extends RevisionInfo, Notices {
  /** False when the request matched the current revision, so that no new one was made. */
  changed: boolean;
  /** Pass this to the status route to learn whether the check that this commit queued has ended. */
  askedAt: number;
}

export interface RollbackPlan extends Preview {
  restores: number;
}

export interface RevisionPage {
  revisions: RevisionInfo[];
  /** The revisions that `--revision-history-limit` has deleted. */
  deleted?: RevisionRanges | undefined;
  /** Pass it as `before` for the next page. */
  next?: number;
}

export interface ManifestPage {
  revision: number;
  manifests: { object: JsonObject; leftOut?: string | undefined }[];
  /** Pass it as `from`, with `revision`, for the next page. */
  next?: number | undefined;
}

/** One manifest in two revisions, with Secrets' and redacted values hidden. It may be in only one of them. */
export interface ManifestChange {
  object: Identity;
  before?: JsonObject | undefined;
  after?: JsonObject | undefined;
  /** The fields whose hidden values differ, such as `data.password`. */
  hidden: string[];
}

export interface RevisionComparison {
  from: RevisionInfo;
  to: RevisionInfo;
  changes: ManifestChange[];
  /** At most this many more manifests differ. */
  remaining: number;
  /** Pass it as `start` for the next page. */
  next?: number | undefined;
}

/** What a client needs in order to ask its user for confirmation, before anything is stored. */
export interface Preview {
  ends: Ending[];
  /** The prunes that exceed the request's `reportPrune`. */
  prunes: LargePrune[];
}

/**
 * A bundle can be too large for one request, so the client sends it in three steps:
 *
 *   POST plans      the header of each object      →  the digests that the current revision (`base`) has already
 *   POST pieces     a chunk of the other manifests →  the chunk's blob and its digests (repeated for each chunk)
 *   POST revisions  every digest, and the blobs    →  the new revision
 */
export interface UploadPlan extends Preview {
  base?: number | undefined;
  stored: string[];
}

export interface Uploaded {
  /** The blob of the uploaded chunk. It is absent if every manifest was stored already. */
  piece?: BlobRef | undefined;
  digests: string[];
}

// This folder defines what a forwarder sends, and how batches, pages and blobs are encoded. The forwarder and the
// history store both use it, and it imports only common and kube.
//
// Each message is the detail of one EventBridge event, whose source names the cluster. Messages are a released format
// that older forwarders still send, so no member may be renamed or removed. That is why `shape` (an ApiResource) and
// `away` (a Disconnect) differ from the names of their types.
import * as v from 'valibot';
import { Time } from '../common/validate.ts';
import { MAX_REDACTION_RULES } from '../kube/redaction-rules.ts';
import { ResourceIdSchema, ResourceSchema } from '../kube/resource.ts';
import { VersionSchema } from '../kube/version.ts';
import { BlobRefSchema, MAX_PARTS, PART_BYTES } from './blob.ts';
import { CODEC, FORMAT } from './format.ts';

export const SOURCE_PREFIX = 'tidemark.cluster/';

/** The number of streams is limited because a heartbeat has a row for each. */
export const MAX_STREAMS = 5000;

/** The longest that a forwarder can claim to have held a change back, to send it in one batch with later ones. */
export const MAX_HELD_MS = 60_000;

const Count = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
const Bytes = v.pipe(v.string(), v.maxLength(Math.ceil(PART_BYTES / 3) * 4));

/** Identifies one form of a CRD. Its UID or its generation changes whenever its spec does. */
export const CrdIdSchema = v.object({ uid: v.string(), generation: Count });
export type CrdId = v.InferOutput<typeof CrdIdSchema>;

/** A baseline keeps this much of discovery and of the CRD, so that the stream stays readable after both are gone. */
const ApiResourceSchema = v.object({
  ...ResourceSchema.entries,
  /** The CRD that the objects were listed under. */
  crd: v.optional(CrdIdSchema),
  /** Present for a custom resource. */
  custom: v.optional(
    v.object({
      columns: v.array(
        v.object({
          name: v.string(),
          type: v.string(),
          jsonPath: v.string(),
          format: v.optional(v.string()),
          description: v.optional(v.string()),
          priority: v.optional(v.number()),
        }),
      ),
      /** JSON paths, such as `.spec.color`. */
      selectableFields: v.array(v.string()),
      listKind: v.optional(v.string()),
    }),
  ),
});
export type ApiResource = v.InferOutput<typeof ApiResourceSchema>;
export const CustomResourceSchema = ApiResourceSchema.entries.custom.wrapped;

const PageRefSchema = v.object({
  first: v.string(),
  last: v.string(),
  count: Count,
  ref: BlobRefSchema,
  /** The page's size before compression. The first release does not give it. */
  rawSize: v.optional(Count),
});
export type PageRef = v.InferOutput<typeof PageRefSchema>;

/**
 * A baseline's index: its pages in key order, each with its first and last key. It is stored as it was sent, and a
 * forwarder must not be able to point into the bucket.
 */
export const IndexSchema = v.array(
  v.object({ ...PageRefSchema.entries, pack: v.optional(v.never('is not for a forwarder to set')) }),
);

/** An interval in which no watch was open. Changes made during it were seen afterwards, and carry that later time. */
const DisconnectSchema = v.object({ from: Time, to: Time });
export type Disconnect = v.InferOutput<typeof DisconnectSchema>;

/**
 * Like a watch's BOOKMARK, this reports progress without a change. It says that the stream's last batch ended at `end`,
 * and that nothing happened from there up to `version` and up to `time`.
 */
const BookmarkSchema = v.object({
  end: VersionSchema,
  version: VersionSchema,
  time: Time,
  /** The stream's most recent disconnect interval. */
  away: v.optional(DisconnectSchema),
});
export type Bookmark = v.InferOutput<typeof BookmarkSchema>;

/** The problem reported for a stream that is still starting. It is ignored as soon as the stream has a head. */
export const NO_BASELINE_YET = 'its first baseline is not complete yet';

/** The problem reported for a resource that the user chose not to record. */
export const EXCLUDED = 'excluded by a flag';

const RuleSetId = v.pipe(v.string(), v.maxLength(64));

export const HeartbeatSchema = v.object({
  time: Time,
  everyMs: Count,
  /** The server's `/version`. */
  server: v.record(v.string(), v.string()),
  /** A bookmark for each connected stream. */
  streams: v.pipe(v.array(v.tuple([ResourceIdSchema, BookmarkSchema])), v.maxLength(MAX_STREAMS)),
  /** Resources, or whole groups as `group/*`, that are not being recorded, each with the reason. */
  problems: v.pipe(v.array(v.tuple([v.string(), v.string()])), v.maxLength(MAX_STREAMS)),
  /** Recorded resources that the cluster no longer has. */
  gone: v.pipe(v.array(ResourceIdSchema), v.maxLength(MAX_STREAMS)),
  /** The redaction rules that every stream now follows, and their kinds. A forwarder that knows of none leaves it out. */
  redaction: v.optional(
    v.object({
      id: RuleSetId,
      kinds: v.pipe(v.array(v.pipe(v.string(), v.maxLength(1000))), v.maxLength(MAX_REDACTION_RULES)),
    }),
  ),
});
export type Heartbeat = v.InferOutput<typeof HeartbeatSchema>;

const header = {
  format: v.literal(FORMAT),
  codec: v.literal(CODEC),
  epoch: v.pipe(Count, v.maxValue(999_999)),
};
const ofStream = {
  ...header,
  resource: ResourceIdSchema,
  ref: BlobRefSchema,
  /** The redaction rules that its objects were captured under, if there were any. */
  rules: v.optional(RuleSetId),
};

/** Without `bytes`, the blob that `ref` names is sent in `part` messages, which may arrive before or after this one. */
const inlineOrInParts = { ...ofStream, bytes: v.optional(Bytes) };

export const BusMessageSchema = v.variant('type', [
  v.object({ type: v.literal('part'), ...ofStream, n: v.pipe(Count, v.maxValue(MAX_PARTS - 1)), bytes: Bytes }),
  v.object({
    type: v.literal('batch'),
    ...inlineOrInParts,
    apiVersion: ResourceIdSchema,
    from: VersionSchema,
    to: VersionSchema,
    /** The most recent disconnect interval, in the first batch that follows it. */
    away: v.optional(DisconnectSchema),
    /** How long the first change was held back. Without this, a long window would look like a clock that is behind. */
    heldMs: v.optional(v.pipe(Count, v.maxValue(MAX_HELD_MS))),
  }),
  v.object({
    type: v.literal('baseline'),
    ...inlineOrInParts,
    version: VersionSchema,
    time: Time,
    /** The resource's discovery entry and, for a custom resource, what its CRD declares. */
    shape: ApiResourceSchema,
  }),
  v.object({ type: v.literal('heartbeat'), ...header, bytes: Bytes }),
]);
export type BusMessage = v.InferOutput<typeof BusMessageSchema>;
export type MessageOf<Type extends BusMessage['type']> = Extract<BusMessage, { type: Type }>;

// What a forwarder sends. Each message is the detail of one EventBridge event, whose source names the cluster.
import * as v from 'valibot';
import { Time } from '../common/validate.ts';
import { ResourceIdSchema, ResourceSchema } from '../kube/resource.ts';
import { VersionSchema } from '../kube/version.ts';
import { BlobRefSchema, MAX_PARTS, PART_BYTES } from './blob.ts';
import { CODEC, FORMAT } from './format.ts';

export const SOURCE_PREFIX = 'tidemark.cluster/';

/** Heartbeats hold a row for each. */
export const MAX_STREAMS = 5000;

const Count = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
const Bytes = v.pipe(v.string(), v.maxLength(Math.ceil(PART_BYTES / 3) * 4));

/** One of the two changes whenever a CRD's spec does. */
export const CrdIdSchema = v.object({ uid: v.string(), generation: Count });
export type CrdId = v.InferOutput<typeof CrdIdSchema>;

/** What a baseline keeps of discovery and of the CRD, so that the stream stays readable after both are gone. */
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

/** A snapshot's index: its pages in key order, each with its first and last key. */
export const IndexSchema = v.array(v.object({ first: v.string(), last: v.string(), count: Count, ref: BlobRefSchema }));
export type PageRef = v.InferOutput<typeof IndexSchema>[number];

/** A time in which no watch was open. What happened then was seen afterwards, and carries that later time. */
const DisconnectSchema = v.object({ from: Time, to: Time });
export type Disconnect = v.InferOutput<typeof DisconnectSchema>;

/** "After `end`, where my last batch ended, nothing happened up to `version` and up to `time`." */
const BookmarkSchema = v.object({
  end: VersionSchema,
  version: VersionSchema,
  time: Time,
  away: v.optional(DisconnectSchema),
});
export type Bookmark = v.InferOutput<typeof BookmarkSchema>;

/** The problem of a stream that is only starting. It is void as soon as the stream has a head. */
export const NO_BASELINE_YET = 'its first baseline is not complete yet';

/** The problem of a resource that the user chose not to record. */
export const EXCLUDED = 'excluded by a flag';

export const HeartbeatSchema = v.object({
  time: Time,
  everyMs: Count,
  /** The server's `/version`. */
  server: v.record(v.string(), v.string()),
  /** Connected streams. */
  streams: v.pipe(v.array(v.tuple([ResourceIdSchema, BookmarkSchema])), v.maxLength(MAX_STREAMS)),
  /** Resources, or whole groups as `group/*`, that are not being recorded, each with the reason. */
  problems: v.pipe(v.array(v.tuple([v.string(), v.string()])), v.maxLength(MAX_STREAMS)),
  /** Recorded resources that the cluster no longer has. */
  gone: v.pipe(v.array(ResourceIdSchema), v.maxLength(MAX_STREAMS)),
});
export type Heartbeat = v.InferOutput<typeof HeartbeatSchema>;

const header = {
  format: v.literal(FORMAT),
  codec: v.literal(CODEC),
  epoch: v.pipe(Count, v.maxValue(999_999)),
};
const ofStream = { ...header, resource: ResourceIdSchema, ref: BlobRefSchema };

/** Without `bytes`, the blob that `ref` names travels in parts, which may come before or after. */
const inlineOrInParts = { ...ofStream, bytes: v.optional(Bytes) };

export const BusMessageSchema = v.variant('type', [
  v.object({ type: v.literal('part'), ...ofStream, n: v.pipe(Count, v.maxValue(MAX_PARTS - 1)), bytes: Bytes }),
  v.object({
    type: v.literal('batch'),
    ...inlineOrInParts,
    apiVersion: ResourceIdSchema,
    from: VersionSchema,
    to: VersionSchema,
    away: v.optional(DisconnectSchema),
  }),
  v.object({
    type: v.literal('baseline'),
    ...inlineOrInParts,
    version: VersionSchema,
    time: Time,
    shape: ApiResourceSchema,
  }),
  v.object({ type: v.literal('heartbeat'), ...header, bytes: Bytes }),
]);
export type BusMessage = v.InferOutput<typeof BusMessageSchema>;
export type MessageOf<Type extends BusMessage['type']> = Extract<BusMessage, { type: Type }>;

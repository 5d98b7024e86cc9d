import * as v from 'valibot';
import { Time } from '../common/validate.ts';
import { VersionSchema } from '../kube/version.ts';
import { CrdIdSchema } from './messages.ts';

/** Where a forwarder resumes a stream: it watches from `version`, and its next batch starts at `end`. */
const StreamPositionSchema = v.object({
  resource: v.string(),
  apiVersion: v.string(),
  end: VersionSchema,
  version: VersionSchema,
  time: Time,
  /** The newest baseline's version, and for a custom resource the CRD that it was listed under. */
  baseline: v.optional(VersionSchema),
  crd: v.optional(CrdIdSchema),
});
export type StreamPosition = v.InferOutput<typeof StreamPositionSchema>;

/** Reading one stream by its name costs as much as listing about ten, so a forwarder asks for all past this many. */
export const MAX_NAMED_STREAMS = 6;

/** Tidemark's reply to a forwarder, which stores nothing itself. It says where to resume and acknowledges batches. */
export const PositionsSchema = v.object({
  epoch: v.optional(v.object({ epoch: v.number(), uid: v.string() })),
  /** The key for the digests that replace the values of Secrets, in base64. */
  digestKey: v.string(),
  /** The cluster's redaction rules, each as `KIND[/NAME]:PATH`. */
  redact: v.optional(v.array(v.string())),
  /** The time in the newest heartbeat that Tidemark has stored. */
  heardAt: v.optional(Time),
  streams: v.array(StreamPositionSchema),
  /** Resources of which bundles have had objects. */
  managed: v.optional(v.array(v.string()), []),
  /** The highest `heldMs` that `ingest` allows for. The first release knew none, and so gets no long windows. */
  maxHeldMs: v.optional(v.number(), 0),
});
export type Positions = v.InferOutput<typeof PositionsSchema>;

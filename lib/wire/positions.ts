import * as v from 'valibot';
import { Time } from '../common/validate.ts';
import { VersionSchema } from '../kube/version.ts';
import { CrdIdSchema } from './messages.ts';

/** Where a forwarder takes up a stream: it watches from `version`, and its next batch starts at `end`. */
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

/** All that a forwarder needs to know, since it keeps nothing itself. */
export const PositionsSchema = v.object({
  epoch: v.optional(v.object({ epoch: v.number(), uid: v.string() })),
  /** In base64. */
  digestKey: v.string(),
  heardAt: v.optional(Time),
  streams: v.array(StreamPositionSchema),
  /** Resources of which bundles have had objects. */
  managed: v.optional(v.array(v.string()), []),
});
export type Positions = v.InferOutput<typeof PositionsSchema>;

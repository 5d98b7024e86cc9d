// The request with which a forwarder opens an epoch. The reply of the positions route is in wire/positions.ts.
import * as v from 'valibot';

const Short = v.pipe(v.string(), v.maxLength(200));

/** `after` is the last epoch that the forwarder knows of, and `uid` is that of the cluster's `kube-system` namespace. */
export const EpochRequestSchema = v.object({ after: v.optional(v.number()), uid: Short, reason: Short });
export type EpochRequest = v.InferOutput<typeof EpochRequestSchema>;

import * as v from 'valibot';
import { MINUTE } from '../common/time.ts';

export const MAX_OUTAGE_REASON = 500;

/** A forwarder sends this to the API while its API server does not answer, about once in `everyMs`. */
export const OutageReportSchema = v.object({
  reason: v.pipe(v.string(), v.maxLength(MAX_OUTAGE_REASON)),
  everyMs: v.pipe(v.number(), v.minValue(0), v.maxValue(MINUTE)),
});
export type OutageReport = v.InferOutput<typeof OutageReportSchema>;

import * as v from 'valibot';
import { SECOND } from '../common/time.ts';
import { Name, NamespaceName } from '../common/validate.ts';

// An empty value, as from an unset shell variable, would otherwise select everything.
const Text = v.pipe(v.string(), v.trim(), v.nonEmpty('must not be empty'), v.maxLength(4096));
export const StampRuleRequestSchema = v.strictObject({
  resource: Text,
  namespace: v.optional(NamespaceName),
  selector: v.optional(Text),
  ownerKind: v.optional(Text),
  bundle: v.optional(Name),
  everyMs: v.pipe(v.number(), v.safeInteger(), v.minValue(SECOND, 'must be at least a second')),
});
export type StampRuleRequest = v.InferOutput<typeof StampRuleRequestSchema>;

/** A rule stamps the objects that match every condition that it gives. */
export interface StampRule {
  name: string;
  cluster: string;
  /** A resource's id. */
  resource: string;
  namespace?: string;
  selector?: string;
  ownerKind?: string;
  bundle?: string;
  everyMs: number;
  author: string;
  /** The last run that stamped an object, failed or was blocked. */
  lastRun?: StampRun;
}

export interface StampRun {
  time: number;
  stamped: number;
  failed: number;
  /** The first failure, or why nothing could be done. */
  problem?: string;
  /** Where the next run starts, if this one did not reach the end. */
  cursor?: string;
  /** The objects that are failing. Those that were not tried in this run count as `failed` too. */
  retries?: StampRetry[];
}

export interface StampRetry {
  key: string;
  uid: string;
  /** How many times in a row the stamp has failed. */
  attempts: number;
  /** The object is not tried again before this time. */
  at: number;
  problem: string;
}

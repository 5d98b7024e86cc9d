import * as v from 'valibot';
import { NamespaceName } from '../common/validate.ts';

const text = (most: number): v.GenericSchema<string> =>
  v.pipe(v.string(), v.nonEmpty('must not be empty'), v.maxLength(most));

export const PurgeRequestSchema = v.strictObject({
  /** As kubectl names it. */
  kind: text(600),
  name: text(500),
  /** For a namespaced kind, this defaults to `default`. */
  namespace: v.optional(NamespaceName),
  /** Without a path, every value but the object's identity is purged. */
  field: v.optional(text(1000)),
  dryRun: v.optional(v.boolean(), false),
});
export type PurgeRequest = v.InferOutput<typeof PurgeRequestSchema>;

export interface PurgeSubject {
  resource: string;
  kind: string;
  namespace?: string | undefined;
  name: string;
  field?: string | undefined;
}

export interface PurgeInfo extends PurgeSubject {
  /** Counted from 1 for each resource. */
  number: number;
  by: string;
  at: number;
  /**
   * Incomplete   The request broke off, and some epoch still shows the value. The next sync finishes it.
   * Erasing      The value is in no reply, and may still be stored.
   * Erased       It is not stored either.
   */
  state: 'Incomplete' | 'Erasing' | 'Erased';
}

export interface PurgeReply {
  cluster: string;
  subject: PurgeSubject;
  /** How many recorded versions have a value to hide. Unless `searchedAll` is set, older ones were not counted. */
  versions: number;
  searchedAll: boolean;
  /** The last resourceVersion that it covers. */
  upTo: string;
  /** What a purge cannot reach. */
  unreached: {
    /** The newest recorded version has a value or a copy to hide, so the live object has it too. */
    live: boolean;
    /** The revisions whose manifest of the object has such a value. */
    revisions: { bundle: string; revisions: number[] }[];
    /** All of it in sentences, with other objects and backups. */
    notes: string[];
  };
  /** Absent in a dry run. */
  purge?: PurgeInfo | undefined;
}

export function describePurged({ kind, namespace, name, field }: PurgeSubject): string {
  return `${field ?? 'every value'} of ${kind} ${namespace === undefined ? '' : `${namespace}/`}${name}`;
}

import type { Version } from '../kube/version.ts';
import type { Applied } from '../patch/applied.ts';
import type { HandoverDigests } from '../patch/ignored-fields.ts';

/**
 * What Tidemark knows of one object from its earlier writes. It does the job of kubectl's last-applied-configuration
 * annotation, but is stored in the table, and holds digests and field names in place of values. It is plain JSON.
 */
export interface LastApplied {
  /** The object that Tidemark created or adopted. It is absent until then. */
  uid?: string;
  /** The object that `--create-only` found in place of that one. It is the bundle's to prune, but was never adopted. */
  foundUid?: string;
  /** The digest of the manifest last applied, without its nulls. */
  manifest?: string;
  /** Its digest with its nulls, or empty if it has none. The first release dropped nulls, and did not set this. */
  nulls?: string;
  /** The fields of that manifest, and of every later one that may have been written. */
  applied?: Applied;
  /** Fields that recent manifests dropped, and that a late write could put back. */
  dropped?: DroppedFields[];
  /** A write was about to be sent, and its result is not known. */
  intent?: true;
  /** The manifest's values for the fields that a controller may take over, such as `replicas`. */
  handover?: HandoverDigests;
  /** As in `MergePolicy`. */
  predecessors?: string[];
  /** What the server made of the values that were sent: see `MergePolicy`. It holds only for the object with this uid. */
  normalized?: { uid: string; pairs: string[] };
  theirs?: SetByOthers;
  /** What the server warned of when the manifest with this digest was sent. */
  warnings?: { manifest: string; texts: string[] };
  /** Our last write. A copy from history that is older than this cannot be planned from. */
  written?: { epoch: string; version: Version };
  /**
   * A copy in history that is redacted, or in another apiVersion, cannot be compared with the manifest. This says
   * that the object was in sync, which still holds while the hash of the inputs is the same: see cached-outcome.ts.
   */
  inSync?: { inputHash: string; findings: FieldsLeftAlone };
  /** The object is a Job that the cluster removes once it has finished. */
  expires?: true;
  failure?: Failure;
  repairCounters?: RepairCounter[];
  recreation?: Recreation;
}

/** `--recreate` set out to delete the object with this uid, and the manifest has not been written since. */
export interface Recreation {
  /** A digest of the manifest and of the consent to delete. */
  inputHash: string;
  uid: string;
  /** Only a command that is given after this time asks again. */
  at: number;
  /** Why the deletion was held back. It then waits until a user asks again. */
  held?: string;
}

/** What others set in the object. It is kept here because managedFields forgets it after later writes. */
export interface SetByOthers {
  uid: string;
  /** The keys that they added to atomic maps, by `pathId`, with their managers. */
  keys?: Record<string, string>;
  /** The controller that last scaled the object. */
  scaler?: string;
}

export interface DroppedFields {
  fields: Applied;
  until: number;
}

/** The fields that were left alone, at most 20 of each kind. A path reads like `spec.containers[name=web].image`. */
export interface FieldsLeftAlone {
  /** Others set these, and the manifest does not name them. */
  extra: { path: string; manager: string }[];
  /** The manifest has another value for these, but they are someone else's to write. */
  yielded: { path: string; reason: string }[];
}

/** The last write failed. It is not tried again before `retryAt`, unless the inputs change. */
export interface Failure {
  /** A digest of the manifest and the object. */
  inputHash: string;
  count: number;
  code: number;
  message: string;
  retryAt: number;
  /** As in the outcome. */
  permanent?: true;
}

/** Counts the recent repairs of one field, to notice a fight with another controller: see contested.ts. */
export interface RepairCounter {
  path: string;
  manager: string;
  /** A digest of the difference that was last repaired. */
  pair?: string;
  /** How many times in a row that same difference was back straight after its repair. */
  echoes: number;
  /** The number of repairs as of `repairedAt`. It drains with time, like a leaky bucket. */
  level: number;
  repairedAt: number;
  /** How many times repairs were suspended. Each suspension lasts twice as long as the one before. */
  trips: number;
  /** The field is not repaired before this time. */
  retryAt: number;
}

type WithSituation<T> = Omit<T, 'inputHash'> & { situation: string };

/** The same under the names that the stored format has. */
interface LastAppliedJson extends Omit<
  LastApplied,
  'handover' | 'normalized' | 'repairCounters' | 'inSync' | 'failure'
> {
  lent?: LastApplied['handover'];
  settled?: LastApplied['normalized'];
  contests?: LastApplied['repairCounters'];
  inSync?: WithSituation<NonNullable<LastApplied['inSync']>>;
  failure?: WithSituation<Failure>;
}

export function printLastApplied(value: LastApplied): string {
  const { handover: lent, normalized: settled, repairCounters: contests, inSync, failure, ...same } = value;
  const stored = <T extends { inputHash: string }>({ inputHash, ...rest }: T): WithSituation<T> => ({
    situation: inputHash,
    ...rest,
  });
  const renamed = { lent, settled, contests, inSync: inSync && stored(inSync), failure: failure && stored(failure) };
  return JSON.stringify({ ...same, ...renamed } satisfies LastAppliedJson);
}

export function parseLastApplied(text: string): LastApplied {
  const { lent, settled, contests, inSync, failure, ...same } = JSON.parse(text) as LastAppliedJson;
  const read = <T extends { situation: string }>({
    situation,
    ...rest
  }: T): Omit<T, 'situation'> & { inputHash: string } => ({ inputHash: situation, ...rest });
  return {
    ...same,
    ...(lent && { handover: lent }),
    ...(settled && { normalized: settled }),
    ...(contests && { repairCounters: contests }),
    ...(inSync && { inSync: read(inSync) }),
    ...(failure && { failure: read(failure) }),
  };
}

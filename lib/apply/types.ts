import type { KubeClient } from '../kube/client.ts';
import type { JsonObject } from '../kube/json.ts';
import type { Redactor } from '../kube/redactor.ts';
import type { Resource } from '../kube/resource.ts';
import type { Version } from '../kube/version.ts';
import type { IgnoreRule } from '../patch/ignore.ts';
import type { Operation } from '../patch/operations.ts';
import type { LastApplied, FieldsLeftAlone } from './last-applied.ts';

/** What history holds of one object. `version` is the stream's watermark. */
export type Recorded =
  { kind: 'found'; object: JsonObject; version: Version } | { kind: 'absent'; version: Version } | { kind: 'unknown' };

export interface ApplyInput {
  client: KubeClient;
  /** The object's resource, at the manifest's apiVersion. */
  resource: Resource;
  /** The result of `prepare`, with nulls kept. It has `metadata.namespace` exactly when the resource is namespaced. */
  manifest: JsonObject;
  /** What the previous call for this object returned, or saved as its intent. */
  lastApplied: LastApplied | undefined;
  /** History's copy of the object. It takes the place of a GET. */
  recorded: Recorded;
  /** The cluster's epoch. resourceVersions from two epochs cannot be compared. */
  epoch: string | number;
  /** All the bundle's ignore rules. Those for other objects are skipped. */
  ignore: readonly IgnoreRule[];
  /** Whether a HorizontalPodAutoscaler targets the object. Finding out costs a read, so it is asked only when `replicas` differs. */
  autoscaled: () => Promise<boolean>;
  mode: 'write' | 'dry-run';
  /** The bundle only observes. Its dry run asks whether the object differs, and not what adopting it would write. */
  observe?: boolean;
  /** A user has just applied the bundle or asked for a diff, so what webhooks do to the object is learned again. */
  asked?: boolean | undefined;
  /** If the last write failed, try again now and do not wait for its backoff to end. */
  retry?: boolean;
  /** Take the object over even if Helm, Argo CD or Flux manages it. */
  takeOver: boolean;
  /** Also remove what people added by hand, but for the labels and annotations with these keys. */
  strict?: { keptKeys: readonly string[] } | undefined;
  /** Delete the object and create it again if its change is refused as immutable. */
  recreate?: RecreateInput | undefined;
  /** Write the object only if it is absent. */
  createOnly?: boolean | undefined;
  /** It is set if a redaction rule is about the object. */
  redactor?: Redactor | undefined;
  now: number;
  /** Stores the last-applied state durably before a write. If it throws, nothing is written. A dry run never calls it. */
  saveIntent: (lastApplied: LastApplied, verb: 'create' | 'patch' | 'delete') => Promise<void>;
}

export interface RecreateInput {
  /** The kinds that the user lets a deletion take. What was held back is looked at again when these change. */
  consent: string[];
  /** When a user gave the command that is being carried out. In a rollout, that takes many checks. */
  askedAt?: number | undefined;
  /** Says why the object must not be deleted, or else what would go with it. It is the last step before the deletion. */
  inspect: (live: JsonObject) => Promise<{ hold: string } | TakenAlong>;
}

/** What Kubernetes would delete along with an object, in words and as a list. */
export interface TakenAlong {
  reason?: string | undefined;
  cascade?: { apiVersion: string; kind: string; namespace?: string | undefined; name: string }[] | undefined;
}

/** What a write did or would do. A Secret's values, and redacted ones, are masked throughout. */
export interface AppliedChange {
  /** Exactly what was sent, guards included. It is empty when the object had to be sent whole, in a PUT. */
  patch: Operation[];
  /** The size of the request's body. */
  bytes: number;
  /** The first 20 paths that differed. */
  fields: string[];
  /** The object without its status and the server's metadata, for a readable diff. */
  before: JsonObject;
  after: JsonObject;
  /** `drift` means that this manifest had been applied before, and someone changed the object since. */
  cause: 'manifest' | 'drift';
  /** The resourceVersion that the patch was computed from. */
  from: Version;
  /** Why the object is still not in sync: the server would not let `--strict` remove something. */
  shortfall?: string | undefined;
}

export type Outcome = (
  | ({ kind: 'unchanged'; version: Version } & FieldsLeftAlone)
  | { kind: 'created'; after: JsonObject; cause: AppliedChange['cause']; version: Version }
  | ({ kind: 'patched'; version: Version } & AppliedChange & FieldsLeftAlone)
  | { kind: 'would-create'; after: JsonObject }
  | ({ kind: 'would-patch' } & AppliedChange & FieldsLeftAlone)
  /** The object would be deleted and created again, since its `fields` cannot be changed. */
  | ({ kind: 'would-recreate' } & Pick<AppliedChange, 'fields' | 'before' | 'after'> & TakenAlong)
  /**
   * `code` is the server's status. A call before `retryAt` sends nothing, unless the manifest or the object has changed.
   * `permanent` means that the server found a built-in kind's manifest invalid, so that waiting will not help.
   */
  | { kind: 'failed'; message: string; code: number; retryAt: number; permanent?: true }
  /** Someone keeps undoing the repairs of `fields`. With `deleted`, someone keeps deleting the whole object. */
  | { kind: 'contested'; manager: string; fields: string[]; retryAt: number; deleted: boolean }
  /** The object has the annotation `tidemark.dev/paused`. */
  | { kind: 'paused' }
  /** Another tool manages the object. */
  | { kind: 'refused'; tool: string; message: string }
  /** The object is being deleted, and is created again once it is gone. */
  | { kind: 'terminating' }
  /** A Job ran, and the cluster removed it when its TTL ended. It counts as in sync. */
  | { kind: 'finished' }
) & {
  /** The server's warnings about this manifest. For a Secret their text is withheld. */
  warnings?: string[];
  /** The other tool that manages an observed object. */
  managedBy?: string;
};

export interface ApplyResult {
  outcome: Outcome;
  /** The last-applied state that the caller must store. It is undefined if the stored one is still right. */
  toStore: LastApplied | undefined;
}

import type { KubeClient } from '../kube/client.ts';
import type { JsonObject } from '../kube/json.ts';
import type { Resource } from '../kube/resource.ts';
import type { Version } from '../kube/version.ts';
import type { IgnoreRule } from '../patch/ignore.ts';
import type { Operation } from '../patch/operations.ts';
import type { Findings, LastApplied } from './last-applied.ts';

export type { Findings };

/** What history holds of one object. `version` is the stream's watermark. */
export type Recorded =
  { kind: 'found'; object: JsonObject; version: Version } | { kind: 'absent'; version: Version } | { kind: 'unknown' };

export interface ConvergeInput {
  client: KubeClient;
  /** At the manifest's apiVersion. */
  resource: Resource;
  /** The result of `prepare` with nulls kept, and with `metadata.namespace` set if, and only if, the resource is namespaced. */
  manifest: JsonObject;
  /** What the last call returned or saved for this object. */
  memory: LastApplied | undefined;
  live: Recorded;
  /** The cluster's epoch. Versions remembered in another epoch are not compared with this one's. */
  epoch: string | number;
  /** All the bundle's rules: those for other objects are skipped. */
  ignore: readonly IgnoreRule[];
  /** Whether a HorizontalPodAutoscaler targets the object. Asked only when `replicas` differs. */
  autoscaled: () => Promise<boolean>;
  mode: 'write' | 'dry-run';
  /** The bundle only observes, so the dry run asks whether the object differs, and not what adopting it would write. */
  observe?: boolean;
  /** A user has just applied the bundle or asked for a diff, so what webhooks do to the object is learned again. */
  asked?: boolean | undefined;
  /** Take the object over even if Helm, Argo CD or Flux manages it. */
  force: boolean;
  now: number;
  /** Stores the memory durably, before a write. If it throws, nothing is written. Never called in a dry run. */
  saveIntent: (memory: LastApplied) => Promise<void>;
}

/** What a write did or would do. A Secret's values are masked throughout. */
export interface AppliedChange {
  /** Exactly what was sent, guards included. Empty when the object had to be sent whole, in a PUT. */
  patch: Operation[];
  /** The size of the request's body. */
  bytes: number;
  /** The paths that differed, cut off at 20. */
  fields: string[];
  /** Without status and the server's metadata, for a readable diff. */
  before: JsonObject;
  after: JsonObject;
  /** `drift` when the manifest had been applied before, and someone changed the object. */
  cause: 'manifest' | 'drift';
  /** The resourceVersion that the patch was computed from. */
  from: Version;
}

/** What may come with any outcome. */
export interface Remarks {
  /** The server's warnings about this manifest. Never a Secret's. */
  warnings?: string[];
  /** The other tool that manages an observed object. */
  managedBy?: string;
}

export type Outcome = Result & Remarks;

type Result =
  | ({ kind: 'unchanged'; version: Version } & Findings)
  | { kind: 'created'; after: JsonObject; cause: AppliedChange['cause']; version: Version }
  | ({ kind: 'patched'; version: Version } & AppliedChange & Findings)
  | { kind: 'would-create'; after: JsonObject }
  | ({ kind: 'would-patch' } & AppliedChange & Findings)
  /** `code` is the server's status. A call before `retryAt` sends nothing unless the manifest or the object changed. */
  | { kind: 'failed'; message: string; code: number; retryAt: number }
  /** With `deleted`, it is the object that keeps being deleted, and no field is at fault. */
  | { kind: 'contested'; manager: string; fields: string[]; retryAt: number; deleted: boolean }
  /** By the annotation `tidemark.dev/paused`. */
  | { kind: 'paused' }
  /** Another tool manages the object. */
  | { kind: 'refused'; tool: string; message: string }
  /** It is being deleted, and is created again once it is gone. */
  | { kind: 'terminating' }
  /** A Job that ran and was removed by its TTL. It counts as in sync. */
  | { kind: 'finished' };

export interface Converged {
  outcome: Outcome;
  /** The very value that was passed in, if there is nothing new to store. */
  memory: LastApplied | undefined;
}

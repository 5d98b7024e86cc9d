import type { Version } from '../kube/version.ts';
import type { HookPhase } from '../manifests/hooks.ts';

/**
 * A hook's latest run in one cluster, which its record holds. reconcile/hooks/run-hook.ts moves it through its states:
 *
 *   waiting ─▶ creating ─▶ running ─▶ succeeded or failed
 */
export interface HookRun {
  bundle: string;
  revision: number;
  phase: HookPhase;
  /** While it is `waiting`, its object has surely not been created. While it is `creating`, that is not known. */
  state: 'waiting' | 'creating' | 'running' | 'succeeded' | 'failed';
  reason: string;
  /** The request that creates its object. This is stored before that is sent. */
  request?: HookRequest | undefined;
  /** The object of this run. */
  uid?: string | undefined;
  /** History shows the object only from this version on. */
  created?: { epoch: number; version: Version } | undefined;
  /** Its delete policy has been carried out, or could not be for a reason that `reason` gives. */
  cleanedUp?: true | undefined;
}

export interface HookRequest {
  /** The object gets this as an annotation, by which it is known again if the reply is lost. */
  id: string;
  sentAt: number;
  /** Where history stood. It is absent if the kind was not being recorded. */
  history?: { epoch: number; baseline: Version; version: Version } | undefined;
}

import type { Log } from '../common/log.ts';
import { SECOND } from '../common/time.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Bus } from '../wire/bus.ts';
import type { Control } from './control.ts';
import type { ResourceSelection } from './selection.ts';

export interface Intervals {
  heartbeatMs: number;
  /** How long changes are gathered into one batch. On AWS each batch is billed. */
  windowMs: number;
  /** How long what was sent may stay unrecorded before it is sent again. */
  ackTimeoutMs: number;
  /** How long a watch lasts. The server sends a bookmark just before its end, so an idle stream lags by this much. */
  watchSeconds: number;
}

/**
 * The batching window for a resource of which a bundle has had objects. It is short because a repair may be waiting.
 */
export const MANAGED_WINDOW_MS = 250;

const BEHIND_AT_HEARTBEATS = 2;
const MAX_WINDOW_MS = 3 * SECOND;

export function isBehind(unheardHeartbeats: number): boolean {
  return unheardHeartbeats >= BEHIND_AT_HEARTBEATS;
}

/** A batch costs `ingest` about the same whatever its size, so it gets fewer and larger ones while it is behind. */
export function minWindowFor(unheardHeartbeats: number): number {
  return isBehind(unheardHeartbeats) ? Math.min(unheardHeartbeats * SECOND, MAX_WINDOW_MS) : 0;
}

export const AWS_INTERVALS: Intervals = {
  heartbeatMs: 30 * SECOND,
  windowMs: SECOND,
  ackTimeoutMs: 45 * SECOND,
  watchSeconds: 30,
};
export const LOCAL_INTERVALS: Intervals = {
  heartbeatMs: SECOND,
  windowMs: 250,
  ackTimeoutMs: 10 * SECOND,
  watchSeconds: 5,
};

export interface ForwarderSettings {
  cluster: string;
  client: KubeClient;
  control: Control;
  bus: Bus;
  selection: ResourceSelection;
  intervals: Intervals;
  log: Log;
}

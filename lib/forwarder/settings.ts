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
  /** How far that window may grow while the cluster is busy. See windows.ts. */
  maxWindowMs: number;
  /** How long what was sent may stay unrecorded before it is sent again. */
  ackTimeoutMs: number;
  /** How long a watch lasts. The server sends a bookmark just before its end, so an idle stream lags by this much. */
  watchSeconds: number;
}

const BEHIND_AT_HEARTBEATS = 2;

export function isBehind(unheardHeartbeats: number): boolean {
  return unheardHeartbeats >= BEHIND_AT_HEARTBEATS;
}

export const AWS_INTERVALS: Intervals = {
  heartbeatMs: 30 * SECOND,
  windowMs: SECOND,
  maxWindowMs: 20 * SECOND,
  ackTimeoutMs: 45 * SECOND,
  watchSeconds: 30,
};
export const LOCAL_INTERVALS: Intervals = {
  heartbeatMs: SECOND,
  windowMs: 250,
  maxWindowMs: 250,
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

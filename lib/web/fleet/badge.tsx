import type { VNode } from 'preact';
import type { ClusterReport } from '../../contract/clusters.ts';
import type { ClusterStatus, SyncState } from '../../contract/status.ts';
import type { HealthState } from '../../health/health.ts';
import { Icon, type IconName } from '../icons.tsx';

type AnyState = SyncState | HealthState | ClusterReport['state'];
export type BadgeLook = [label: string, tone: string, icon: IconName];

const BADGES: Record<AnyState, BadgeLook> = {
  InSync: ['In sync', 'good', 'good'],
  Pending: ['Pending', 'plain', 'wait'],
  Paused: ['Paused', 'plain', 'pause'],
  Drifted: ['Drifted', 'warn', 'warn'],
  Contested: ['Contested', 'warn', 'warn'],
  Failed: ['Failed', 'bad', 'close'],
  Unknown: ['Unknown', 'warn', 'unknown'],
  Healthy: ['Healthy', 'good', 'good'],
  Unjudged: ['Unjudged', 'plain', 'minus'],
  Progressing: ['Progressing', 'plain', 'wait'],
  Degraded: ['Degraded', 'bad', 'warn'],
  Recording: ['Recording', 'good', 'good'],
  Silent: ['Silent', 'bad', 'warn'],
  NeverConnected: ['Never connected', 'plain', 'wait'],
};

export function labelOf(state: AnyState): string {
  return BADGES[state][0];
}

export function Badge({ state }: { state: AnyState }): VNode {
  return badgeOf(BADGES[state]);
}

/** It stands beside a sync state, which can be `Unknown` too. */
export function HealthBadge({ health }: { health: HealthState }): VNode {
  const [, tone, icon] = BADGES[health];
  return badgeOf([healthLabelOf(health), tone, icon]);
}

export function healthLabelOf(health: HealthState): string {
  return health === 'Unknown' ? 'Health unknown' : labelOf(health);
}

/** A bundle's state in one cluster. Where its rollout has halted, a calm state would suggest that waiting helps. */
export function PlacementBadge({ state, rollout }: Pick<ClusterStatus, 'state' | 'rollout'>): VNode {
  const isHalted = rollout?.state === 'Halted' && (state === 'Pending' || state === 'InSync');
  return badgeOf(isHalted ? ['Halted', 'bad', 'close'] : BADGES[state]);
}

export function badgeOf([label, tone, icon]: BadgeLook): VNode {
  return (
    <span class={`badge ${tone}`}>
      <Icon name={icon} />
      {label}
    </span>
  );
}

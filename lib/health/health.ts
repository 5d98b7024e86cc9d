// lib/health says how an object is doing, from the object alone. This file imports nothing, since the page imports it.

export type HealthState = 'Healthy' | 'Unjudged' | 'Progressing' | 'Degraded' | 'Unknown';

export interface Health {
  state: HealthState;
  /** One line of bounded length. */
  reason: string;
}

const WORST_FIRST: HealthState[] = ['Degraded', 'Unknown', 'Progressing', 'Unjudged'];

export function worstHealth(states: HealthState[]): HealthState {
  return WORST_FIRST.find((state) => states.includes(state)) ?? 'Healthy';
}

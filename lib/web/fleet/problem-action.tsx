import type { VNode } from 'preact';
import { PauseButton, PromoteButton, ResumeButton, RollbackButton } from '../actions/buttons.tsx';
import type { FleetProblem } from './problem-kinds.ts';

/** The action that fits a problem, if there is one and the token may take it. */
export function ProblemAction({ kind, status, pause }: Pick<FleetProblem, 'kind' | 'status' | 'pause'>): VNode | null {
  if (pause !== undefined) return <ResumeButton pause={pause} status={status} />;
  if (status === undefined) return null;
  if (kind === 'Awaiting promotion' || kind === 'Rolling out') return <PromoteButton status={status} />;
  if (kind === 'Rollout failed' || kind === 'Failed' || kind === 'Degraded') return <RollbackButton status={status} />;
  return kind === 'Contested' ? <PauseButton status={status} /> : null;
}

// The words that the text and Markdown forms of a diff share.
import type { DiffResult, ObjectDiff } from '../../contract/diff.ts';
import type { StartedJob } from '../../contract/jobs.ts';
import type { Colour } from '../output.ts';
import { countHooks } from './diff-hooks.ts';

export type ClusterDiff = Omit<StartedJob, 'id'> & (DiffResult | { error: string });

export const ACTIONS: Record<ObjectDiff['action'] | 'recreate', { what: string; counted: string; colour: Colour }> = {
  create: { what: 'will be created', counted: 'to create', colour: 'green' },
  patch: { what: 'will be changed', counted: 'to change', colour: 'cyan' },
  recreate: { what: 'will be deleted', counted: 'to recreate', colour: 'red' },
  delete: { what: 'will be deleted', counted: 'to delete', colour: 'red' },
  keep: { what: 'is no longer in the bundle, and will be left running', counted: 'left running', colour: 'yellow' },
  skip: { what: 'will be skipped', counted: 'skipped', colour: 'yellow' },
  fail: { what: 'will fail', counted: 'failing', colour: 'red' },
};

export function actionOf({ action, recreate }: ObjectDiff): keyof typeof ACTIONS {
  return recreate ? 'recreate' : action;
}

export function describeDiffCounts(diff: DiffResult): string {
  const counts = Object.entries(ACTIONS).flatMap(([action, { counted }]) => {
    const count = diff.differences.filter((difference) => actionOf(difference) === action).length;
    return count === 0 ? [] : `${count} ${counted}`;
  });
  return [...counts, ...countHooks(diff), `${diff.unchanged} unchanged`].join(', ');
}

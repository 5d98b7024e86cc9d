// What the page calls a change, its time and its author.
import { describeUser, type ChangeUser, type ObjectChange } from '../../contract/changes.ts';
import { fullName, localTime, preciseTime } from '../format.ts';

export const CHANGE_TYPES = {
  modified: 'Changed',
  created: 'Created',
  deleted: 'Deleted',
  drift: 'Drift',
  repair: 'Repair',
  applied: 'Applied',
  folded: 'By a controller',
} as const;
export type ChangeType = keyof typeof CHANGE_TYPES;

export function changeTypeOf({ action, drift, write }: ObjectChange): ChangeType {
  if (action === 'deleted') return 'deleted';
  if (drift) return 'drift';
  if (write) return write.cause === 'repair' ? 'repair' : 'applied';
  return action === 'modified' ? 'modified' : 'created';
}

export function titleOf(change: ObjectChange): string {
  const { action, drift } = change;
  if (action === 'existing') return 'First seen';
  if (action === 'replaced') return 'Replaced';
  return action === 'deleted' && drift ? 'Deleted (drift)' : CHANGE_TYPES[changeTypeOf(change)];
}

/** Gives `between 2026-12-25 03:00:00 and 03:10:02`, or undefined if the change has an exact time. */
export function spanOf({ earliest, time }: ObjectChange): string | undefined {
  if (earliest === undefined) return undefined;
  const [from, to] = [localTime(earliest), localTime(time)];
  return `between ${from} and ${to.slice(0, 10) === from.slice(0, 10) ? to.slice(11) : to}`;
}

/** Such as `by ann`, `by probably ann` or `by root as ann`. */
export function byUser(user: ChangeUser | undefined): string | undefined {
  return user && `by ${describeUser(user)}`;
}

export function describeChange(change: ObjectChange): string {
  const what = `${titleOf(change)}: ${change.kind} ${fullName(change)} ${spanOf(change) ?? `at ${preciseTime(change.time)}`}`;
  const managers = change.managers.length > 0 && `written by ${change.managers.join(', ')}`;
  return [what, byUser(change.user), managers].filter(Boolean).join(', ');
}

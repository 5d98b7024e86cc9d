import type { Cause } from '../patch/conflicts.ts';

/** The server has no one code or word for "this cannot be changed". These are the ways in which it says so. */
const UNCHANGEABLE = new RegExp(
  [
    'immutable',
    'updates to .{1,300} are forbidden',
    'may not (change|be changed)',
    'cannot change roleRef',
    'failed rule: (self == oldSelf|oldSelf == self)$',
  ].join('|'),
);

const QUOTED = /"[^"\\]*(?:\\.[^"\\]*)*"/g;

/**
 * Whether the server refuses a change that a new object could have. A patch for the wrong uid is also told that "field
 * is immutable", so nothing in `metadata` counts. Nor do the words of a value that the message quotes.
 */
export function isImmutableChange({ field, message }: Cause): boolean {
  return field !== '' && !/^metadata\b/.test(field) && UNCHANGEABLE.test(message.replace(QUOTED, '""'));
}

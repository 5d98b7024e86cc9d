import type { Redactor } from '../kube/redactor.ts';
import type { Operation } from '../patch/operations.ts';
import type { Outcome } from './types.ts';

/** The outcome without the values that a redaction rule hides. The server's own words were withheld on arrival. */
export function redactOutcome(outcome: Outcome, redactor: Redactor | undefined): Outcome {
  if (!redactor?.hasValues) return outcome;
  const inText = (text: string): string => redactor.inText(text);
  const inPaths = <T extends { path: string }>(all: T[]): T[] => all.map((one) => ({ ...one, path: inText(one.path) }));
  const hidden = { ...outcome };
  if ('before' in hidden) hidden.before = redactor.inObject(hidden.before);
  if ('after' in hidden) hidden.after = redactor.inObject(hidden.after);
  if ('patch' in hidden) hidden.patch = inPatch(hidden.patch, redactor);
  if ('fields' in hidden) hidden.fields = hidden.fields.map(inText);
  if ('extra' in hidden) [hidden.extra, hidden.yielded] = [inPaths(hidden.extra), inPaths(hidden.yielded)];
  if ('message' in hidden) hidden.message = inText(hidden.message);
  if ('shortfall' in hidden) hidden.shortfall &&= inText(hidden.shortfall);
  return hidden;
}

function inPatch(patch: readonly Operation[], redactor: Redactor): Operation[] {
  const values = redactor.inParts(patch.map((one) => (one.op === 'remove' ? null : one.value)));
  return patch.map((one, i) => (one.op === 'remove' ? one : { ...one, value: values[i] ?? null }));
}

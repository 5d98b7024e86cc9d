import * as v from 'valibot';
import { StatusError } from './errors.ts';

/** Validates outside input. The error names `what` and the field at fault. */
export function validate<S extends v.GenericSchema>(schema: S, input: unknown, what: string): v.InferOutput<S> {
  const result = v.safeParse(schema, input, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  const path = v.getDotPath(issue);
  throw new StatusError(`${what}${path === null ? '' : `: ${path}`}: ${describe(issue)}`);
}

// Valibot's own wording quotes the value received, which could be a secret.
function describe(issue: v.BaseIssue<unknown>): string {
  if (!issue.message.startsWith('Invalid ')) return issue.message;
  if (issue.expected === 'never') return 'is not a known field';
  if (issue.input === undefined) return 'is required';
  return issue.expected === null ? `is not a valid ${issue.type}` : `expected ${issue.expected}`;
}

/** The name of a bundle, a stamp rule or a token. */
export const Name = v.pipe(
  v.string(),
  v.regex(
    /^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$/,
    'must be at most 100 letters, digits, ".", "_" and "-", and start with a letter or a digit',
  ),
);

export const NamespaceName = v.pipe(v.string(), v.regex(/^[a-z0-9][a-z0-9-]{0,62}$/, 'is not a namespace name'));

/** Milliseconds since 1970. */
export const Time = v.pipe(v.number(), v.safeInteger(), v.minValue(0));

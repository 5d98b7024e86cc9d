// lib/common holds small helpers that know nothing about Kubernetes or Tidemark. It imports no other folder.

/**
 * An error with an HTTP status, like StatusError in client-go. Its message is written for the user and is safe to show.
 */
export class StatusError extends Error {
  /** The HTTP status that the API answers with. */
  readonly code: number;

  constructor(message: string, code: number = 400, options?: ErrorOptions) {
    super(message, options);
    // The name appears in logs and stack traces, so it stays as it was released.
    this.name = 'Refusal';
    this.code = code;
  }
}

/** Added to the error of a write that got no clear answer. */
export const OUTCOME_UNKNOWN = 'The change may or may not have been made';

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && error.message === '') return error.errors.map(messageOf).join('; ');
  return error instanceof Error ? error.message : String(error);
}

/** Returns the `code` of a system error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

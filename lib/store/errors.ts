/**
 * Says whether an AWS error is temporary: throttling, a 5xx or no answer. The queue message should then be retried. Any
 * other error would happen again, so the caller records it where the user can see it.
 */
export function isTransient(error: unknown): boolean {
  // The SDK adds `$metadata` to every error that went through its retry logic, including network errors.
  if (!(error instanceof Error && '$metadata' in error)) return false;
  const { httpStatusCode = 500 } = error.$metadata as { httpStatusCode?: number };
  return httpStatusCode >= 500 || httpStatusCode < 400 || /Throttl|ThroughputExceeded|LimitExceeded/.test(error.name);
}

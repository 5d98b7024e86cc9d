/**
 * Whether an AWS service failed in a way that passes: throttling, a 5xx or no answer. The message is then worth
 * handling again. Any other error would only come back, so it is recorded where the user can see it.
 */
export function isTransient(error: unknown): boolean {
  // The SDK marks every error that went through its retries, network errors included.
  if (!(error instanceof Error && '$metadata' in error)) return false;
  const { httpStatusCode = 500 } = error.$metadata as { httpStatusCode?: number };
  return httpStatusCode >= 500 || httpStatusCode < 400 || /Throttl|ThroughputExceeded|LimitExceeded/.test(error.name);
}

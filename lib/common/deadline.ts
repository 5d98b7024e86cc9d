/** Says whether a loop has time for another step. */
export type HasTime = () => boolean;

export const NO_DEADLINE: HasTime = () => true;

/** Returns a check that is true for the next `ms`. It uses the monotonic clock, because the wall clock can jump. */
export function timeFor(ms: number): HasTime {
  const end = performance.now() + ms;
  return () => performance.now() < end;
}

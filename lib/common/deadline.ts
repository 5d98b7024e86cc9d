/** Whether a loop may take another step. */
export type HasTime = () => boolean;

export const NO_DEADLINE: HasTime = () => true;

/** True for `ms` from now, by a clock that does not jump. */
export function timeFor(ms: number): HasTime {
  const end = performance.now() + ms;
  return () => performance.now() < end;
}

import type { Verdict } from './checkers.ts';

type Subject =
  | `P${1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9}`
  | `P1 by ${'time' | 'watch'}`
  | 'hooks'
  | 'rollbacks'
  | 'notify'
  | 'relay'
  | 'stamps'
  | 'users'
  | 'purges'
  | 'levels'
  | 'run';

export class Tally {
  /** By section and name. */
  readonly counts = new Map<string, Map<string, number>>();
  readonly violations: string[] = [];
  onViolation: (violation: string) => void = () => undefined;

  count(section: 'faults' | 'steps struck' | 'work' | Subject, name: string): void {
    const counts = this.counts.get(section) ?? new Map<string, number>();
    this.counts.set(section, counts.set(name, (counts.get(name) ?? 0) + 1));
  }

  judge(subject: Subject, verdict: Verdict): void {
    this.count(subject, 'fine' in verdict ? verdict.fine : 'VIOLATIONS');
    if ('fine' in verdict) return;
    const violation = `${subject}: ${verdict.wrong}`;
    this.violations.push(violation);
    this.onViolation(violation);
  }

  total(section: string): number {
    return [...(this.counts.get(section)?.values() ?? [])].reduce((sum, count) => sum + count, 0);
  }

  report(): string {
    const byName = <T>(entries: Iterable<[string, T]>): [string, T][] =>
      [...entries].sort(([a], [b]) => a.localeCompare(b));
    const lines = byName(this.counts).flatMap(([section, counts]) => [
      `${section}: ${this.total(section)}`,
      ...byName(counts).map(([name, count]) => `${String(count).padStart(8)}  ${name}`),
    ]);
    return lines.join('\n');
  }
}

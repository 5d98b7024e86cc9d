export interface Row {
  work: string;
  tidemark: string;
  peer: string;
  /** The number that is compared with the target. It is usually Tidemark's figure divided by the peer's. */
  result: number;
  atMost?: number;
  atLeast?: number;
}

export type Report = (row: Row) => void;

export const HEADER = '| Work | Tidemark | Beside | Result | Target | Met |\n|-|-|-|-|-|-|';

export function lineOf({ work, tidemark, peer, result, atMost, atLeast }: Row): string {
  const target = atMost === undefined ? (atLeast === undefined ? '' : `≥ ${figure(atLeast)}`) : `≤ ${figure(atMost)}`;
  const isMet = result <= (atMost ?? Infinity) && result >= (atLeast ?? 0);
  return `| ${[work, tidemark, peer, figure(result), target, target && (isMet ? 'yes' : '**no**')].join(' | ')} |`;
}

export function figure(value: number): string {
  return value.toLocaleString(
    'en',
    value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: value < 1 ? 2 : 3 },
  );
}

export function ms(value: number): string {
  return value >= 1000 ? `${figure(value / 1000)} s` : `${figure(value)} ms`;
}

export function percentile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1] ?? NaN;
}

export function median(values: readonly number[]): number {
  return percentile(values, 0.5);
}

export async function timed(task: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await task();
  return performance.now() - start;
}

export function progress(text: string): void {
  process.stderr.write(`· ${text}\n`);
}

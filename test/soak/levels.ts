// Whether memory and disk level off. Each is measured at rest, just after a leap and its compaction.
import type { Verdict } from './checkers.ts';
import type { World } from './world.ts';

const MIB = 2 ** 20;
/** History takes four leaps to be written, to expire and to be deleted. Until then all may grow. */
const WARM_UP = 4;
const FEWEST_JUDGED = 6;

/** Growth that is no more than `amount` and `share` of the earlier level together is noise. */
export interface Slack {
  amount: number;
  share: number;
}

/** Compares the medians of the earlier and the later half, so that one spike decides nothing. */
export function checkLevel(name: string, series: readonly number[], slack: Slack): Verdict {
  const judged = series.slice(WARM_UP);
  if (judged.length < FEWEST_JUDGED) return { fine: 'too short to tell' };
  const median = (some: number[]): number => some.sort((a, b) => a - b)[Math.floor(some.length / 2)] ?? 0;
  const half = Math.floor(judged.length / 2);
  const [earlier, later] = [median(judged.slice(0, half)), median(judged.slice(-half))];
  if (later <= earlier * (1 + slack.share) + slack.amount) return { fine: name };
  return { wrong: `${name} grew from ${earlier} to ${later}: ${series.join(' ')}` };
}

const SLACK = {
  "the product's memory in MiB": { amount: 3, share: 0 },
  "the table's memory in MiB": { amount: 3, share: 0 },
  // LevelDB frees space only when it merges files.
  "the table's files in MiB": { amount: 24, share: 0.5 },
  "the table's items": { amount: 100, share: 0.4 },
} satisfies Record<string, Slack>;
type Measure = keyof typeof SLACK;

/** The measurements of one part of a run, in which the work is alike from one to the next. */
export class Levels {
  readonly #world: World;
  readonly #series = new Map<Measure, number[]>();

  constructor(world: World) {
    this.#world = world;
  }

  /** Gives them as a line. The product's memory says nothing in a part where it is killed. */
  async measure(withProduct: boolean): Promise<string> {
    const { table, product } = this.#world;
    const { items, disk, memory } = await table.measure();
    // A bundle's revisions and a cluster's purges are kept for good.
    const expiring = Object.entries(items).filter(([kind]) => !['revisions', 'blob#bundle', 'purges'].includes(kind));
    const inMib = (bytes: number): number => Number((bytes / MIB).toFixed(1));
    const values = new Map<Measure, number>([
      ["the table's memory in MiB", inMib(memory)],
      ["the table's files in MiB", inMib(disk)],
      ["the table's items", expiring.reduce((sum, [, count]) => sum + count, 0)],
    ]);
    if (withProduct) values.set("the product's memory in MiB", inMib(await product.heldBytes()));
    for (const [name, value] of values) this.#series.set(name, [...(this.#series.get(name) ?? []), value]);
    const most = expiring.sort(([, a], [, b]) => b - a);
    return `${[...values].map((pair) => pair.join(' ')).join(', ')} (${most.slice(0, 6).flat().join(' ')})`;
  }

  judge(): void {
    for (const [name, series] of this.#series) this.#world.tally.judge('levels', checkLevel(name, series, SLACK[name]));
  }
}

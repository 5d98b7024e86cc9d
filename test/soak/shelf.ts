import pMap from 'p-map';
import type { Random } from '../support/random.ts';
import { LEAP, RETENTION, type Clock } from './clock.ts';

export interface Shelved {
  takenAt: number;
  /** A fault may have left a gap there, and no read of it has succeeded yet. */
  mayBeLost: boolean;
}

/** What the checker of a read must know, apart from the answer. */
export interface Standing {
  /** A 410 has a cause: a gap, or retention. */
  mayBeLost: boolean;
  /** It is older than the retention, and compaction has run since. */
  mustBeLost?: boolean;
  /** No fault is in force, and history has passed it. */
  atRest: boolean;
}

/** The share of earlier rounds' samples that is read again after a leap. */
const REREAD = 0.15;

/** Samples of what the server said, which are asked of Tidemark again and again until they have expired. */
export class Shelf<T extends Shelved> {
  readonly #clock: Clock;
  readonly #random: Random;
  readonly #read: (sample: T, standing: Standing) => Promise<void>;
  #settled: T[] = [];
  #fresh: T[] = [];

  constructor(clock: Clock, random: Random, read: (sample: T, standing: Standing) => Promise<void>) {
    this.#clock = clock;
    this.#random = random;
    this.#read = read;
  }

  add(sample: T): T {
    this.#fresh.push(sample);
    return sample;
  }

  read(sample: T, atRest = false): Promise<void> {
    const mayBeLost = sample.mayBeLost || this.#ageOf(sample) > RETENTION;
    return this.#read(sample, { mayBeLost, mustBeLost: atRest && this.#isOverdue(sample), atRest });
  }

  async readAny(): Promise<void> {
    const all = [...this.#settled, ...this.#fresh];
    if (all.length > 0) await this.read(this.#random.pick(all));
  }

  /** Once history has caught up, with no fault in force. */
  async settle(which: 'new' | 'some' | 'all'): Promise<void> {
    const again = this.#settled.filter(() => which === 'all' || (which === 'some' && this.#random.chance(REREAD)));
    const fresh = this.#fresh.splice(0);
    this.#settled = [...this.#settled, ...fresh].filter((sample) => which === 'new' || !this.#isOverdue(sample));
    await pMap([...again, ...fresh], (sample) => this.read(sample, true), { concurrency: 4 });
  }

  clear(): void {
    [this.#settled, this.#fresh] = [[], []];
  }

  #ageOf({ takenAt }: T): number {
    return this.#clock.now() - takenAt;
  }

  #isOverdue(sample: T): boolean {
    return this.#ageOf(sample) > RETENTION + LEAP;
  }
}

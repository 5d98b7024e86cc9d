import type { Random } from '../support/random.ts';
import type { Reads } from './reads.ts';
import { Shelf, type Shelved, type Standing } from './shelf.ts';
import type { World } from './world.ts';

/** An actor that takes samples of what the server says, and keeps them on a shelf to ask Tidemark again. */
export abstract class Sampler<T extends Shelved> {
  readonly shelf: Shelf<T>;
  protected readonly world: World;
  protected readonly random: Random;

  constructor(world: World, random: Random) {
    this.world = world;
    this.random = random;
    this.shelf = new Shelf(world.clock, random, (sample, standing) => this.read(sample, standing));
  }

  /** Asks Tidemark for a sample, and judges the answer. */
  protected abstract read(sample: T, standing: Standing): Promise<void>;
}

/** A sampler that learns from `Reads` how far history has caught up, and whether a gap is possible. */
export abstract class Follower<T extends Shelved> extends Sampler<T> {
  protected readonly reads: Reads;

  constructor(world: World, reads: Reads, random: Random) {
    super(world, random);
    this.reads = reads;
  }
}

import { DAY, HOUR } from '../../lib/common/time.ts';

/** How far the product's clock is put forward after each round. Abandoned uploads are kept longest, for a day. */
export const LEAP = DAY + HOUR;
/** So a round's history is kept through one leap, may expire with the second, and must have with the third. */
export const RETENTION = 36 * HOUR;
/** How far a wrong clock is off. It is too little to make anything expire early. */
export const JUMP = 2 * HOUR;

/** The time in the soak's world: the machine's, and all leaps so far. */
export class Clock {
  leaps = 0;
  /** Goes up when the product's clock goes wrong, and again when it is right. */
  steps = 0;

  get isWrong(): boolean {
    return this.steps % 2 === 1;
  }

  now(): number {
    return Date.now() + this.leaps * LEAP;
  }
}

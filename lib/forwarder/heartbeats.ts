/** An hour's worth in local mode. */
const MAX_KEPT = 3600;

/**
 * Which of this forwarder's heartbeats have arrived. A heartbeat carries the wall clock's time, which can jump, so
 * that time serves only to recognise it. What this class answers is on the clock of `performance.now()`.
 */
export class Heartbeats {
  /** What was sent up to this time has had its chance to arrive. */
  heardUpTo = -Infinity;
  /** How many had been sent after that, when Tidemark was last asked. */
  unheard = 0;
  #sent: { time: number; at: number }[] = [];
  #asked: { heardAt: number; at: number } | undefined;

  /** The newest that the bus took: the time in it, and when it was made. */
  get last(): { time: number; at: number } | undefined {
    return this.#sent.at(-1);
  }

  sent(time: number, at: number): void {
    this.#sent = [...this.#sent, { time, at }].slice(-MAX_KEPT);
  }

  /** `heardAt` is the time of the newest heartbeat that Tidemark had when it was asked, at `at`. */
  heard(heardAt: number, at: number): void {
    const own = this.#sent.findLast(({ time }) => time === heardAt);
    // A time that is not ours is another forwarder's. It arrived since the last answer, but may have waited long in
    // the queue, so it speaks only for what was sent before it.
    const since = this.#asked?.heardAt === heardAt ? undefined : this.#asked?.at;
    const before = this.#sent.findLast(({ time }) => time <= heardAt);
    this.heardUpTo = Math.max(this.heardUpTo, own?.at ?? Math.min(since ?? -Infinity, before?.at ?? -Infinity));
    this.unheard = this.#sent.filter((one) => one.at > this.heardUpTo && one.at < at).length;
    this.#asked = { heardAt, at };
  }
}

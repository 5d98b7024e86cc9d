/** This is an hour of heartbeats in local mode. */
const MAX_KEPT = 3600;

/**
 * Tracks which of this forwarder's heartbeats have arrived. A heartbeat's `time` is from the wall clock, which can
 * jump, so it is used only to recognise the heartbeat. `at` and `heardUpTo` are from `performance.now()`.
 */
export class Heartbeats {
  /** Whatever was sent up to this time should have arrived, because a heartbeat from then has. */
  heardUpTo = -Infinity;
  /**
   * How many heartbeats had been sent after `heardUpTo` when Tidemark was last polled. It shows how far behind it is.
   */
  unheard = 0;
  #sent: { time: number; at: number }[] = [];
  #asked: { heardAt: number; at: number } | undefined;

  /** The newest heartbeat that the bus accepted. */
  get last(): { time: number; at: number } | undefined {
    return this.#sent.at(-1);
  }

  sent(time: number, at: number): void {
    this.#sent = [...this.#sent, { time, at }].slice(-MAX_KEPT);
  }

  /** `heardAt` is the time of the newest heartbeat that Tidemark had when it was asked, at `at`. */
  heard(heardAt: number, at: number): void {
    const own = this.#sent.findLast(({ time }) => time === heardAt);
    // If we sent no heartbeat with this time, another forwarder did. It arrived after the previous poll, but it may
    // have waited long in the queue, so it is evidence only for what we sent before both that poll and its own time.
    const since = this.#asked?.heardAt === heardAt ? undefined : this.#asked?.at;
    const before = this.#sent.findLast(({ time }) => time <= heardAt);
    this.heardUpTo = Math.max(this.heardUpTo, own?.at ?? Math.min(since ?? -Infinity, before?.at ?? -Infinity));
    this.unheard = this.#sent.filter((one) => one.at > this.heardUpTo && one.at < at).length;
    this.#asked = { heardAt, at };
  }
}

import { isBefore, type Version } from '../kube/version.ts';
import type { Bookmark, Disconnect } from '../wire/messages.ts';
import type { StreamPosition } from '../wire/positions.ts';
import type { CrdChangeDetector } from './crd-changes.ts';

const SMALL_CLOCK_STEP_MS = 1000;

/**
 * Tracks how far one stream has been sent, in resourceVersions and in time, and so what a heartbeat may say about it.
 * Where a method takes `unsentSince`, that is the time of the oldest change that is still waiting to be sent.
 */
export class StreamProgress {
  /** Is set for a custom resource. Nothing after a change to its CRD may be sent, or covered by a bookmark. */
  guard: CrdChangeDetector | undefined;
  #position: StreamPosition;
  /** With a guard, the position follows the watch's last bookmark only as far as the CRD is known to be unchanged. */
  #watchBookmark: Version | undefined;
  #connected: boolean;
  #lastDisconnect: Disconnect | undefined;
  #isDisconnectUnsent = false;
  /** The last time that `now()` returned. */
  #clock: number;
  readonly #heartbeatMs: number;

  constructor(position: StreamPosition, connected: boolean, heartbeatMs: number) {
    this.#position = position;
    this.#connected = connected;
    this.#clock = position.time;
    this.#heartbeatMs = heartbeatMs;
  }

  /** The position's `time` is when the watch last heard from the server, unless an older change was unsent then. */
  get position(): StreamPosition {
    return this.#position;
  }

  get connected(): boolean {
    return this.#connected;
  }

  /** The last disconnect interval, if no batch has reported it yet. */
  get unsentDisconnect(): Disconnect | undefined {
    return this.#isDisconnectUnsent ? this.#lastDisconnect : undefined;
  }

  /** Reads the wall clock. It holds still through a small step back, but follows a large one, which is a correction. */
  now(): number {
    const now = Date.now();
    if (now > this.#clock || this.#clock - now > SMALL_CLOCK_STEP_MS) this.#clock = now;
    return this.#clock;
  }

  /** Makes this stream's entry in a heartbeat. There is none while disconnected, or after a missed CRD change. */
  bookmark(unsentSince: number | undefined): Bookmark | undefined {
    this.#followWatchBookmark();
    const { end, version } = this.#position;
    const change = this.guard?.change;
    const until = change === undefined ? Infinity : change.last?.time;
    if (!this.#connected || until === undefined) return undefined;
    return { end, version, time: Math.min(until, unsentSince ?? this.now()), away: this.#lastDisconnect };
  }

  disconnect(): void {
    this.#connected = false;
  }

  /** Notes that the watch delivered an event or ended cleanly. Either one ends a disconnect interval. */
  heardFromServer(unsentSince: number | undefined): void {
    const now = this.now();
    if (!this.#connected) {
      // A recent interval may not have been in any heartbeat yet, so it is extended instead of replaced.
      const last = this.#lastDisconnect;
      const isRecent = last !== undefined && this.#position.time - last.to < 2 * this.#heartbeatMs;
      const from = isRecent ? last.from : this.#position.time;
      this.#lastDisconnect = { from: Math.min(from, now), to: now };
      this.#isDisconnectUnsent = true;
      this.#connected = true;
    }
    this.#position = { ...this.#position, time: unsentSince ?? now };
  }

  /** Notes that the bus accepted a batch that ends at `to`. */
  batchSent(to: Version): void {
    this.#position = { ...this.#position, end: to, version: to };
    this.#isDisconnectUnsent = false;
  }

  /** Notes that nothing happened up to `version`. For a custom resource, it first checks the CRD with the server. */
  async advance(version: Version): Promise<void> {
    if (isBefore(this.#position.version, version)) this.moveTo(await this.validUpTo(version));
  }

  /**
   * Takes a BOOKMARK event. For a custom resource, the watch on CRDs usually confirms soon, and with no request, that
   * the CRD was unchanged up to it. So the server is asked only if the previous bookmark is still unconfirmed.
   */
  async takeWatchBookmark(version: Version): Promise<void> {
    this.#followWatchBookmark();
    const isBehind = isBefore(this.#position.version, this.#watchBookmark ?? this.#position.version);
    this.#watchBookmark = version;
    if (this.guard === undefined || isBehind) await this.advance(version);
  }

  /** Returns `version`, or a lower one if the CRD changed before it. */
  async validUpTo(version: Version): Promise<Version> {
    const change = await this.guard?.check();
    if (change === undefined) return version;
    const last = change.last?.version ?? this.#position.version;
    return isBefore(last, version) ? last : version;
  }

  /** Moves forward to `version`, up to which the CRD must be known to be unchanged. */
  moveTo(version: Version): void {
    if (isBefore(this.#position.version, version)) this.#position = { ...this.#position, version };
  }

  #followWatchBookmark(): void {
    const [bookmark, upTo] = [this.#watchBookmark, this.guard?.unchangedUpTo];
    if (bookmark !== undefined && upTo !== undefined) this.moveTo(isBefore(upTo, bookmark) ? upTo : bookmark);
  }
}

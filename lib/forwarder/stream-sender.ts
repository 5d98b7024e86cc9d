import { setImmediate } from 'node:timers/promises';
import { parseJson, textIn } from '../kube/json.ts';
import { isBefore, isVersion, type Version } from '../kube/version.ts';
import type { WatchChunk, WatchEvent } from '../kube/watch.ts';
import { makeBatch } from '../wire/batch.ts';
import type { Capture } from '../wire/capture.ts';
import { CHANGE_TYPES, type Change } from '../wire/entries.ts';
import type { Disconnect, Bookmark } from '../wire/messages.ts';
import type { StreamPosition } from '../wire/positions.ts';
import { Batcher } from './batcher.ts';
import type { CrdGuard } from './crd-guard.ts';
import type { Outbox } from './outbox.ts';
import { MANAGED_WINDOW_MS, type Intervals } from './settings.ts';

const SMALL_STEP_MS = 1000;

/** The watch gave an event that was to have come earlier, so only a new baseline is sure to be right. */
export class OutOfOrder extends Error {}

/** How many objects the server says were deleted at a version. */
export type CountDeletions = (version: Version) => Promise<number>;

/** What the tails of one epoch share. */
export interface SenderDeps {
  outbox: Outbox;
  intervals: Intervals;
  /** Whether a bundle has had objects of this resource. */
  isManaged: (resource: string) => boolean;
  /** Above 0 while `ingest` is behind. */
  minWindowMs?: () => number;
}

/** The end of one stream: what has been sent, what waits to be, and what a heartbeat may claim. */
export class StreamSender {
  /** Changes seen, for metrics. */
  count = 0;
  /** For a custom resource. Nothing that follows a change to its CRD is sent or claimed. */
  guard: CrdGuard | undefined;
  #position: StreamPosition;
  /** The watch's last bookmark. With a guard, the position follows it only as far as the CRD is known to be unchanged. */
  #lastBookmark: Version | undefined;
  #connected: boolean;
  #away: Disconnect | undefined;
  #awayInBatch = false;
  /** The last time given to anything. */
  #clock: number;
  readonly #batcher: Batcher;
  readonly #outbox: Outbox;
  readonly #capture: Capture;
  readonly #intervals: Intervals;

  constructor(position: StreamPosition, fromBaseline: boolean, capture: Capture, deps: SenderDeps) {
    const { outbox, intervals, isManaged, minWindowMs } = deps;
    this.#position = position;
    this.#connected = fromBaseline;
    this.#clock = position.time;
    this.#batcher = new Batcher(
      () => (isManaged(position.resource) ? MANAGED_WINDOW_MS : intervals.windowMs),
      minWindowMs,
    );
    this.#outbox = outbox;
    this.#capture = capture;
    this.#intervals = intervals;
  }

  /** Its `time` is when the server was last heard. */
  get position(): StreamPosition {
    return this.#position;
  }

  get connected(): boolean {
    return this.#connected;
  }

  /** The wall clock. It waits out a small step back, and follows a large one, which corrects a clock that was wrong. */
  now(): number {
    const now = Date.now();
    if (now > this.#clock || this.#clock - now > SMALL_STEP_MS) this.#clock = now;
    return this.#clock;
  }

  bookmark(): Bookmark | undefined {
    this.#followBookmark();
    const { end, version } = this.#position;
    const change = this.guard?.change;
    const until = change === undefined ? Infinity : change.last?.time;
    if (!this.#connected || until === undefined) return undefined;
    return { end, version, time: Math.min(until, this.#batcher.first?.time ?? this.now()), away: this.#away };
  }

  disconnect(): void {
    this.#connected = false;
  }

  /** Nothing happened up to `version`. */
  async advance(version: Version): Promise<void> {
    if (isBefore(this.#position.version, version)) this.#moveTo(await this.#validUpTo(version));
  }

  /** The watch on CRDs soon vouches for a bookmark, at no cost. The server is asked only if it failed to for the last. */
  async #takeBookmark(version: Version): Promise<void> {
    this.#followBookmark();
    const isBehind = isBefore(this.#position.version, this.#lastBookmark ?? this.#position.version);
    this.#lastBookmark = version;
    if (this.guard === undefined || isBehind) await this.advance(version);
  }

  #followBookmark(): void {
    const [lastBookmark, upTo] = [this.#lastBookmark, this.guard?.unchangedUpTo];
    if (lastBookmark !== undefined && upTo !== undefined) this.#moveTo(isBefore(upTo, lastBookmark) ? upTo : lastBookmark);
  }

  #moveTo(version: Version): void {
    if (isBefore(this.#position.version, version)) this.#position = { ...this.#position, version };
  }

  /** `version`, or a lower one if the CRD changed before it. */
  async #validUpTo(version: Version): Promise<Version> {
    const change = await this.guard?.check();
    if (change === undefined) return version;
    const last = change.last?.version ?? this.#position.version;
    return isBefore(last, version) ? last : version;
  }

  /**
   * Forwards one watch until it ends, and says whether it said anything. What was not sent by then comes again with
   * the next. A resumed watch may yet turn out to be a 410, so only an event or a clean end makes it connected.
   */
  async follow(chunks: AsyncGenerator<WatchChunk, void>, countDeletions?: CountDeletions): Promise<boolean> {
    let spoke = false;
    try {
      let reading = chunks.next();
      for (let silentSince = performance.now(); ;) {
        const due = this.#batcher.next(silentSince);
        // It may fail while a batch is being sent, and is awaited after.
        reading.catch(() => undefined);
        const step = await before(due?.at ?? Infinity, reading);
        if (step === undefined) {
          const isWhole = due?.count === this.#batcher.closed() || (await this.#hasAllDeletions(countDeletions));
          await this.#send(isWhole ? due?.count : this.#batcher.closed());
          // The rest of them is still to come.
          if (!isWhole) silentSince = Infinity;
          continue;
        }
        if (step.done) break;
        for (const event of step.value.events) await this.#take(event);
        spoke ||= step.value.events.length > 0;
        // A watch that is never idle would never reach the timer.
        const ready = this.#batcher.next(Infinity);
        if (ready !== undefined && ready.at <= performance.now()) await this.#send(ready.count);
        silentSince = step.value.partial ? Infinity : performance.now();
        reading = chunks.next();
      }
      this.#heard();
      await this.#send((await this.#hasAllDeletions(countDeletions)) ? undefined : this.#batcher.closed());
      return spoke;
    } finally {
      this.#batcher.clear();
    }
  }

  async #hasAllDeletions(countDeletions: CountDeletions | undefined): Promise<boolean> {
    const trailing = this.#batcher.peek().slice(this.#batcher.closed());
    const version = trailing[0]?.version;
    return countDeletions === undefined || version === undefined || (await countDeletions(version)) <= trailing.length;
  }

  #heard(): void {
    const now = this.now();
    if (!this.#connected) {
      // No heartbeat may have told of the last absence yet.
      const recent = this.#away !== undefined && this.#position.time - this.#away.to < 2 * this.#intervals.heartbeatMs;
      const from = (recent ? this.#away?.from : undefined) ?? this.#position.time;
      this.#away = { from: Math.min(from, now), to: now };
      this.#awayInBatch = true;
      this.#connected = true;
    }
    this.#position = { ...this.#position, time: this.#batcher.first?.time ?? now };
  }

  async #take({ type, object }: WatchEvent): Promise<void> {
    this.#heard();
    const { last } = this.#batcher;
    if (type === 'BOOKMARK') {
      const version = textIn(parseJson(object), 'metadata', 'resourceVersion');
      if (!isVersion(version) || (last !== undefined && !isBefore(last.version, version))) return;
      await this.#send();
      return this.#takeBookmark(version);
    }
    const known = CHANGE_TYPES.find((candidate) => candidate === type);
    if (known === undefined) throw new Error(`the watch sent an event of the unknown type "${type}"`);
    const entry = this.#capture(object);
    const isSibling = entry.version === last?.version;
    if (!isSibling && !isBefore(last?.version ?? this.#position.version, entry.version)) {
      throw new OutOfOrder(`the watch went back to version ${entry.version}`);
    }
    this.#batcher.add({ ...entry, type: known, time: isSibling ? last.time : this.now() });
    this.count++;
  }

  async #send(count?: number): Promise<void> {
    const changes = this.#batcher.peek(count);
    const last = changes.at(-1)?.version;
    if (last === undefined) return;
    const startedAt = performance.now();
    const upTo = await this.#validUpTo(last);
    await this.#sendBatch(changes.filter(({ version }) => !isBefore(upTo, version)));
    this.#batcher.sent(changes.length, startedAt);
    this.#moveTo(upTo);
  }

  async #sendBatch(changes: readonly Change[]): Promise<void> {
    const to = changes.at(-1)?.version;
    if (to === undefined) return;
    const { resource, apiVersion, end: from } = this.#position;
    const body = await this.#outbox.carry(resource, makeBatch(to, changes));
    const away = this.#awayInBatch ? this.#away : undefined;
    await this.#outbox.send({ type: 'batch', ...body, apiVersion, from, to, away });
    this.#position = { ...this.#position, end: to, version: to };
    this.#awayInBatch = false;
  }
}

/** What `pending` gives, or undefined once `performance.now()` reaches `time`. */
async function before<T>(time: number, pending: Promise<T>): Promise<T | undefined> {
  if (time === Infinity) return pending;
  let timer: NodeJS.Timeout | undefined;
  // After a stall of the event loop, timers run before sockets are read, and that is no silence.
  const timeout = new Promise<undefined>((resolve) => {
    timer = setTimeout(() => resolve(setImmediate(undefined)), Math.max(0, time - performance.now()));
  });
  return Promise.race([pending, timeout]).finally(() => clearTimeout(timer));
}

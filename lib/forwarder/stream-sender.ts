import { setImmediate } from 'node:timers/promises';
import { SECOND } from '../common/time.ts';
import { parseJson, textIn } from '../kube/json.ts';
import { isBefore, isVersion, type Version } from '../kube/version.ts';
import type { WatchChunk, WatchEvent } from '../kube/watch.ts';
import { makeBatch } from '../wire/batch.ts';
import type { Capture } from '../wire/capture.ts';
import { CHANGE_TYPES, type Change } from '../wire/entries.ts';
import { MAX_HELD_MS, type Bookmark } from '../wire/messages.ts';
import type { StreamPosition } from '../wire/positions.ts';
import { Batcher, SILENCE_MS } from './batcher.ts';
import type { Outbox } from './outbox.ts';
import type { Intervals } from './settings.ts';
import { StreamProgress } from './stream-progress.ts';
import type { Windows } from './windows.ts';

/** The watch delivered an event older than one before it. Only a new baseline can make the stream right again. */
export class OutOfOrder extends Error {}

/** What happens in other streams can shorten a window that has begun, so a long wait is made in steps of this. */
const RECHECK_WINDOW_MS = 250;

/** Asks the server how many objects were deleted at a version. */
type CountDeletions = (version: Version) => Promise<number>;

/** The senders of one epoch share these. */
export interface SenderDeps {
  outbox: Outbox;
  intervals: Intervals;
  windows: Windows;
}

/**
 * Turns one stream's watch events into batches and sends them.
 *
 * A send only proves that the bus accepted the batch, and the sender keeps no copy and never learns more. Whether the
 * batch arrived is found out in acknowledgements.ts, which compares `progress.position` with the position that Tidemark
 * has recorded. If a batch was lost, it replaces the reflector and this sender with new ones that watch again from the
 * recorded position.
 */
export class StreamSender {
  readonly progress: StreamProgress;
  readonly #batcher: Batcher;
  readonly #outbox: Outbox;
  readonly #capture: Capture;
  readonly #windows: Windows;
  /** The watch has delivered every change up to this version, so no more deletions can join those at it. */
  #wholeUpTo: Version | undefined;
  /** A BOOKMARK event that came while changes were held back. It counts once they are sent. */
  #heldBookmark: Version | undefined;

  constructor(position: StreamPosition, fromBaseline: boolean, capture: Capture, deps: SenderDeps) {
    const { outbox, intervals, windows } = deps;
    this.progress = new StreamProgress(position, fromBaseline, intervals.heartbeatMs);
    this.#batcher = new Batcher(
      () => windows.of(position.resource, performance.now()),
      () => windows.atLeast(),
    );
    this.#windows = windows;
    this.#outbox = outbox;
    this.#capture = capture;
  }

  /** The version of the last change that is held back, if any. The next watch starts after it. */
  get heldUpTo(): Version | undefined {
    return this.#batcher.last?.version;
  }

  /** Makes this stream's entry in a heartbeat. Its time stops at the oldest change that has not been sent. */
  bookmark(): Bookmark | undefined {
    return this.progress.bookmark(this.#batcher.first?.time);
  }

  /**
   * Forwards one watch until it ends, and returns whether it had any event. A resumed watch can be accepted and still
   * fail with a 410, so the stream counts as connected only after an event or a clean end.
   *
   * If the window is long, changes stay held back for the next watch. Call `release` when none follows at once.
   */
  async follow(chunks: AsyncGenerator<WatchChunk, void>, countDeletions?: CountDeletions): Promise<boolean> {
    let [hadEvents, silentSince] = [false, performance.now()];
    try {
      for (let reading = chunks.next(); ;) {
        const due = this.#batcher.next(silentSince);
        // The read may fail while a batch is being sent. It is awaited afterwards, so this is no unhandled rejection.
        reading.catch(() => undefined);
        const wakeAt = due === undefined ? Infinity : Math.min(due.at, performance.now() + RECHECK_WINDOW_MS);
        const step = await resultBefore(wakeAt, reading);
        if (step === undefined && wakeAt !== due?.at) continue;
        if (step === undefined) {
          const isWhole = due?.count === this.#batcher.closed() || (await this.#hasAllDeletions(countDeletions));
          await this.#send(isWhole ? due?.count : this.#batcher.closed());
          // More deletions at this version are coming, so wait for the watch instead of the timer.
          if (!isWhole) silentSince = Infinity;
          continue;
        }
        if (step.done) break;
        for (const event of step.value.events) await this.#take(event);
        hadEvents ||= step.value.events.length > 0;
        // On a busy watch the read always comes before the timer, so a batch that is due is sent here too.
        const ready = this.#batcher.next(Infinity);
        if (ready !== undefined && ready.at <= performance.now()) await this.#send(ready.count);
        silentSince = step.value.partial ? Infinity : performance.now();
        reading = chunks.next();
      }
      this.progress.heardFromServer(this.#batcher.first?.time);
      const isWhole = await this.#hasAllDeletions(countDeletions);
      if (isWhole) this.#wholeUpTo = this.heldUpTo;
      if (isWhole && this.#isWindowLong()) return hadEvents;
      await this.#send(isWhole ? undefined : this.#batcher.closed());
      this.#drop();
      return hadEvents;
    } catch (error) {
      if (countDeletions === undefined && performance.now() - silentSince >= SILENCE_MS)
        this.#wholeUpTo = this.heldUpTo;
      // An event that comes out of order is missing from the changes before it, so they must not be sent.
      if (this.#isWindowLong() && !(error instanceof OutOfOrder)) await this.release();
      this.#drop();
      throw error;
    }
  }

  /**
   * Sends the changes that are held back, since the server may no longer have them when the watch resumes. What cannot
   * be sent is dropped: the next watch then starts before it.
   */
  async release(): Promise<void> {
    const isWhole = this.heldUpTo === this.#wholeUpTo;
    await this.#send(isWhole ? undefined : this.#batcher.closed()).catch(() => undefined);
    // No heartbeat may now say that nothing happened at the time of those changes.
    if (this.heldUpTo !== undefined) this.progress.disconnect();
    this.#drop();
  }

  #drop(): void {
    this.#batcher.clear();
    this.#heldBookmark = undefined;
  }

  /** Every watch ends with a bookmark and then a timeout. If each cut a long window short, it would save little. */
  #isWindowLong(): boolean {
    return this.#batcher.first !== undefined && this.#batcher.windowMs > SECOND;
  }

  async #hasAllDeletions(countDeletions: CountDeletions | undefined): Promise<boolean> {
    const trailing = this.#batcher.peek().slice(this.#batcher.closed());
    const version = trailing[0]?.version;
    return countDeletions === undefined || version === undefined || (await countDeletions(version)) <= trailing.length;
  }

  async #take({ type, object }: WatchEvent): Promise<void> {
    this.progress.heardFromServer(this.#batcher.first?.time);
    const { last } = this.#batcher;
    if (type === 'BOOKMARK') {
      const version = textIn(parseJson(object), 'metadata', 'resourceVersion');
      if (!isVersion(version) || (last !== undefined && !isBefore(last.version, version))) return;
      this.#wholeUpTo = last?.version;
      this.#heldBookmark = version;
      return this.#isWindowLong() ? undefined : this.#send();
    }
    const known = CHANGE_TYPES.find((candidate) => candidate === type);
    if (known === undefined) throw new Error(`the watch sent an event of the unknown type "${type}"`);
    const entry = this.#capture(object);
    const isSibling = entry.version === last?.version;
    if (!isSibling && !isBefore(last?.version ?? this.progress.position.version, entry.version)) {
      throw new OutOfOrder(`the watch went back to version ${entry.version}`);
    }
    this.#batcher.add({ ...entry, type: known, time: isSibling ? last.time : this.progress.now() });
    if (this.#batcher.isUrgent) this.#windows.managedObjectChanged(this.progress.position.resource, performance.now());
  }

  async #send(count?: number): Promise<void> {
    const changes = this.#batcher.peek(count);
    const last = changes.at(-1)?.version;
    if (last !== undefined) {
      const startedAt = performance.now();
      const heldMs = this.#batcher.heldFor(startedAt);
      const upTo = await this.progress.validUpTo(last);
      await this.#sendBatch(
        changes.filter(({ version }) => !isBefore(upTo, version)),
        heldMs,
      );
      this.#batcher.sent(changes.length, startedAt);
      this.#windows.sent(this.progress.position.resource, startedAt);
      this.progress.moveTo(upTo);
    }
    const [bookmark, next] = [this.#heldBookmark, this.#batcher.first];
    if (bookmark === undefined || (next !== undefined && !isBefore(bookmark, next.version))) return;
    this.#heldBookmark = undefined;
    await this.progress.takeWatchBookmark(bookmark);
  }

  async #sendBatch(changes: readonly Change[], held: number): Promise<void> {
    const to = changes.at(-1)?.version;
    if (to === undefined) return;
    const { resource, apiVersion, end: from } = this.progress.position;
    const body = await this.#outbox.carry(resource, makeBatch(to, changes));
    const heldMs = held > SECOND ? Math.min(Math.round(held), MAX_HELD_MS) : undefined;
    const away = this.progress.unsentDisconnect;
    // The bus may still lose this. `Acknowledgements` notices when the recorded log does not get to `to`.
    await this.#outbox.send({ type: 'batch', ...body, apiVersion, from, to, away, heldMs });
    this.progress.batchSent(to);
  }
}

/** Returns the result of `pending`, or undefined if `performance.now()` gets to `time` first. */
async function resultBefore<T>(time: number, pending: Promise<T>): Promise<T | undefined> {
  if (time === Infinity) return pending;
  let timer: NodeJS.Timeout | undefined;
  // After a stall of the event loop, timers run before sockets are read, which would look like a silent watch.
  // `setImmediate` lets the sockets be read first.
  const timeout = new Promise<undefined>((resolve) => {
    timer = setTimeout(() => resolve(setImmediate(undefined)), Math.max(0, time - performance.now()));
  });
  return Promise.race([pending, timeout]).finally(() => clearTimeout(timer));
}

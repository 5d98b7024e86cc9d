import type { Bus } from '../wire/bus.ts';
import { busEvent } from './lambda.ts';
import type { LocalQueue } from './queue.ts';

/**
 * The most heartbeats of one cluster that may be queued. Two are normal, since a forwarder sometimes sends one early.
 */
const MAX_HEARTBEATS = 2;

/**
 * An in-memory stand-in for EventBridge and its rule. Batches, baselines and parts wait for room in the ingest queue. A
 * heartbeat never waits, but it may be dropped.
 */
export class LocalBus implements Bus {
  readonly #ingest: LocalQueue;
  readonly #onHeartbeatDone: () => void;
  /** How many heartbeats of each source are in the queue. */
  readonly #heartbeats = new Map<string, number>();
  /** A source is here from when one of its heartbeats is dropped until the queue holds none of them. */
  readonly #overflowing = new Set<string>();

  constructor(ingest: LocalQueue, onHeartbeatDone: () => void) {
    this.#onHeartbeatDone = onHeartbeatDone;
    this.#ingest = ingest;
  }

  /** Whether heartbeats arrive faster than `ingest` handles them. */
  get isBehind(): boolean {
    return this.#overflowing.size > 0;
  }

  async send({ Source, DetailType, Detail }: Parameters<Bus['send']>[0]): Promise<void> {
    const event = (): string => JSON.stringify(busEvent(Source, DetailType, JSON.parse(Detail)));
    if (DetailType !== 'heartbeat') {
      await this.#ingest.hasRoom();
      return this.#ingest.send(event());
    }
    const count = (): number => this.#heartbeats.get(Source) ?? 0;
    // The new heartbeat is dropped, not merged into a queued one. That would let it overtake batches, and a forwarder
    // treats a batch as lost once a heartbeat that it sent later has arrived.
    if (count() >= MAX_HEARTBEATS) return void this.#overflowing.add(Source);
    this.#ingest.send(event(), undefined, () => {
      this.#heartbeats.set(Source, count() - 1);
      if (count() === 0) this.#overflowing.delete(Source);
      this.#onHeartbeatDone();
    });
    this.#heartbeats.set(Source, count() + 1);
  }
}

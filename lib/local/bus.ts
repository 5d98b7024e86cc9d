import type { Bus } from '../wire/bus.ts';
import { busEvent } from './lambda.ts';
import type { LocalQueue } from './queue.ts';

/** For each cluster. A second is normal, since a forwarder sometimes sends one ahead of its time. */
const MOST_HEARTBEATS = 2;

/** EventBridge and its rule. Data waits for room in the queue. A heartbeat never waits, but may be dropped. */
export class LocalBus implements Bus {
  readonly #ingest: LocalQueue;
  readonly #onHeartbeatDone: () => void;
  /** How many heartbeats of each source are in the queue. */
  readonly #heartbeats = new Map<string, number>();
  /** The sources that have had a heartbeat dropped since the queue last held none of theirs. */
  readonly #overflowing = new Set<string>();

  constructor(ingest: LocalQueue, onHeartbeatDone: () => void) {
    this.#onHeartbeatDone = onHeartbeatDone;
    this.#ingest = ingest;
  }

  /** Whether heartbeats come faster than `ingest` gets to them. */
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
    // It must not take an earlier one's place: a forwarder takes a batch for lost when a later heartbeat has arrived.
    if (count() >= MOST_HEARTBEATS) return void this.#overflowing.add(Source);
    this.#ingest.send(event(), undefined, () => {
      this.#heartbeats.set(Source, count() - 1);
      if (count() === 0) this.#overflowing.delete(Source);
      this.#onHeartbeatDone();
    });
    this.#heartbeats.set(Source, count() + 1);
  }
}

import pLimit from 'p-limit';
import { PART_BYTES, partsOf, type Blob, type BlobRef } from '../wire/blob.ts';
import type { Bus } from '../wire/bus.ts';
import { CODEC, compress, FORMAT } from '../wire/format.ts';
import { SOURCE_PREFIX, type Heartbeat, type BusMessage } from '../wire/messages.ts';
import type { RuleSet } from '../wire/rule-set.ts';

type WithoutHeader<M> = M extends BusMessage ? Omit<M, 'format' | 'codec' | 'epoch'> : never;

const MAX_IN_FLIGHT = 16;

/** Turns messages into bus entries. Callers await each send, so a slow bus puts backpressure on the watches. */
export class Outbox {
  readonly #bus: Bus;
  readonly #cluster: string;
  readonly #epoch: number;
  #limit = pLimit(MAX_IN_FLIGHT);
  #rules: string | undefined;

  constructor(bus: Bus, cluster: string, epoch: number) {
    this.#bus = bus;
    this.#cluster = cluster;
    this.#epoch = epoch;
  }

  /** The same outbox, for messages that say which redaction rules their objects were captured under. */
  under({ id }: RuleSet): Outbox {
    const outbox = new Outbox(this.#bus, this.#cluster, this.#epoch);
    [outbox.#limit, outbox.#rules] = [this.#limit, id || undefined];
    return outbox;
  }

  async send(message: WithoutHeader<BusMessage>): Promise<void> {
    const Detail = JSON.stringify({ format: FORMAT, codec: CODEC, epoch: this.#epoch, rules: this.#rules, ...message });
    const send = (): Promise<void> =>
      this.#bus.send({ Source: SOURCE_PREFIX + this.#cluster, DetailType: message.type, Detail });
    // Heartbeats skip the limit, so that a burst of data does not make the cluster look disconnected.
    await (message.type === 'heartbeat' ? send() : this.#limit(send));
  }

  async sendParts(resource: string, blob: Blob): Promise<void> {
    for (const [n, bytes] of partsOf(blob).entries()) {
      await this.send({ type: 'part', resource, ref: blob.ref, n, bytes: bytes.toString('base64') });
    }
  }

  /** Returns the fields with which a message carries a blob. A blob too big to go inline is first sent in parts. */
  async carry(resource: string, blob: Blob): Promise<{ resource: string; ref: BlobRef; bytes?: string }> {
    if (blob.ref.size <= PART_BYTES) return { resource, ref: blob.ref, bytes: blob.stored.toString('base64') };
    await this.sendParts(resource, blob);
    return { resource, ref: blob.ref };
  }

  async sendHeartbeat(heartbeat: Heartbeat): Promise<void> {
    await this.send({ type: 'heartbeat', bytes: compress(Buffer.from(JSON.stringify(heartbeat))).toString('base64') });
  }
}

// The bus does not say whether an event was delivered. So the forwarder polls Tidemark for its recorded positions, and
// takes those as the acknowledgement of what it has sent:
//
//   sent up to 20, recorded up to 20                                   acknowledged
//   sent up to 20, recorded up to 12, and heartbeats are late too      the queue is long or blocked: wait
//   sent up to 20, recorded stuck at 12, and later heartbeats arrive   lost: after the ack timeout, watch again from 12
import { isBefore, type Version } from '../kube/version.ts';
import { isSameCrd } from '../wire/crd.ts';
import { MAX_NAMED_STREAMS, type Positions, type StreamPosition } from '../wire/positions.ts';
import type { Heartbeats } from './heartbeats.ts';
import type { Reflector } from './reflector.ts';
import type { Reflectors } from './reflectors.ts';
import type { ForwarderSettings } from './settings.ts';

interface StreamAck {
  /** How far the stream had been sent by the time `since`. That has not been acknowledged yet. */
  awaited?: { sent: StreamPosition; since: number };
  /** Where the recorded log ended at the previous poll. */
  recordedEnd?: Version;
  /** How many times in a row the stream has been rewound. Each time doubles its ack timeout. */
  rewinds: number;
}

const MAX_TIMEOUT_DOUBLINGS = 4;
/** What has arrived can be lost again, as when the table is restored. So every stream is asked about now and then. */
const MAX_PARTIAL_POLLS = 9;

/** Compares what one session has sent with what Tidemark has recorded. Its times are from `performance.now()`. */
export class Acknowledgements {
  /** Becomes true once every stream has been recorded as far as the initial sync, or is known to be unrecordable. */
  ready = false;
  /** When every stream was first either connected or known to be unrecordable, and where the streams stood then. */
  initialSync: { at: number; positions: StreamPosition[] } | undefined;
  readonly #settings: ForwarderSettings;
  readonly #reflectors: Reflectors;
  readonly #heartbeats: Heartbeats;
  readonly #acks = new WeakMap<Reflector, StreamAck>();
  /** What Tidemark last said of each stream. */
  readonly #recorded = new Map<string, StreamPosition>();
  #partialPolls = 0;

  constructor(settings: ForwarderSettings, reflectors: Reflectors, heartbeats: Heartbeats) {
    this.#settings = settings;
    this.#reflectors = reflectors;
    this.#heartbeats = heartbeats;
  }

  /** The number of streams that lost events in transit, and have had nothing acknowledged since. */
  get undelivered(): number {
    return this.#reflectors.all.filter((reflector) => (this.#acks.get(reflector)?.rewinds ?? 0) > 0).length;
  }

  /** Returns the resources whose last batch is not known to have arrived, or undefined to ask about every stream. */
  toAskAbout(sent: readonly StreamPosition[]): string[] | undefined {
    if (!this.ready || this.#partialPolls >= MAX_PARTIAL_POLLS) return undefined;
    const awaited = sent.filter((position) => !hasArrived(position, this.#recorded.get(position.resource)));
    return awaited.length > MAX_NAMED_STREAMS ? undefined : awaited.map(({ resource }) => resource);
  }

  /** Takes Tidemark's answer to a poll about `asked` that began at `askedAt`, when the streams stood at `sent`. */
  async compare(
    sent: readonly StreamPosition[],
    { streams, heardAt = 0 }: Positions,
    askedAt: number,
    asked?: readonly string[],
  ): Promise<void> {
    const recorded = this.#recorded;
    this.#partialPolls = asked === undefined ? 0 : this.#partialPolls + 1;
    for (const resource of asked ?? recorded.keys()) recorded.delete(resource);
    for (const position of streams) recorded.set(position.resource, position);
    const heardBefore = this.#heartbeats.heardUpTo;
    this.#heartbeats.heard(heardAt, askedAt);
    const { heardUpTo } = this.#heartbeats;
    // Only heartbeats that arrive can show that a batch is lost. While they are late too, resending would not help.
    // When they jump ahead, batches queued just before them may still be being stored, so those get one more poll.
    const deliveredUpTo = Math.min(heardUpTo, heardBefore + 2 * this.#settings.intervals.heartbeatMs);
    await this.#rewindLost(recorded, deliveredUpTo);
    if (this.ready || heardUpTo < (this.initialSync?.at ?? Infinity)) return;
    // A busy stream always has a batch in transit, so it is enough that its position at the initial sync is recorded.
    this.ready = sent.every((position) => {
      const stored = recorded.get(position.resource);
      const initial = this.initialSync?.positions.find(({ resource }) => resource === position.resource);
      return hasArrived(position, stored) || hasArrived(initial ?? position, stored);
    });
  }

  /**
   * Restarts a stream from its recorded position if what it sent has not arrived, which repairs any loss in transit.
   * Whatever was sent before the time `deliveredUpTo` should have arrived by now.
   */
  async #rewindLost(recorded: ReadonlyMap<string, StreamPosition>, deliveredUpTo: number): Promise<void> {
    const { log, cluster, intervals } = this.#settings;
    for (const reflector of this.#reflectors.all) {
      const ack = this.#acks.get(reflector) ?? { rewinds: 0 };
      this.#acks.set(reflector, ack);
      const { awaited, rewinds } = ack;
      const position = recorded.get(reflector.id);
      const sent = reflector.progress?.position;
      // The queue keeps no strict order, so a heartbeat can overtake batches. A log that still grows is not stuck.
      const isMoving = ack.recordedEnd !== position?.end;
      ack.recordedEnd = position?.end;
      if (sent === undefined) continue;
      const timeoutMs = intervals.ackTimeoutMs * 2 ** Math.min(rewinds, MAX_TIMEOUT_DOUBLINGS);
      // A new baseline replaces what was awaited, and gets the whole timeout to arrive.
      if (awaited === undefined || awaited.sent.baseline !== sent.baseline) {
        ack.awaited = { sent, since: performance.now() };
      } else if (hasArrived(awaited.sent, position)) {
        if (reflector.progress?.connected) ack.rewinds = 0;
        ack.awaited = { sent, since: performance.now() };
      } else if (!isMoving && deliveredUpTo - awaited.since > timeoutMs) {
        const fields = { cluster, resource: reflector.id, sent: awaited.sent.end, recorded: position?.end };
        log.warn('what was sent has not arrived, so it is sent again', fields);
        this.#acks.set(await this.#reflectors.restart(reflector, position), { rewinds: rewinds + 1 });
      }
    }
  }
}

function hasArrived(sent: StreamPosition, recorded: StreamPosition | undefined): boolean {
  return (
    recorded?.apiVersion === sent.apiVersion && isSameCrd(recorded.crd, sent.crd) && !isBefore(recorded.end, sent.end)
  );
}

import { messageOf } from '../common/errors.ts';
import type { Bus } from '../wire/bus.ts';
import type { Control } from './control.ts';
import { Forwarder } from './forwarder.ts';
import type { Relay } from './relay.ts';
import type { ForwarderSettings } from './settings.ts';

const NOT_ARRIVING = 'what is sent does not arrive: check the bus, its rule and the ingest function';
const MAX_MISSED_HEARTBEATS = 3;

/** Wraps a forwarder, and judges its health from its calls to the bus and to Tidemark. */
export class MonitoredForwarder {
  readonly forwarder: Forwarder;
  readonly relay: Relay | undefined;
  readonly sent = { events: 0, bytes: 0, failures: 0 };
  /** The time of the newest heartbeat that Tidemark has. */
  heardAt = 0;
  readonly #settings: ForwarderSettings;
  /** When `heardAt` last changed, and when a heartbeat first went out after that, by `performance.now()`. */
  #heardChangedAt = -Infinity;
  #unheardSince: number | undefined;
  #heartbeatsLost = false;
  #busError: string | undefined;
  #apiError: string | undefined;

  constructor(settings: ForwarderSettings, relay?: Relay) {
    this.relay = relay;
    this.#settings = settings;
    this.forwarder = new Forwarder({ ...settings, bus: this.#bus(), control: this.#control() });
  }

  /** Is true while the bus accepts events that Tidemark never receives. */
  get isLosingEvents(): boolean {
    return this.#heartbeatsLost || (this.forwarder.session?.acknowledgements.undelivered ?? 0) > 0;
  }

  /** Says why the recording is not up to date or requests are not relayed. It is undefined if all is well. */
  get problem(): string | undefined {
    const { session } = this.forwarder;
    if (this.#apiError !== undefined) return `cannot ask Tidemark what has arrived: ${this.#apiError}`;
    if (this.#busError !== undefined) return `cannot send to the bus: ${this.#busError}`;
    if (this.isLosingEvents) return NOT_ARRIVING;
    if (session === undefined) return 'not connected to the cluster';
    if (this.relay?.problem !== undefined) return `cannot relay: ${this.relay.problem}`;
    if (!session.ready) return 'waiting for what was sent to be recorded';
    const silence = performance.now() - (session.heartbeats.last?.at ?? -Infinity);
    return silence > MAX_MISSED_HEARTBEATS * this.#settings.intervals.heartbeatMs
      ? 'the cluster does not answer'
      : undefined;
  }

  #bus(): Bus {
    return {
      send: async (entry) => {
        try {
          await this.#settings.bus.send(entry);
          this.#busError = undefined;
          this.sent.events++;
          this.sent.bytes += Buffer.byteLength(entry.Detail);
        } catch (error) {
          this.#busError = messageOf(error);
          this.sent.failures++;
          throw error;
        }
      },
    };
  }

  #control(): Control {
    const { control } = this.#settings;
    return {
      openEpoch: (request) => control.openEpoch(request),
      reportOutage: (report, signal) => control.reportOutage(report, signal),
      positions: async (signal, resources) => {
        try {
          const positions = await control.positions(signal, resources);
          this.#apiError = undefined;
          this.#heard(positions.heardAt ?? 0);
          return positions;
        } catch (error) {
          if (!signal.aborted) this.#apiError = messageOf(error);
          throw error;
        }
      },
    };
  }

  // An idle cluster sends only heartbeats, so no stream would notice a loss. This notices lost heartbeats.
  #heard(heardAt: number): void {
    const { log, cluster, intervals } = this.#settings;
    const last = this.forwarder.session?.heartbeats.last;
    if (heardAt !== this.heardAt) [this.#heardChangedAt, this.#unheardSince] = [performance.now(), undefined];
    this.heardAt = heardAt;
    if (last !== undefined && last.at > this.#heardChangedAt) this.#unheardSince ??= last.at;
    const areLost = performance.now() - (this.#unheardSince ?? Infinity) > intervals.ackTimeoutMs;
    if (areLost && !this.#heartbeatsLost) log.error(NOT_ARRIVING, { cluster });
    if (!areLost && this.#heartbeatsLost) log.info('what is sent arrives again', { cluster });
    this.#heartbeatsLost = areLost;
  }
}

import { messageOf } from '../common/errors.ts';
import { MINUTE, SECOND } from '../common/time.ts';
import { backoff, sleep } from '../common/wait.ts';
import { checkCluster, EpochEnded, identify } from './continuity.ts';
import { Session } from './session.ts';
import type { ForwarderSettings } from './settings.ts';

/** Records one cluster, epoch after epoch. It keeps no objects and no files: Tidemark says where to go on. */
export class Forwarder {
  session: Session | undefined;
  readonly #settings: ForwarderSettings;
  readonly #stopped = new AbortController();
  readonly #done: Promise<void>;

  constructor(settings: ForwarderSettings) {
    this.#settings = settings;
    this.#done = this.#run();
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    this.session?.end();
    await this.#done;
  }

  async #run(): Promise<void> {
    const { log, cluster } = this.#settings;
    const { signal } = this.#stopped;
    for (let attempt = 0; !signal.aborted; attempt++) {
      const startedAt = performance.now();
      try {
        await this.#runEpoch(signal);
      } catch (error) {
        if (!signal.aborted) log.warn('cannot record the cluster', { cluster, reason: messageOf(error) });
      }
      // Epochs in quick succession are as wrong as failures: two clusters may be forwarding under one name.
      if (performance.now() - startedAt > MINUTE) attempt = 0;
      await sleep(backoff(attempt, 20, 30 * SECOND), signal);
    }
  }

  async #runEpoch(signal: AbortSignal): Promise<void> {
    const { client, control, log, cluster } = this.#settings;
    const { epoch, digestKey, streams, managed } = await control.positions(signal);
    try {
      if (epoch === undefined) throw new EpochEnded('recording began', (await identify(client, signal)).uid);
      await checkCluster(client, epoch.uid, streams, signal);
      if (signal.aborted) return;
      this.session = new Session(this.#settings, {
        ...epoch,
        digestKey: Buffer.from(digestKey, 'base64'),
        streams,
        managed,
      });
      await this.session.run();
    } catch (error) {
      if (!(error instanceof EpochEnded)) throw error;
      if (epoch !== undefined) log.warn('opening a new epoch', { cluster, reason: error.message });
      await control.openEpoch({ after: epoch?.epoch, uid: error.uid, reason: error.message });
    } finally {
      this.session = undefined;
    }
  }
}

// The forwarder watches one cluster and sends its changes to the bus, from which the `ingest` function stores them.
// This folder imports only common, kube and wire. A change passes through these files:
//
//   forwarder.ts         asks Tidemark where to resume (control.ts), and checks that the cluster was not rebuilt or
//                        restored (continuity.ts). It runs one session for each epoch.
//   session.ts           repeats discovery (discovery-schedule.ts), sends heartbeats, and polls for what has arrived.
//   reflectors.ts        runs one reflector for each selected resource (selection.ts).
//   reflector.ts         lists the resource if it cannot resume (baseline.ts), and then watches it, with retries. For
//                        a custom resource it lists again when the CRD changes (crd-changes.ts, crd-watch.ts).
//   watcher.ts           makes one watch request, and makes up for missing bookmarks (progress-probe.ts).
//   stream-sender.ts     turns events into entries (wire/capture.ts, which redacts them), sends them in batches
//                        (batcher.ts, windows.ts), and notes how far it has got (stream-progress.ts).
//   outbox.ts            puts each message on the bus, which may still lose it.
//   acknowledgements.ts  compares what was sent with what Tidemark has recorded, and rewinds a stream that lost a
//                        batch. It tells a lost batch from a late one by the heartbeats that arrived (heartbeats.ts).
//
// health.ts, health-server.ts and metrics.ts report on all this from outside.
import { messageOf } from '../common/errors.ts';
import { MINUTE, SECOND } from '../common/time.ts';
import { backoff, sleep } from '../common/wait.ts';
import { Unreachable } from '../kube/client.ts';
import { checkCluster, EpochEnded, identify } from './continuity.ts';
import { Session } from './session.ts';
import type { ForwarderSettings } from './settings.ts';

const LONGEST_PAUSE = 30 * SECOND;

/**
 * Records one cluster, one epoch after another. It keeps no objects and no files: Tidemark tells it where to resume.
 */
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
      // Short epochs back off as failures do, because they may mean that two clusters forward under one name.
      if (performance.now() - startedAt > MINUTE) attempt = 0;
      await sleep(backoff(attempt, 20, LONGEST_PAUSE), signal);
    }
  }

  async #runEpoch(signal: AbortSignal): Promise<void> {
    const { client, control, log, cluster } = this.#settings;
    const { epoch, digestKey, redact, streams, managed, maxHeldMs } = await control.positions(signal);
    try {
      if (epoch === undefined) throw new EpochEnded('recording began', (await identify(client, signal)).uid);
      await checkCluster(client, epoch.uid, streams, signal);
      if (signal.aborted) return;
      this.session = new Session(this.#settings, {
        ...epoch,
        digestKey: Buffer.from(digestKey, 'base64'),
        redact,
        streams,
        managed,
        maxHeldMs,
      });
      await this.session.run();
    } catch (error) {
      if (error instanceof Unreachable)
        await control.reportOutage({ reason: error.message, everyMs: LONGEST_PAUSE }, signal);
      if (!(error instanceof EpochEnded)) throw error;
      if (epoch !== undefined) log.warn('opening a new epoch', { cluster, reason: error.message });
      await control.openEpoch({ after: epoch?.epoch, uid: error.uid, reason: error.message });
    } finally {
      this.session = undefined;
    }
  }
}

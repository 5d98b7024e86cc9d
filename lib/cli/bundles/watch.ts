// Watches a revision until there is something to report. It only reads, so the command may be killed at any time.
import { messageOf, StatusError } from '../../common/errors.ts';
import { formatDuration, MINUTE, SECOND } from '../../common/time.ts';
import type { RevisionInfo, RevisionPage } from '../../contract/bundles.ts';
import { DEFAULT_HEALTH_TIMEOUT, type RolloutInfo } from '../../contract/rollouts.ts';
import type { BundleDetails, ClusterStatus } from '../../contract/status.ts';
import { route, type ApiClient } from '../api-client.ts';
import { hasHealth, passes } from './health-text.ts';
import type { ProgressDisplay } from './progress.ts';

/** How long the server may be away, or late with a step that is due. */
const PATIENCE = 5 * MINUTE;
/** The evidence is stored after the halt and the rollback, so that it delays neither. */
const EVIDENCE_WAIT = 10 * SECOND;
const ROLLBACK_WAIT = 2 * MINUTE;
/** Once a rollback is written, it gets this long to become healthy and to prune. */
const SETTLING = 15 * SECOND;

export interface Watched {
  /**
   * Finished, AwaitingPromotion, Failed   The phase that the rollout reached.
   * Healthy, Unhealthy                    Whether a revision with no rollout under way is in sync and healthy today.
   * Replaced                              A newer revision came first.
   * TimedOut, Stalled                     The command gave up: at `--timeout`, or because the server did not go on.
   */
  outcome: 'Finished' | 'AwaitingPromotion' | 'Failed' | 'Healthy' | 'Unhealthy' | 'Replaced' | 'TimedOut' | 'Stalled';
  rollout?: RolloutInfo | undefined;
  /** It may be that of a newer revision, and is absent if the bundle is gone. */
  status?: BundleDetails | undefined;
}

export interface WatchSettings {
  api: Pick<ApiClient, 'get'>;
  display: ProgressDisplay;
  /** A monotonic clock. */
  clock: { now: () => number; sleep: (ms: number) => Promise<void> };
  /** It is Infinity unless the user gave `--timeout`. */
  timeout: number;
}

export async function findRevision(
  api: WatchSettings['api'],
  bundle: string,
  number: number,
): Promise<RevisionInfo | undefined> {
  const query = { before: String(number + 1), limit: '1' };
  const { revisions } = await api.get<RevisionPage>(route`/v1/bundles/${bundle}/revisions`, query);
  return revisions.find((revision) => revision.number === number);
}

export class RevisionWatch {
  readonly #settings: WatchSettings;
  readonly #revision: RevisionInfo;
  readonly #started: number;
  #lastReadTook = 0;

  constructor(settings: WatchSettings, revision: RevisionInfo) {
    this.#settings = settings;
    this.#revision = revision;
    this.#started = settings.clock.now();
  }

  async untilRolloutRests(): Promise<Watched> {
    const { number, options } = this.#revision;
    const { healthTimeoutMs = DEFAULT_HEALTH_TIMEOUT, soakMs = 0 } = options.rollout ?? {};
    for (let step = '', since = this.#elapsed(); ; await this.#pause(since)) {
      const status = await this.#readStatus();
      const isCurrent = status?.revision === number;
      const rollout = isCurrent ? status.rollout : await this.#readReplaced(status);
      if (rollout?.phase === 'Failed') return this.#afterFailure(rollout, status);
      if (rollout?.phase === 'Finished') return { outcome: 'Finished', rollout, status };
      if (!isCurrent) return { outcome: 'Replaced', rollout, status };
      if (rollout?.phase === 'AwaitingPromotion') return { outcome: 'AwaitingPromotion', rollout, status };
      this.#settings.display.show(status);
      if (this.#isTimeUp()) return { outcome: 'TimedOut', rollout, status };

      // The server ends every step by its own timers. It has stalled if one of them is long overdue.
      if (stepOf(status) !== step) [step, since] = [stepOf(status), this.#elapsed()];
      const due = rollout?.phase === 'Soaking' ? soakMs : healthTimeoutMs;
      if (this.#elapsed() - since > due + PATIENCE) return { outcome: 'Stalled', rollout, status };
    }
  }

  /** For a revision with no rollout under way. No timer runs on the server, so the health timeout is kept here. */
  async untilHealthy(askedAt: number): Promise<Watched> {
    const { number, options, rollout } = this.#revision;
    const { timeout, display } = this.#settings;
    const limit = Number.isFinite(timeout) ? timeout : (options.rollout?.healthTimeoutMs ?? DEFAULT_HEALTH_TIMEOUT);
    for (let isChecked = false; ; await this.#pause(0)) {
      const status = await this.#readStatus(isChecked ? undefined : askedAt);
      if (status?.revision !== number) return { outcome: 'Replaced', rollout, status };
      isChecked ||= status.clusters.every(({ atRest }) => atRest);
      if (isChecked && passes(status) && status.state === 'InSync') return { outcome: 'Healthy', rollout, status };
      if (isChecked && !mayGetWell(status)) return { outcome: 'Unhealthy', rollout, status };
      if (this.#elapsed() >= limit) return { outcome: passes(status) ? 'TimedOut' : 'Unhealthy', rollout, status };
      if (hasHealth(status)) display.show(status);
    }
  }

  /** Waits for the evidence, and for the rollback if there is to be one. Whatever happens, the failure is reported. */
  async #afterFailure(failed: RolloutInfo, first: BundleDetails | undefined): Promise<Watched> {
    const { number, bundle } = this.#revision;
    const { restores, cluster } = failed.failure ?? {};
    const since = this.#elapsed();
    let [rollout, status] = [failed, first];
    if (restores !== undefined) {
      this.#settings.display.say(`${bundle}: revision ${number} failed, and is being rolled back to ${restores}`);
    }
    for (let writtenAt = Infinity; status !== undefined;) {
      const latest = [status.rollout, status.rolledBack].find((one) => one?.revision === number);
      if (latest === undefined) break;
      rollout = latest;
      const isRolledBack = latest === status.rolledBack;
      const now = this.#elapsed();
      if (isRolledBack && status.clusters.every(isWritten)) writtenAt = Math.min(writtenAt, now);
      const isAtRest = restores === undefined || (isRolledBack && status.clusters.every(({ atRest }) => atRest));
      const awaitsRollback = !isAtRest && now < Math.min(since + ROLLBACK_WAIT, writtenAt + SETTLING);
      const awaitsEvidence = cluster !== undefined && !latest.failure?.evidence && now < since + EVIDENCE_WAIT;
      if (this.#isTimeUp() || !(awaitsRollback || awaitsEvidence)) break;
      await this.#pause(since);
      const last: BundleDetails = status;
      status = await this.#getStatus().catch(() => last);
    }
    return { outcome: 'Failed', rollout, status };
  }

  /** The rollout as it stood when a newer revision replaced it. */
  async #readReplaced(status: BundleDetails | undefined): Promise<RolloutInfo | undefined> {
    const { bundle, number } = this.#revision;
    if (status?.rolledBack?.revision === number) return status.rolledBack;
    return (await this.#patiently(() => findRevision(this.#settings.api, bundle, number)))?.rollout;
  }

  async #readStatus(askedAt?: number): Promise<BundleDetails | undefined> {
    return this.#patiently(() => this.#getStatus(askedAt));
  }

  async #getStatus(askedAt?: number): Promise<BundleDetails> {
    const [path, start] = [route`/v1/bundles/${this.#revision.bundle}`, this.#elapsed()];
    const status = await this.#settings.api.get<BundleDetails>(path, { askedAt: askedAt?.toString() });
    this.#lastReadTook = askedAt === undefined ? this.#elapsed() - start : 0;
    return status;
  }

  /** Rides out a server that restarts. Returns undefined if a newer revision has taken the bundle out of sight. */
  async #patiently<T>(read: () => Promise<T>): Promise<T | undefined> {
    for (let shown = '', since = this.#elapsed(); ; await this.#pause(since)) {
      try {
        return await read();
      } catch (error) {
        const code = error instanceof StatusError ? error.code : 503;
        if (code === 404 || code === 403) return undefined;
        if (code < 500 && code !== 429) throw error;
        if (this.#isTimeUp() || this.#elapsed() - since > PATIENCE) {
          const away = formatDuration(this.#elapsed() - since);
          throw new StatusError(`stopped watching after ${away} without an answer: ${messageOf(error)}`, code);
        }
        if (messageOf(error) !== shown) this.#settings.display.say(`Still waiting. ${(shown = messageOf(error))}`);
      }
    }
  }

  /** Asks less often the longer nothing has happened, and the more work a status is for the server. */
  async #pause(quietSince: number): Promise<void> {
    const wanted = Math.max(200, (this.#elapsed() - quietSince) / 10, 2 * this.#lastReadTook);
    await this.#settings.clock.sleep(
      Math.max(0, Math.min(wanted, 3 * SECOND, this.#settings.timeout - this.#elapsed())),
    );
  }

  #elapsed(): number {
    return this.#settings.clock.now() - this.#started;
  }

  #isTimeUp(): boolean {
    return this.#elapsed() >= this.#settings.timeout;
  }
}

function mayGetWell(status: BundleDetails): boolean {
  if (!hasHealth(status) || status.health === 'Degraded' || status.clusters.length === 0) return false;
  return !passes(status) || status.state === 'Pending' || status.state === 'Unknown';
}

/** This changes whenever one of the server's timers starts again. */
function stepOf({ rollout, clusters }: BundleDetails): string {
  const steps = clusters.map((one) => [one.rollout?.state, one.rollout?.step]);
  return JSON.stringify([rollout?.phase, rollout?.stage, rollout?.soakEndsAt, steps]);
}

export function isWritten({ objects, blocked }: ClusterStatus): boolean {
  return blocked || objects.every(({ state, lastKnown, hook }) => hook || (lastKnown ?? state) !== 'Pending');
}

import { sleep } from '../../common/wait.ts';
import type { RevisionInfo } from '../../contract/bundles.ts';
import type { BundleDetails } from '../../contract/status.ts';
import { route, type ApiClient } from '../api-client.ts';
import { EXIT, report, type OutputFlags } from '../output.ts';
import { printAll } from './lines.ts';
import { createProgressDisplay } from './progress.ts';
import { RevisionWatch, type Watched } from './watch.ts';
import { describeReplacement, isSuccess, watchedLines } from './watched-text.ts';

export interface WatchRequest {
  revision: RevisionInfo;
  /** The reply that started it. With `-o json`, the outcome is added to this. */
  reply: object;
  /** The time of the check that was asked for. With it, a rollout that had finished before gives today's health. */
  askedAt?: number;
}

/** Watches a revision, reports the outcome, and sets the exit code. */
export async function reportWatch(
  api: ApiClient,
  flags: OutputFlags & { timeout: number; isTimeoutGiven?: boolean },
  { revision, reply, askedAt }: WatchRequest,
): Promise<void> {
  // The default of --timeout would cut a health timeout or a soak short.
  const timeout = flags.isTimeoutGiven ? flags.timeout : Infinity;
  const display = createProgressDisplay();
  const watch = new RevisionWatch({ api, display, timeout, clock: { now: () => performance.now(), sleep } }, revision);
  const isOver = askedAt !== undefined && (revision.rollout?.phase ?? 'Finished') === 'Finished';
  const ended = await (isOver ? watch.untilHealthy(askedAt) : watch.untilRolloutRests()).finally(() => display.clear());
  const watched = await withPruned(api, revision, ended);
  const replaced = describeReplacement(revision.number, watched);
  report(flags, { ...reply, revision: revision.number, ...watched, replaced }, () =>
    printAll(watchedLines(revision, watched, Date.now())),
  );
  if (!isSuccess(watched)) process.exitCode = EXIT.differences;
}

/** A status says what was deleted only when it is asked about a check, which is too much work for every poll. */
async function withPruned(api: ApiClient, revision: RevisionInfo, watched: Watched): Promise<Watched> {
  const { bundle, number, options, createdAt } = revision;
  if (!options.prune || watched.outcome !== 'Finished' || watched.status?.revision !== number) return watched;
  const query = { askedAt: String(createdAt) };
  const status = await api.get<BundleDetails>(route`/v1/bundles/${bundle}`, query).catch(() => undefined);
  return status?.revision === number ? { ...watched, status } : watched;
}

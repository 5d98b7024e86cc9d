import type { VNode } from 'preact';
import { StatusError } from '../../common/errors.ts';
import { readFleet } from '../../contract/fleet-pages.ts';
import type { StartedJobs } from '../../contract/jobs.ts';
import {
  describePause,
  describeScope,
  hasScope,
  overlappingPauses,
  type Pause,
  type PauseScope,
  type Resumed,
} from '../../contract/pauses.ts';
import type { BundleDetails, FleetStatus } from '../../contract/status.ts';
import { get, postDryRun, urlOf, write } from '../api.ts';
import { Cut } from '../bundle/lists.tsx';
import { sentence } from '../format.ts';
import { Loaded } from '../states.tsx';
import { ActionForm, type PreparedAction } from './dialog.tsx';
import { awaitDryRuns, useOnce, type DryRun } from './dry-run.ts';
import { consentsFor } from './effects.ts';
import { scopeWords } from './pause.tsx';
import { DryRunResults } from './preview.tsx';

export function ResumeDialog({ pause }: { pause: Pause }): VNode {
  const scope = { bundle: pause.bundle, cluster: pause.cluster };
  const preview = useOnce((signal) => prepare(scope, pause.since, signal));
  return (
    <ActionForm title={`Resume ${describeScope(scope)}`} verb="Resume" action={preview.data}>
      <p>{sentence(describePause(pause))}</p>
      <p>Once it is resumed, Tidemark undoes what was changed by hand, and writes the revisions that have waited.</p>
      <Loaded what="the dry run" fetched={preview}>
        {({ runs, others }) => (
          <>
            <Cut items={others} most={3} noun="pause">
              {(other) => (
                <li class="notice">
                  {sentence(`also, ${describePause(other)}`)} The dry run leaves out what that pause holds back, which
                  is written when it ends.
                </li>
              )}
            </Cut>
            <DryRunResults runs={runs} />
          </>
        )}
      </Loaded>
    </ActionForm>
  );
}

async function prepare(
  scope: PauseScope,
  since: number,
  signal: AbortSignal,
): Promise<PreparedAction & { runs: DryRun[]; others: Pause[] }> {
  const shown = await readGuarded(scope, since, signal);
  const runs = await dryRuns(scope, signal);
  const send = async (): Promise<string[]> => {
    const now = await readGuarded(scope, since, signal);
    const gone = shown.others.find((other) => !now.others.some(hasScope(other)));
    if (gone !== undefined) {
      throw new StatusError(
        `the pause of ${describeScope(gone)} has ended since the dry run, so resuming could write more than it showed`,
        409,
      );
    }
    if (now.revisions !== shown.revisions) {
      throw new StatusError('a revision has changed since the dry run, so resuming would write something else', 409);
    }
    const query = (scope.bundle ?? scope.cluster) ? { ...scope } : { all: 'true' };
    const { ended, remaining } = await write<Resumed>('DELETE', urlOf(['pauses'], query), scope);
    return [
      `${describeScope(scope)} ${ended ? 'is resumed' : 'was not paused'}`,
      ...remaining.map((other) => `still, ${describePause(other)}`),
    ];
  };
  return { runs, others: shown.others, command: ['resume', ...scopeWords(scope)], consents: consentsFor(runs), send };
}

/** As with the command, a fleet that is too large to preview can still be resumed. */
async function dryRuns(scope: PauseScope, signal: AbortSignal): Promise<DryRun[]> {
  try {
    return await awaitDryRuns((await postDryRun<StartedJobs>(urlOf(['pauses', 'diffs']), scope)).jobs, signal);
  } catch (error) {
    if (!(error instanceof StatusError && error.code === 413)) throw error;
    return [{ place: scope.cluster ?? scope.bundle ?? 'The fleet', error: error.message }];
  }
}

/** What a dry run's result rests on. */
interface ResumeGuard {
  /** Sums up the revisions that resuming would write. */
  revisions: string;
  /** The dry run skips whatever these stop. */
  others: Pause[];
}

/**
 * Throws if the pause is no longer the one that was shown. The route takes no guard, and a dialog can stay open for
 * hours, so this is read before the dry run and before the write.
 */
async function readGuarded(scope: PauseScope, since: number, signal: AbortSignal): Promise<ResumeGuard> {
  const { bundle, cluster } = scope;
  const path = bundle === undefined ? ['bundles'] : ['bundles', bundle];
  const reading: Promise<FleetStatus | BundleDetails> =
    bundle === undefined && cluster === undefined
      ? readFleet((query) => get(urlOf(path, query), signal))
      : get(urlOf(path, { cluster }), signal);
  const status = await reading.catch(async (error: unknown) => {
    if (!(error instanceof StatusError && error.code === 404)) throw error;
    // A pause outlasts its bundle, and is then listed only with the fleet.
    return { ...(await get<FleetStatus>(urlOf(['bundles'], { limit: '1' }), signal)), bundles: [] };
  });
  const pause = status.pauses?.find(hasScope(scope));
  if (pause !== undefined && pause.since !== since) {
    throw new StatusError(`the pause has been replaced: ${describePause(pause)}`, 409);
  }
  const bundles = 'bundles' in status ? status.bundles : [status];
  const revisions = bundles.flatMap((one) => one.clusters.map((at) => `${one.bundle} ${at.cluster} ${at.revision}`));
  return { revisions: revisions.join(), others: overlappingPauses(status.pauses ?? [], scope) };
}

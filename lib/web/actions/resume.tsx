import type { VNode } from 'preact';
import { StatusError } from '../../common/errors.ts';
import type { StartedJobs } from '../../contract/jobs.ts';
import { describePause, describeScope, type Pause, type PauseScope, type Resumed } from '../../contract/pauses.ts';
import type { BundleDetails, FleetStatus } from '../../contract/status.ts';
import { get, urlOf, write } from '../api.ts';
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
        {({ runs }) => <DryRunResults runs={runs} />}
      </Loaded>
    </ActionForm>
  );
}

async function prepare(
  scope: PauseScope,
  since: number,
  signal: AbortSignal,
): Promise<PreparedAction & { runs: DryRun[] }> {
  const shown = await readRevisions(scope, since, signal);
  const runs = await dryRuns(scope, signal);
  const send = async (): Promise<string[]> => {
    if ((await readRevisions(scope, since, signal)) !== shown) {
      throw new StatusError('a revision has changed since the dry run, so resuming would write something else', 409);
    }
    const query = (scope.bundle ?? scope.cluster) ? { ...scope } : { all: 'true' };
    const { ended, remaining } = await write<Resumed>('DELETE', urlOf(['pauses'], query), scope);
    return [
      `${describeScope(scope)} ${ended ? 'is resumed' : 'was not paused'}`,
      ...remaining.map((other) => `still, ${describePause(other)}`),
    ];
  };
  return { runs, command: ['resume', ...scopeWords(scope)], consents: consentsFor(runs), send };
}

/** As with the command, a fleet that is too large to preview can still be resumed. */
async function dryRuns(scope: PauseScope, signal: AbortSignal): Promise<DryRun[]> {
  try {
    return await awaitDryRuns((await write<StartedJobs>('POST', urlOf(['pauses', 'diffs']), scope)).jobs, signal);
  } catch (error) {
    if (!(error instanceof StatusError && error.code === 413)) throw error;
    return [{ place: scope.cluster ?? scope.bundle ?? 'The fleet', error: error.message }];
  }
}

/**
 * Sums up the revisions that resuming would write, and throws if the pause is no longer the one that was shown. The
 * route takes no guard, and a dialog can stay open for hours, so this is read before the dry run and before the write.
 */
async function readRevisions({ bundle, cluster }: PauseScope, since: number, signal: AbortSignal): Promise<string> {
  const url = urlOf(bundle === undefined ? ['bundles'] : ['bundles', bundle], { cluster });
  const status = await get<FleetStatus | BundleDetails>(url, signal).catch((error: unknown) => {
    // A pause outlasts its bundle.
    if (error instanceof StatusError && error.code === 404) return undefined;
    throw error;
  });
  if (status === undefined) return '';
  const pause = status.pauses?.find((one) => one.bundle === bundle && one.cluster === cluster);
  if (pause !== undefined && pause.since !== since) {
    throw new StatusError(`the pause has been replaced: ${describePause(pause)}`, 409);
  }
  const bundles = 'bundles' in status ? status.bundles : [status];
  return bundles.flatMap((one) => one.clusters.map((at) => `${one.bundle} ${at.cluster} ${at.revision}`)).join();
}

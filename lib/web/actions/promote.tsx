import type { VNode } from 'preact';
import { listSome } from '../../common/text.ts';
import { MAX_DIFF_CLUSTERS, type StartedDiffs } from '../../contract/jobs.ts';
import { describeStage, type Promoted, type RolloutInfo } from '../../contract/rollouts.ts';
import type { BundleStatus } from '../../contract/status.ts';
import { postDryRun, urlOf, write } from '../api.ts';
import { localTime } from '../format.ts';
import { Loaded } from '../states.tsx';
import { ActionForm, flag, type PreparedAction } from './dialog.tsx';
import { awaitDryRuns, useOnce, type DryRun } from './dry-run.ts';
import { consentsFor } from './effects.ts';
import { BlockedNotice, DryRunResults } from './preview.tsx';

export function PromoteDialog({ status, rollout }: { status: BundleStatus; rollout: RolloutInfo }): VNode {
  const { revision, stage, stages, phase, soakEndsAt } = rollout;
  // After the last stage come the clusters that joined during the rollout.
  const reached =
    stages[stage]?.clusters ??
    status.clusters.filter((one) => one.rollout?.state === 'Waiting').map(({ cluster }) => cluster);
  const preview = useOnce((signal) => prepare(status.bundle, rollout, reached, signal));
  const next = stage < stages.length ? `starts ${describeStage({ stage: stage + 1, stages })}` : 'finishes the rollout';
  return (
    <ActionForm title={`Promote revision ${revision} of ${status.bundle}`} verb="Promote" action={preview.data}>
      <p>
        This ends {describeStage(rollout)}, and {next}.{' '}
        {reached.length > 0 && (
          <>
            Revision {revision} then goes to <strong>{listSome(reached, 20)}</strong>.
          </>
        )}
      </p>
      {phase === 'Soaking' && soakEndsAt !== undefined && (
        <p class="notice">It cuts short the soak, which would end at {localTime(soakEndsAt)}.</p>
      )}
      <BlockedNotice clusters={status.clusters.filter(({ cluster }) => reached.includes(cluster))} />
      <Loaded what="the dry run" fetched={preview}>
        {({ runs }) => <DryRunResults runs={runs} />}
      </Loaded>
    </ActionForm>
  );
}

async function prepare(
  bundle: string,
  { revision: ifRevision, stage: ifStage }: RolloutInfo,
  reached: readonly string[],
  signal: AbortSignal,
): Promise<PreparedAction & { runs: DryRun[] }> {
  // A dry run of a rollback to the current revision says what that revision has yet to do in each cluster.
  const url = urlOf(['bundles', bundle, 'rollback', 'diffs']);
  const clusters = reached.length > MAX_DIFF_CLUSTERS ? undefined : reached;
  const { jobs } = await postDryRun<StartedDiffs>(url, { to: ifRevision, ifRevision, clusters });
  const runs = await awaitDryRuns(
    jobs.filter(({ cluster }) => reached.includes(cluster)),
    signal,
  );
  const send = async (): Promise<string[]> => {
    const { rollout } = await write<Promoted>('POST', urlOf(['bundles', bundle, 'promote']), { ifRevision, ifStage });
    const where = rollout.phase === 'Finished' ? 'has finished' : `is at ${describeStage(rollout)}`;
    return [`promoted. The rollout of revision ${rollout.revision} ${where}`];
  };
  const command = ['promote', bundle, ...flag('--if-revision', ifRevision), ...flag('--if-stage', ifStage)];
  return { runs, command, consents: consentsFor(runs), send };
}

import type { VNode } from 'preact';
import { listSome } from '../../common/text.ts';
import type { Committed, RevisionInfo, RevisionPage, RollbackPlan } from '../../contract/bundles.ts';
import type { StartedDiffs } from '../../contract/jobs.ts';
import type { ClusterStatus } from '../../contract/status.ts';
import { get, postDryRun, urlOf, write } from '../api.ts';
import { RevisionFacts } from '../bundle/revision-facts.tsx';
import { counted, sentence } from '../format.ts';
import { Loaded } from '../states.tsx';
import { ActionForm, flag, type PreparedAction } from './dialog.tsx';
import { awaitDryRuns, useOnce, type DryRun } from './dry-run.ts';
import { consentsFor } from './effects.ts';
import { BlockedNotice, DryRunResults } from './preview.tsx';

interface RollbackProps {
  bundle: string;
  /** The revision that the user saw as the current one. */
  from: number;
  /** By default the server picks it, as it does for the command. */
  to?: number | undefined;
  clusters: readonly ClusterStatus[];
}

interface PreparedRollback extends PreparedAction {
  restores: RevisionInfo;
  runs: DryRun[];
  notices: string[];
}

/** Why the revision before the current one is no target unless the user names it. */
interface NoDefaultTarget {
  obstacle: string;
}

export function RollbackDialog(props: RollbackProps): VNode {
  const { bundle, from, to = from - 1, clusters } = props;
  const fetched = useOnce(async (signal) => (await checkDefaultTarget(props, signal)) ?? prepare(props, signal));
  const { data } = fetched;
  if (data !== undefined && 'obstacle' in data) {
    return (
      <ActionForm title={`Roll back ${bundle}`} verb="Roll back" action={undefined}>
        <p class="notice">
          {data.obstacle} Choose the revision that you mean, with its button under Revisions in the bundle's view.
        </p>
      </ActionForm>
    );
  }
  const preview = { ...fetched, data };
  return (
    <ActionForm title={`Roll back ${bundle} from revision ${from} to ${to}`} verb="Roll back" action={preview.data}>
      <p>
        This makes revision {from + 1}, with the manifests, clusters and flags of revision {to}.
      </p>
      <BlockedNotice clusters={clusters} />
      <Loaded what="the dry run" fetched={preview}>
        {({ restores, notices, runs }) => (
          <>
            <div class="restored">
              <RevisionFacts revision={restores} />
            </div>
            {notices.map((notice) => (
              <p class="notice">{sentence(notice)}</p>
            ))}
            <DryRunResults runs={runs} />
          </>
        )}
      </Loaded>
    </ActionForm>
  );
}

async function readRevision(bundle: string, number: number, signal: AbortSignal): Promise<RevisionInfo | undefined> {
  const url = urlOf(['bundles', bundle, 'revisions'], { before: String(number + 1), limit: '1' });
  return (await get<RevisionPage>(url, signal)).revisions.find((one) => one.number === number);
}

/** The server refuses these too, but with advice for the command line. */
async function checkDefaultTarget(
  { bundle, from, to }: RollbackProps,
  signal: AbortSignal,
): Promise<NoDefaultTarget | undefined> {
  const previous = to === undefined ? await readRevision(bundle, from - 1, signal) : undefined;
  if (previous?.action === 'delete') return { obstacle: `The previous revision, ${from - 1}, deleted the bundle.` };
  if (previous?.rollout?.phase === 'Failed') return { obstacle: `The previous revision, ${from - 1}, failed.` };
  return undefined;
}

async function prepare(
  { bundle, from: ifRevision, to: wanted }: RollbackProps,
  signal: AbortSignal,
): Promise<PreparedRollback> {
  const url = (...end: string[]): string => urlOf(['bundles', bundle, 'rollback', ...end]);
  const plan = await postDryRun<RollbackPlan>(url('plans'), { to: wanted, ifRevision, reportPrune: { objects: 0 } });
  const to = plan.restores;
  const [started, restores] = await Promise.all([
    postDryRun<StartedDiffs>(url('diffs'), { to, ifRevision }),
    readRevision(bundle, to, signal),
  ]);
  if (restores === undefined) throw new Error(`revision ${to} is no longer kept`);
  const runs = await awaitDryRuns(started.jobs, signal);

  // The server refuses the rollback if it would by then prune more than this in any cluster.
  const limit = restores.options.prune ? Math.max(0, ...plan.prunes.map(({ count }) => count)) : undefined;
  const unshown = plan.prunes.filter(({ cluster, count }) => count > deletionsIn(runs, cluster));
  const mayPrune = unshown.reduce((sum, { cluster, count }) => sum + count - deletionsIn(runs, cluster), 0);
  const send = async (): Promise<string[]> => {
    const maxPrune = limit === undefined ? undefined : { objects: limit };
    const { number, warnings } = await write<Committed>('POST', url(), { to, ifRevision, maxPrune });
    return [`rolled back to revision ${to}, as revision ${number}`, ...warnings];
  };
  return {
    restores,
    runs,
    notices: [...noticesOf(started, restores), ...unshown.map(({ message }) => `it may delete ${message}`)],
    command: [
      'rollback',
      bundle,
      ...flag('--to', to),
      ...flag('--if-revision', ifRevision),
      ...flag('--max-prune', limit),
    ],
    consents: [
      ...consentsFor(runs),
      ...(mayPrune > 0 ? [`Delete up to ${counted(mayPrune, 'object')} that no dry run shows`] : []),
    ],
    send,
  };
}

function deletionsIn(runs: readonly DryRun[], cluster: string): number {
  const differences = runs.flatMap((run) => (run.place === cluster && 'result' in run ? run.result.differences : []));
  return differences.filter(({ action, recreate }) => action === 'delete' && !recreate).length;
}

function noticesOf({ ends, warnings, stages = [], jobs }: StartedDiffs, { number, rollout }: RevisionInfo): string[] {
  const order = stages.map(({ clusters }) => listSome(clusters)).join('; then ');
  return [
    ...(rollout?.phase === 'Failed' ? [`the rollout of revision ${number} failed`] : []),
    ...(jobs.length === 0 ? ['it targets no cluster at present'] : []),
    ...(stages.length > 1 ? [`it goes through its stages again: ${order}`] : []),
    ...ends.map(({ message }) => `this revision ${message}`),
    ...warnings,
  ];
}

// Turns the fleet's status into a list of what is wrong, each entry with its next step. One cause gives one entry: a
// silent cluster is one problem, not one for each of its bundles.
import { listSome } from '../../common/text.ts';
import type { ClusterReport, ClusterSilence } from '../../contract/clusters.ts';
import { describeScope, type Pause } from '../../contract/pauses.ts';
import type { BundleStatus, ClusterStatus } from '../../contract/status.ts';
import { counted, localTime, sentence } from '../format.ts';
import { bundleProblems } from './bundle-problems.ts';
import type { FleetModel } from './model.ts';
import { PROBLEM_KINDS, type FleetProblem } from './problem-kinds.ts';

const SILENCES: Record<ClusterSilence['cause'], Pick<FleetProblem, 'kind' | 'step'>> = {
  apiServer: {
    kind: 'API server down',
    step: 'Check the API server and the network to it. The forwarder is running, and resumes by itself.',
  },
  forwarder: { kind: 'Forwarder silent', step: 'Check that the forwarder is running, and read its log.' },
  ingest: { kind: 'Recording behind', step: "Check the ingest function's queue and log. The forwarder is sending." },
};

/** The problems in `shown`, worst first. `whole` is the fleet before it was filtered. */
export function problemsOf(shown: FleetModel, whole: FleetModel = shown): FleetProblem[] {
  const { clusters, bundles, pauses, unread } = shown;
  const byName = new Map<string | undefined, BundleStatus>(whole.bundles.map((one) => [one.bundle, one]));
  const unknown = unknownByCluster(bundles);
  const order = Object.keys(PROBLEM_KINDS);
  const problems: FleetProblem[] = [
    ...clusters.flatMap((cluster) => clusterProblem(cluster, unknown.get(cluster.name) ?? []) ?? []),
    ...bundles.flatMap((one) => bundleProblems(one, byName.get(one.bundle) ?? one)),
    ...pauses.map((pause) => ({ ...pauseProblem(pause), pause, status: byName.get(pause.bundle) })),
  ];
  problems.sort((a, b) => order.indexOf(a.kind) - order.indexOf(b.kind));
  // An action's dialog names the bundle's clusters, so none is offered until all are known.
  return unread === 0 ? problems : problems.map((one) => ({ ...one, status: undefined, pause: undefined }));
}

type UnknownCell = [bundle: string, status: ClusterStatus];

function unknownByCluster(bundles: readonly BundleStatus[]): Map<string, UnknownCell[]> {
  const found = new Map<string, UnknownCell[]>();
  for (const { bundle, clusters } of bundles) {
    for (const cell of clusters.filter(({ state }) => state === 'Unknown')) {
      if (!found.has(cell.cluster)) found.set(cell.cluster, []);
      found.get(cell.cluster)?.push([bundle, cell]);
    }
  }
  return found;
}

function clusterProblem(
  { name, state, silence, heardAt }: ClusterReport,
  unknown: UnknownCell[],
): FleetProblem | undefined {
  const about = {
    subject: name,
    link: { view: 'timeline', cluster: name },
    command: ['tidemark', 'doctor', '--cluster', name],
  };
  const names = listSome(
    unknown.map(([bundle]) => bundle),
    3,
  );
  const unseen =
    unknown.length === 0 ? '' : ` The state of ${counted(unknown.length, 'bundle')} is unknown here: ${names}.`;
  if (state === 'NeverConnected') {
    return {
      ...about,
      kind: 'Never connected',
      cause: `No forwarder has reported yet.${unseen}`,
      step: 'Start its forwarder.',
    };
  }
  if (state === 'Silent') {
    const since = heardAt === undefined ? '' : ` Nothing is recorded after ${localTime(heardAt)}.`;
    const cause = sentence(silence?.reason ?? 'no heartbeat has arrived') + since + unseen;
    return { ...about, ...SILENCES[silence?.cause ?? 'forwarder'], cause };
  }
  if (unknown.length === 0) return undefined;
  const explained = unknown.find(([, cell]) => cell.reason !== undefined)?.[1];
  const reason = explained?.reason ?? 'some of its objects cannot be seen';
  if (explained?.foundAt !== undefined) {
    return {
      ...about,
      kind: 'State unknown',
      cause: `${sentence(reason)} That was found at ${localTime(explained.foundAt)}.${unseen}`,
      step: 'The cluster is recording, and the next check will try again. If this lasts, find out which link fails.',
    };
  }
  return {
    ...about,
    kind: 'State unknown',
    cause: sentence(reason) + unseen,
    step: 'Find out which link to the cluster fails.',
  };
}

function pauseProblem(pause: Pause): FleetProblem {
  const { bundle, cluster, author, since, until, reason } = pause;
  const end = until === undefined ? 'with no end' : `until ${localTime(until)}`;
  return {
    kind: 'Paused',
    subject: describeScope(pause).replace(/^the (bundle|cluster) /, ''),
    link: bundle === undefined ? undefined : { view: 'bundle', bundle },
    cause: `Paused since ${localTime(since)} by ${author}, ${end}${reason ? `: ${reason}` : '.'}`,
    step: 'Nothing is applied or repaired meanwhile. See what resuming would undo, then run it without --dry-run.',
    command: [
      'tidemark',
      'resume',
      ...(bundle ? [bundle] : []),
      ...(cluster ? ['--cluster', cluster] : []),
      '--dry-run',
    ],
  };
}

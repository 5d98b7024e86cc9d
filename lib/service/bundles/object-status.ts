import pMap from 'p-map';
import type { Revision } from '../../bundles/bundles.ts';
import type { IndexEntry, RevisionIndex } from '../../bundles/contents.ts';
import type { Cluster } from '../../clusters/clusters.ts';
import type { ClusterSilence } from '../../contract/clusters.ts';
import type { ObjectStatus, SyncState } from '../../contract/status.ts';
import type { Health } from '../../health/health.ts';
import { clusterHealth, isCurrent, type RecordingHealth } from '../../history/read/health.ts';
import { readBreaker, type Breaker, type Placement } from '../../inventory/placements.ts';
import { desiredHashOf, recordAmong, type ObjectRecord, type Records } from '../../inventory/records.ts';
import { identityOf } from '../../manifests/manifests.ts';
import type { HookHealth } from '../../reconcile/hooks/ending.ts';
import { RecordedHealth } from '../../reconcile/recorded-health.ts';
import type { Services } from '../../store/services.ts';
import { silenceOf } from '../clusters/silence.ts';
import { hookHealthIn, SYNC_STATE_OF_HOOK } from './hook-status.ts';

type ObjectSync = Omit<ObjectStatus, 'health' | 'healthReason'>;

/** An object in one of these states keeps it while the bundle is paused. */
const WORSE_THAN_A_PAUSE: readonly SyncState[] = ['Contested', 'Failed', 'Unknown'];
const CONCURRENCY = 8;

/** What history holds of one cluster, and whether it is offline. The bundles of one request share it. */
export interface ClusterHistory {
  recording: RecordingHealth;
  objects: RecordedHealth;
  silence: ClusterSilence | undefined;
  breaker: Breaker | undefined;
}

export async function readClusterHistory(services: Services, cluster: Cluster): Promise<ClusterHistory> {
  const [recording, breaker] = await Promise.all([
    clusterHealth(services, cluster.name),
    readBreaker(services.table, cluster.name),
  ]);
  const silence = await silenceOf(services, cluster, recording);
  return { recording, objects: new RecordedHealth(services, recording), silence, breaker: breaker?.value };
}

interface ObjectsInCluster {
  revision: Revision;
  index: RevisionIndex;
  placement: Placement | undefined;
  records: Records;
  history: ClusterHistory;
  /** A check of this revision has tried every object. */
  finished: boolean;
  paused: boolean;
  /** Why nothing that is stored about the cluster can be trusted. */
  unknownReason: string | undefined;
  now: number;
}

export async function objectStatuses(entries: readonly IndexEntry[], known: ObjectsInCluster): Promise<ObjectStatus[]> {
  const { revision, records, history, finished, paused, unknownReason, now } = known;
  const recordingOf = recordingCaveats(history.objects, now);
  const hookHealthOf = hookHealthIn(revision, known.index, known.placement, history.objects);
  const syncOf = (entry: IndexEntry, stored: ObjectSync): ObjectSync => {
    if (unknownReason !== undefined) return { ...stored, state: 'Unknown', lastKnown: stored.state };
    const status = stored.state === 'InSync' && !stored.hook ? { ...stored, ...recordingOf(entry) } : stored;
    const isPaused = paused && !WORSE_THAN_A_PAUSE.includes(status.state);
    return isPaused ? { ...status, state: 'Paused', lastKnown: status.state } : status;
  };
  const statusOf = async (entry: IndexEntry): Promise<ObjectStatus> => {
    const record = recordAmong(records, entry);
    const ofHook = entry.hook && (await hookHealthOf(entry, record));
    const sync = syncOf(entry, ofHook ? hookStatusOf(entry, ofHook) : syncStatusOf(revision, entry, record, finished));
    const health: Health =
      sync.state === 'Unknown'
        ? { state: 'Unknown', reason: unknownReason ?? sync.reason ?? 'it cannot be seen' }
        : (ofHook ??
          (await history.objects.of(entry, record?.bundle === revision.bundle ? record : undefined, revision.options)));
    return { ...sync, health: health.state, healthReason: health.reason };
  };
  return pMap(entries, statusOf, { concurrency: CONCURRENCY });
}

function hookStatusOf(entry: IndexEntry, { state, reason }: HookHealth): ObjectSync {
  return { ...identityOf(entry), hook: true, state: SYNC_STATE_OF_HOOK[state], reason };
}

function syncStatusOf(
  revision: Revision,
  entry: IndexEntry,
  record: ObjectRecord | undefined,
  finished: boolean,
): ObjectSync {
  const identity = identityOf({ ...entry, namespace: (record ?? entry).namespace });
  if (record !== undefined && record.bundle !== revision.bundle && finished) {
    return { ...identity, state: 'Failed', reason: `it belongs to the bundle ${record.bundle}: drop it there first` };
  }
  if (record?.bundle !== revision.bundle) return { ...identity, state: 'Pending' };
  const isUpToDate = record.desiredHash === desiredHashOf(entry, revision.options);
  return { ...identity, ...(isUpToDate ? record.status : { state: 'Pending' }), lastRepair: record.lastRepair };
}

/**
 * `InSync` is only current if the object's kind is being recorded. The function that this returns adds a caveat for a
 * kind that is never recorded, and gives `Unknown` for one whose stream has fallen behind.
 */
function recordingCaveats(history: RecordedHealth, now: number): (entry: IndexEntry) => Partial<ObjectSync> {
  return (entry) => {
    const stream = history.streamOf(entry);
    if (stream !== undefined && isCurrent(stream, now)) return {};
    if (stream === undefined) return { reason: 'as of the last periodic check: its kind is not recorded' };
    const reason = `${stream.id.resource} is not being recorded: ${stream.problem ?? 'it has not been heard of lately'}`;
    return { state: 'Unknown', lastKnown: 'InSync', reason };
  };
}

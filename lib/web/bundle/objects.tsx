import type { VNode } from 'preact';
import { describeUser } from '../../contract/changes.ts';
import { SYNC_STATES, type ClusterStatus, type ObjectStatus, type SyncState } from '../../contract/status.ts';
import type { HealthState } from '../../health/health.ts';
import { objectId } from '../../manifests/manifests.ts';
import { Badge, labelOf } from '../fleet/badge.tsx';
import { localTime, sentence, withLocalTimes } from '../format.ts';
import { TimelineLink } from './links.tsx';
import { Cut, Folded } from './lists.tsx';

const CLUSTERS_OPEN = 3;

/** Sync states and health on one scale. What is known to be broken comes before what cannot be seen. */
const WORST_FIRST: (SyncState | HealthState)[] = [
  'Failed',
  'Degraded',
  'Contested',
  'Drifted',
  'Unknown',
  'Progressing',
  'Pending',
  'Paused',
];

function rankOf({ state, health, lastKnown }: Pick<ObjectStatus, 'state' | 'health' | 'lastKnown'>): number {
  const rank = WORST_FIRST.findIndex((each) => each === state || each === health || each === lastKnown);
  return rank === -1 ? WORST_FIRST.length : rank;
}

/** The cluster `wanted`, which a link names, comes first. */
export function BundleObjects({ clusters, wanted }: { clusters: readonly ClusterStatus[]; wanted?: string }): VNode {
  const place = (one: ClusterStatus): number => (one.cluster === wanted ? -1 : rankOf(one));
  const sorted = clusters.toSorted((a, b) => place(a) - place(b));
  const opened = sorted
    .slice(0, CLUSTERS_OPEN)
    .filter((one) => clusters.length === 1 || place(one) < WORST_FIRST.length);
  return (
    <Cut class="card ruled" items={sorted} most={10} noun="cluster">
      {(status) => (
        <li key={status.cluster}>
          <Folded title={<ClusterLine {...status} />} isOpen={opened.includes(status)}>
            <ClusterObjects {...status} />
          </Folded>
        </li>
      )}
    </Cut>
  );
}

function ClusterLine({ cluster, state, health, revision, counts }: ClusterStatus): VNode {
  const tally = SYNC_STATES.toReversed().flatMap((of) =>
    counts[of] ? `${counts[of]} ${labelOf(of).toLowerCase()}` : [],
  );
  return (
    <span class="line">
      <strong>{cluster}</strong>
      <Badge state={state} />
      <Badge state={health} />
      <span class="muted end">
        {[revision === 0 ? 'No revision yet' : `Revision ${revision}`, ...tally].join(' · ')}
      </span>
    </span>
  );
}

function ClusterObjects({ cluster, reason, objects, dropped }: ClusterStatus): VNode {
  const at = { cluster, since: '24h' };
  return (
    <>
      {reason !== undefined && <p class="cause">{sentence(reason)}</p>}
      <Cut class="objects" items={objects.toSorted((a, b) => rankOf(a) - rankOf(b))} most={10} noun="object">
        {(object) => (
          <li key={objectId(object)}>
            <TimelineLink object={object} at={at} />
            <Badge state={object.state} />
            <Badge state={object.health} />
            <span class="muted why">{explain(object).join('\n')}</span>
          </li>
        )}
      </Cut>
      <Cut
        class="objects"
        items={dropped.toSorted((a, b) => Number(b.failed) - Number(a.failed))}
        most={5}
        noun="dropped object"
      >
        {(object) => (
          <li key={objectId(object)}>
            <TimelineLink object={object} at={at} />
            <span class={object.failed ? 'badge bad' : 'badge'}>Left behind</span>
            <span class="muted why">No longer in the bundle, and still there: {object.reason}</span>
          </li>
        )}
      </Cut>
    </>
  );
}

function explain(object: ObjectStatus): string[] {
  const { reason, lastKnown, health, healthReason, hook, lastRepair, warnings = [], yielded = [] } = object;
  const repaired = lastRepair?.action === 'create' ? 'created again' : lastRepair?.fields.join(', ');
  const by = lastRepair?.driftedBy ? `, after a change by ${describeUser(lastRepair.driftedBy)}` : '';
  return [
    hook && 'A hook',
    lastKnown && `Last known: ${labelOf(lastKnown).toLowerCase()}`,
    reason && withLocalTimes(reason),
    health !== 'Healthy' && healthReason !== reason && withLocalTimes(healthReason),
    lastRepair && `Repaired at ${localTime(lastRepair.at)}${by}: ${repaired}`,
    ...warnings.map((warning) => `Warning: ${warning}`),
    ...yielded.map((field) => `Left to others: ${field.path} (${field.reason})`),
  ].flatMap((line) => line || []);
}

import type { VNode } from 'preact';
import {
  objectGravity,
  SYNC_STATES,
  troubleRank,
  type BundleStatus,
  type ClusterStatus,
} from '../../contract/status.ts';
import { objectId } from '../../manifests/manifests.ts';
import { ShellCommand } from '../copy.tsx';
import { Badge, HealthBadge, labelOf, PlacementBadge } from '../fleet/badge.tsx';
import { adviceOn } from '../fleet/bundle-problems.ts';
import { worstFirst } from '../fleet/model.ts';
import { differs, explain, Values } from '../fleet/objects.tsx';
import { sentence } from '../format.ts';
import { TimelineLink } from './links.tsx';
import { Cut, Folded } from './lists.tsx';

const CLUSTERS_OPEN = 3;
/** Each object's values take a request at each refresh. */
const OBJECTS_WITH_VALUES = 25;

function rankOf(status: ClusterStatus): number {
  return status.objects.reduce((worst, object) => Math.max(worst, troubleRank(object)), troubleRank(status));
}

/** The cluster `wanted`, which a link names, comes first. */
export function BundleObjects({ bundle, wanted }: { bundle: BundleStatus; wanted?: string }): VNode {
  const { clusters } = bundle;
  const rank = (one: ClusterStatus): number => (one.cluster === wanted ? Infinity : rankOf(one));
  const sorted = worstFirst(clusters, rank);
  const opened = sorted.slice(0, CLUSTERS_OPEN).filter((one) => clusters.length === 1 || rank(one) > 0);
  return (
    <Cut class="card ruled" items={sorted} most={10} noun="cluster">
      {(status) => (
        <li key={status.cluster}>
          <Folded title={<ClusterLine {...status} />} isOpen={opened.includes(status)}>
            <ClusterObjects bundle={bundle} status={status} />
          </Folded>
        </li>
      )}
    </Cut>
  );
}

function ClusterLine({ cluster, state, health, revision, rollout, counts }: ClusterStatus): VNode {
  const tally = SYNC_STATES.toReversed().flatMap((of) =>
    counts[of] ? `${counts[of]} ${labelOf(of).toLowerCase()}` : [],
  );
  return (
    <span class="line">
      <strong>{cluster}</strong>
      <PlacementBadge state={state} rollout={rollout} />
      <HealthBadge health={health} />
      <span class="muted end">
        {[revision === 0 ? 'No revision yet' : `Revision ${revision}`, ...tally].join(' · ')}
      </span>
    </span>
  );
}

function ClusterObjects({ bundle, status }: { bundle: BundleStatus; status: ClusterStatus }): VNode {
  const { cluster, reason, dropped } = status;
  const objects = worstFirst(status.objects, objectGravity);
  const [worst] = objects;
  const advice = worst && troubleRank(worst) > 0 ? adviceOn(bundle, cluster, worst) : undefined;
  const withValues = bundle.partial ? [] : objects.filter(differs).slice(0, OBJECTS_WITH_VALUES);
  const at = { cluster, since: '24h' };
  return (
    <>
      {reason !== undefined && <p class="cause">{sentence(reason)}</p>}
      {advice && (
        <div class="advice">
          <p>{advice.step}</p>
          {advice.command && <ShellCommand words={advice.command} />}
        </div>
      )}
      <Cut class="objects" items={objects} most={10} noun="object">
        {(object) => (
          <li key={objectId(object)}>
            <TimelineLink object={object} at={at} />
            <span class="states">
              {object.state === 'Paused' && object.lastKnown && <Badge state={object.lastKnown} />}
              <Badge state={object.state} />
            </span>
            <HealthBadge health={object.health} />
            <span class="muted why">{explain(object).join('\n')}</span>
            {withValues.includes(object) && <Values bundle={bundle.bundle} cluster={cluster} object={object} />}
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

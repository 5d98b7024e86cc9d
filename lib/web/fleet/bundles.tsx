import type { VNode } from 'preact';
import { formatLocal } from '../../common/when.ts';
import type { Pause } from '../../contract/pauses.ts';
import type {
  BundleDetails,
  BundleStatus,
  ClusterStatus,
  FleetStatus,
  ObjectStatus,
  SyncState,
} from '../../contract/status.ts';
import type { Identity } from '../../manifests/manifests.ts';
import { urlOf, useGet } from '../api.ts';
import { counted, fullName, kubectlKind, sentence } from '../format.ts';
import { Empty, Loaded } from '../states.tsx';
import { go, hashOf } from '../view.ts';
import { Badge, labelOf } from './badge.tsx';

const OBJECTS_SHOWN = 200;

export function Bundles({ fleet, open }: { fleet: FleetStatus; open?: string }): VNode {
  return (
    <>
      {fleet.pauses.map((pause) => (
        <p class="notice">{describePause(pause)}</p>
      ))}
      {fleet.bundles.length === 0 && (
        <Empty title="No bundles">
          There is none that this token can see. Make one with <code>tidemark apply NAME -f manifests/</code>.
        </Empty>
      )}
      {fleet.bundles.map((status) => (
        <Bundle key={status.bundle} status={status} isOpen={status.bundle === open} />
      ))}
    </>
  );
}

function describePause({ bundle, cluster, author, until, reason }: Pause): string {
  const what = `${bundle === undefined ? 'Everything' : `The bundle ${bundle}`}${cluster ? ` in ${cluster}` : ''}`;
  return `${what} is paused by ${author}${until ? ` until ${formatLocal(until)}` : ''}${reason ? `: ${reason}` : '.'}`;
}

function Bundle({ status, isOpen }: { status: BundleStatus; isOpen: boolean }): VNode {
  const { bundle, state, revision, author, createdAt, reason, observe, deleted } = status;
  return (
    <article class="card bundle" aria-label={bundle}>
      <header>
        <h3>{bundle}</h3>
        <Badge state={state} />
        {(deleted || observe) && <span class="tag">{deleted ? 'deleted' : 'observed only'}</span>}
        <span class="muted">
          Revision {revision} by {author}, {formatLocal(createdAt)}
        </span>
        <button aria-expanded={isOpen} onClick={() => go({ bundle: isOpen ? undefined : bundle })}>
          {isOpen ? 'Only problems' : 'All objects'}
        </button>
      </header>
      {reason !== undefined && <p class="notice">{sentence(reason)}</p>}
      {isOpen ? <AllObjects bundle={bundle} /> : status.clusters.map((at) => <ClusterSection {...at} />)}
    </article>
  );
}

function AllObjects({ bundle }: { bundle: string }): VNode {
  return (
    <Loaded what="the objects" fetched={useGet<BundleDetails>(urlOf(['bundles', bundle]))}>
      {({ clusters }) => clusters.map((at) => <ClusterSection {...at} />)}
    </Loaded>
  );
}

function ClusterSection({ cluster, state, reason, counts, objects, dropped }: ClusterStatus): VNode {
  const isFine = (object: ObjectStatus): number => Number((object.lastKnown ?? object.state) === 'InSync');
  const shown = objects.toSorted((a, b) => isFine(a) - isFine(b)).slice(0, OBJECTS_SHOWN);
  const tally = Object.entries(counts).map(([of, count]) => `${count} ${labelOf(of as SyncState).toLowerCase()}`);
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  return (
    <div class="placement">
      <p>
        <strong>{cluster}</strong>
        <Badge state={state} />
        <span class="muted">{tally.join(', ')}</span>
        {reason !== undefined && <span>{sentence(reason)}</span>}
      </p>
      <ul>
        {shown.map((object) => (
          <li>
            <ObjectLink cluster={cluster} object={object} />
            <Badge state={object.state} />
            <span class="why">{explain(object).join('\n')}</span>
          </li>
        ))}
        {dropped.slice(0, OBJECTS_SHOWN).map((object) => (
          <li>
            <ObjectLink cluster={cluster} object={object} />
            <span class={`badge ${object.failed ? 'bad' : 'plain'}`}>Left behind</span>
            <span class="why">No longer in the bundle, and still there: {object.reason}</span>
          </li>
        ))}
      </ul>
      {shown.length > 0 && shown.length < total && (
        <p class="muted">
          {shown.length} of {counted(total, 'object')} shown
          {objects.length > shown.length && ': "tidemark status BUNDLE" lists them all'}.
        </p>
      )}
    </div>
  );
}

function explain({ reason, lastKnown, lastRepair, yielded = [] }: ObjectStatus): string[] {
  const repaired = lastRepair?.action === 'create' ? 'created again' : lastRepair?.fields.join(', ');
  return [
    ...(lastKnown ? [`Last known: ${labelOf(lastKnown).toLowerCase()}`] : []),
    ...(reason ? [reason] : []),
    ...(lastRepair ? [`Repaired at ${formatLocal(lastRepair.at)}: ${repaired}`] : []),
    ...yielded.map((field) => `Left to others: ${field.path} (${field.reason})`),
  ];
}

function ObjectLink({ cluster, object }: { cluster: string; object: Identity }): VNode {
  const { namespace, name } = object;
  return (
    <a href={hashOf({ view: 'timeline', cluster, since: '24h', kind: kubectlKind(object), namespace, name })}>
      <span class="muted">{object.kind}</span> {fullName(object)}
    </a>
  );
}

import type { VNode } from 'preact';
import { listSome } from '../../common/text.ts';
import { formatDuration } from '../../common/time.ts';
import type { ClusterReport } from '../../contract/clusters.ts';
import { PauseButton } from '../actions/buttons.tsx';
import { counted, localTime, withLocalTimes } from '../format.ts';
import { Empty, Notes } from '../states.tsx';
import { hashOf } from '../view.ts';
import { Badge } from './badge.tsx';
import { Figures } from './figures.tsx';
import { worstFirst } from './model.ts';
import { usePaged } from './pager.tsx';

const CLUSTERS_SHOWN = 6;

export function Clusters({ clusters }: { clusters: ClusterReport[] }): VNode {
  const sorted = worstFirst(clusters, ({ state }) => ['Recording', 'NeverConnected', 'Silent'].indexOf(state));
  const [shown, pager] = usePaged('clusters', sorted, CLUSTERS_SHOWN);
  if (clusters.length === 0) return <NoClusters />;
  return (
    <section aria-label="Clusters">
      <header>
        <h2>Clusters</h2>
        {pager}
      </header>
      <div class="clusters">
        {shown.map((cluster) => (
          <Cluster key={cluster.name} {...cluster} />
        ))}
      </div>
    </section>
  );
}

export function NoClusters(): VNode {
  return (
    <Empty title="No clusters">
      There is none that this token can see. Add one with <code>tidemark cluster add</code>.
    </Empty>
  );
}

function Cluster(cluster: ClusterReport): VNode {
  const { name, state, labels, lagMs, heardAt, floorTime, outages, outageCount, unrecorded } = cluster;
  const figures = [
    ['Lag', lagMs === undefined ? '–' : formatDuration(lagMs)],
    ['Gaps', outageCount],
    ['Resources', cluster.resources],
    ['Kept for', formatDuration(cluster.retentionMs)],
  ];
  return (
    <article class="card" aria-label={name}>
      <header>
        <h3>
          <a href={hashOf({ view: 'timeline', cluster: name })}>{name}</a>
        </h3>
        <Badge state={state} />
        <PauseButton cluster={name} />
      </header>
      <Figures figures={figures} />
      <p class="muted">
        {floorTime === undefined ? 'Nothing is recorded yet.' : `Epoch ${cluster.epoch}, from ${localTime(floorTime)}.`}
        {state === 'Silent' && heardAt !== undefined && ` Last heard at ${localTime(heardAt)}.`}
        {Object.entries(labels).map(([key, value]) => (
          <span class="tag">{`${key}=${value}`}</span>
        ))}
      </p>
      <Notes
        title={
          outages.length < outageCount
            ? `The latest ${outages.length} of ${outageCount} gaps`
            : `${counted(outageCount, 'gap')} in history`
        }
        lines={outages.map(
          ({ from, to, resources }) => `${localTime(from)} to ${localTime(to)}: ${listSome(resources, 4)}`,
        )}
      />
      <Notes
        title={`${counted(unrecorded.length, 'resource')} not recorded`}
        lines={unrecorded.map(({ resource, reason }) => `${resource}: ${withLocalTimes(reason)}`)}
      />
    </article>
  );
}

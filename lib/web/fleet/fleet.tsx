import type { VNode } from 'preact';
import { SECOND } from '../../common/time.ts';
import type { ClusterReport } from '../../contract/clusters.ts';
import type { FleetStatus } from '../../contract/status.ts';
import { urlOf, useGet } from '../api.ts';
import { Freshness } from '../freshness.tsx';
import { Loaded } from '../states.tsx';
import type { PageState } from '../view.ts';
import { Bundles } from './bundles.tsx';
import { Clusters } from './clusters.tsx';

const REFRESH_EVERY = 30 * SECOND;

export function Fleet({ view }: { view: PageState }): VNode {
  const clusters = useGet<{ clusters: ClusterReport[] }>(urlOf(['clusters']), { every: REFRESH_EVERY });
  const bundles = useGet<FleetStatus>(urlOf(['bundles']), { every: REFRESH_EVERY });
  return (
    <main class="fleet">
      <Freshness heading={<h1>Fleet</h1>} of={[clusters, bundles]}>
        <section aria-label="Clusters">
          <h2>Clusters</h2>
          <Loaded what="the clusters" fetched={clusters}>
            {(data) => <Clusters clusters={data.clusters} />}
          </Loaded>
        </section>
        <section aria-label="Bundles">
          <h2>Bundles</h2>
          <Loaded what="the bundles" fetched={bundles}>
            {(data) => <Bundles fleet={data} open={view.bundle} />}
          </Loaded>
        </section>
      </Freshness>
    </main>
  );
}

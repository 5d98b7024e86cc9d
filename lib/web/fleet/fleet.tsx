import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { SECOND } from '../../common/time.ts';
import { formatLocal } from '../../common/when.ts';
import type { ClusterReport } from '../../contract/clusters.ts';
import type { FleetStatus } from '../../contract/status.ts';
import { urlOf, useGet } from '../api.ts';
import { IconButton } from '../icons.tsx';
import { Loaded } from '../states.tsx';
import type { PageState } from '../view.ts';
import { Bundles } from './bundles.tsx';
import { Clusters } from './clusters.tsx';

const REFRESH_EVERY = 30 * SECOND;

export function Fleet({ view }: { view: PageState }): VNode {
  const [round, setRound] = useState(0);
  const clusters = useGet<{ clusters: ClusterReport[] }>(urlOf(['clusters']), round);
  const bundles = useGet<FleetStatus>(urlOf(['bundles']), round);
  const at = Math.min(clusters.at ?? Infinity, bundles.at ?? Infinity);
  const refresh = (): void => setRound((last) => last + 1);
  // The timer starts at the last reply, so that a slow request is not cancelled by the next one.
  useEffect(() => {
    if ([clusters, bundles].some(({ data, error }) => !data && !error)) return undefined;
    let timer = setTimeout(function whenSeen() {
      if (document.hidden) timer = setTimeout(whenSeen, SECOND);
      else refresh();
    }, REFRESH_EVERY);
    return () => clearTimeout(timer);
  }, [at, clusters.error, bundles.error]);

  return (
    <main class="fleet">
      <div class="heading">
        <h1>Fleet</h1>
        {at < Infinity && <span class="muted">As of {formatLocal(at)}</span>}
        <IconButton icon="refresh" label="Refresh" onClick={refresh} />
      </div>
      <section aria-label="Clusters">
        <h2>Clusters</h2>
        <Loaded what="the clusters" fetched={clusters}>
          {(data) => <Clusters clusters={data.clusters} />}
        </Loaded>
      </section>
      <section aria-label="Bundles">
        <h2>Bundles</h2>
        <Loaded what="the bundles" fetched={bundles}>
          {(data) => <Bundles fleet={data} open={view.bundle} round={round} />}
        </Loaded>
      </section>
    </main>
  );
}

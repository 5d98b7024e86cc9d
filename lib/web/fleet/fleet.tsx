import type { VNode } from 'preact';
import { useEffect, useMemo, useRef } from 'preact/hooks';
import { MINUTE } from '../../common/time.ts';
import type { ClusterList } from '../../contract/clusters.ts';
import type { BundleDetails } from '../../contract/status.ts';
import type { Token } from '../../contract/tokens.ts';
import { urlOf, useGet, type Fetched } from '../api.ts';
import { Freshness } from '../freshness.tsx';
import { Empty, Loaded } from '../states.tsx';
import { go, type PageState } from '../view.ts';
import { Clusters } from './clusters.tsx';
import { BundleGrid } from './grid.tsx';
import { filtered, type FleetModel } from './model.ts';
import { OpenBundle } from './open-bundle.tsx';
import { useKeptLink } from './place.ts';
import { isWrong } from './problem-kinds.ts';
import { ProblemList } from './problem-list.tsx';
import { problemsOf } from './problems.ts';
import { FleetSummary } from './summary.tsx';
import { useFleet } from './use-fleet.ts';

export function Fleet({ view }: { view: PageState }): VNode {
  const [bundles, every] = useFleet();
  const clusters = useGet<ClusterList>(urlOf(['clusters']), { every: Math.min(every, MINUTE / 2) });
  const asked = useGet<BundleDetails>(view.bundle && urlOf(['bundles', view.bundle]), { every });
  // That the bundle is gone is an answer, and does not make the rest old.
  const open = asked.isGone ? { ...asked, data: undefined, at: undefined } : asked;
  const fleet = useMemo((): FleetModel | undefined => {
    const unread = bundles.data?.rest?.clusters ?? 0;
    // The reports of many clusters are slow too. While there is no verdict to give, the bundles do not wait for them.
    const reports = clusters.data?.clusters ?? (unread > 0 && clusters.error === undefined ? [] : undefined);
    return reports && bundles.data && { ...bundles.data, clusters: reports, unread };
  }, [clusters.data, clusters.error, bundles.data]);
  const main = useRef<HTMLElement>(null);
  useKeptLink(main, fleet !== undefined);

  return (
    <main class="fleet" ref={main}>
      <Freshness heading={<h1>Fleet</h1>} of={[clusters, bundles, ...(view.bundle ? [open] : [])]}>
        {fleet ? (
          <WholeFleet fleet={fleet} view={view} open={open} />
        ) : (
          <Loaded what="the clusters" fetched={clusters}>
            {(list) => (
              <>
                <Loaded what="the bundles" fetched={bundles}>
                  {() => null}
                </Loaded>
                <Clusters clusters={list.clusters} />
              </>
            )}
          </Loaded>
        )}
      </Freshness>
    </main>
  );
}

function WholeFleet({
  fleet,
  view,
  open,
}: {
  fleet: FleetModel;
  view: PageState;
  open: Fetched<BundleDetails>;
}): VNode {
  const me = useGet<Token>(urlOf(['whoami'])).data;
  const all = useMemo(() => problemsOf(fleet), [fleet]);
  const shown = useMemo(() => filtered(fleet, view.filter), [fleet, view.filter]);
  const problems = useMemo(() => (shown === fleet ? all : problemsOf(shown, fleet)), [shown]);
  const hidden = all.filter(isWrong).length - problems.filter(isWrong).length;
  return (
    <>
      <FleetSummary fleet={fleet} wrong={all.filter(isWrong)} me={me} />
      <Filter filter={view.filter} />
      {hidden > 0 && <p class="notice">The filter hides {hidden === 1 ? '1 problem' : `${hidden} problems`}.</p>}
      {view.bundle && <OpenBundle key={view.bundle} bundle={view.bundle} fetched={open} />}
      {/* Another filter starts each list at its first page. */}
      <div key={view.filter ?? ''}>
        <ProblemList title="Problems" problems={problems.filter(isWrong)} />
        {shown.bundles.length > 0 && <BundleGrid bundles={shown.bundles} isWhole={fleet.unread === 0} />}
        <ProblemList title="Notes" problems={problems.filter((one) => !isWrong(one))} />
        {fleet.bundles.length + fleet.unread === 0 && (
          <Empty title="No bundles">
            There is none that this token can see. Make one with <code>tidemark apply NAME -f manifests/</code>.
          </Empty>
        )}
        {shown !== fleet && shown.bundles.length + shown.clusters.length + fleet.unread === 0 ? (
          <Empty title="Nothing matches the filter" />
        ) : fleet.unread > 0 && shown.clusters.length === 0 ? null : (
          <Clusters clusters={shown.clusters} />
        )}
      </div>
    </>
  );
}

function Filter({ filter = '' }: { filter: string | undefined }): VNode {
  const input = useRef<HTMLInputElement>(null);
  // The address lags behind the keys, so it must not overwrite what is being typed.
  useEffect(() => {
    if (input.current !== null && input.current !== document.activeElement) input.current.value = filter;
  }, [filter]);
  return (
    <label class="field filter">
      <span>Filter</span>
      <input
        ref={input}
        type="search"
        placeholder="Bundle, cluster or label"
        onInput={(event) => go({ filter: event.currentTarget.value }, 'replace')}
      />
    </label>
  );
}

import type { RefObject, VNode } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import { MINUTE, rfc3339 } from '../../common/time.ts';
import type { ObjectChange } from '../../contract/changes.ts';
import { refreshAll, urlOf, useGet } from '../api.ts';
import { addressOf, isAt, parseAddress } from '../change/address.ts';
import { Panel } from '../change/panel.tsx';
import { NoClusters } from '../fleet/clusters.tsx';
import { sentence } from '../format.ts';
import { Age, Outdated } from '../freshness.tsx';
import { IconButton } from '../icons.tsx';
import { Loaded } from '../states.tsx';
import { go, type PageState } from '../view.ts';
import { Chart } from './chart.tsx';
import { Filters, TimeControls } from './controls.tsx';
import { useKept } from './kept.ts';
import { useChanges } from './load.ts';
import { modelOf } from './model.ts';
import { NoRows, Notices, Summary } from './notices.tsx';
import { around, absoluteRange, isFixed, rangeOf, type TimeRange } from './range.ts';
import { useRevisions } from './revisions.ts';

interface TimelineProps {
  view: PageState;
  shownRange: RefObject<PageState>;
}

export function Timeline(props: TimelineProps): VNode {
  const fetched = useGet<{ clusters: { name: string }[] }>(urlOf(['clusters'], { view: 'names' }));
  const names = fetched.data?.clusters.map(({ name }) => name) ?? [];
  const cluster = props.view.cluster ?? names[0];
  // Put the cluster in the URL, because the first cluster may be a different one for someone with another token.
  useEffect(() => {
    if (props.view.cluster !== cluster) go({ cluster }, 'replace');
  }, [cluster, props.view]);
  return (
    <main class="timeline">
      <h1 class="unseen">Timeline</h1>
      {/* The names outlast an outage, which the chart reports. */}
      <Loaded what="the clusters" fetched={fetched.data ? { ...fetched, error: undefined } : fetched}>
        {() => (cluster === undefined ? <NoClusters /> : <OfCluster {...props} cluster={cluster} names={names} />)}
      </Loaded>
    </main>
  );
}

function OfCluster({ view, shownRange, cluster, names }: TimelineProps & { cluster: string; names: string[] }): VNode {
  const [now, setNow] = useState(Date.now);
  function refresh(): void {
    setNow(Date.now());
    refreshAll();
  }
  const grid = useRef<HTMLDivElement>(null);
  const { namespace, kind, name, user, manager, bundle, include } = view;
  const wanted = rangeOf(view, now);
  const isValid = typeof wanted !== 'string';
  const asked = isValid ? wanted : { from: 0, to: 1 };
  const filters = { namespace, kind, nameContains: name, user, managerContains: manager, bundle, include };
  const request = isValid
    ? { cluster, filters, from: asked.from, to: view.until ? asked.to : undefined, now }
    : undefined;
  const loading = useChanges(request);
  const shown = useKept(request, JSON.stringify([view.since, view.until]), { pages: loading, range: asked });
  const { pages } = shown;
  const { from, to } = shown.range;
  const { askedAt } = pages;
  // The latest change can be later than our `now`, because the request took time or because a clock is wrong.
  const range = { from, to: view.until ? to : Math.max(to, askedAt ?? 0, pages.items.at(-1)?.time ?? 0) };
  const isOpenEnded = !isFixed(view.until ?? 'now') || to > (askedAt ?? 0);
  const refreshError = pages === loading ? undefined : loading.error;
  const model = useMemo(() => modelOf(pages, range), [pages.items, range.from, range.to]);
  const revisions = useRevisions({ cluster, bundle, range, changes: model.changes });
  const warnings = pages.warnings.concat(revisions.warning ?? []);
  const address = useMemo(() => parseAddress(view.change), [view.change]);
  const selected = useMemo(() => address && model.changes.find((change) => isAt(change, address)), [model, address]);
  const loadedTo = pages.state === 'whole' ? undefined : (model.changes.at(-1)?.time ?? from);
  shownRange.current = isValid ? absoluteRange(range) : {};

  // On a new cluster the default range would be mostly blank.
  useEffect(() => {
    const start = Math.min(model.historyFrom ?? 0, model.changes[0]?.time ?? Infinity);
    const isDefault = view.since === undefined && view.until === undefined;
    if (isDefault && pages.state === 'whole' && start > from && start < to) go({ since: rfc3339(start) }, 'replace');
  }, [model, pages.state]);

  const latest = (): number => Math.max(Date.now(), range.to);
  const zoom = (next: TimeRange): void =>
    go(absoluteRange(around((next.from + next.to) / 2, next.to - next.from, latest())));
  function step(factor: number, shift: number, centre: number = (from + range.to) / 2): void {
    const span = range.to - from;
    if (isValid) go(absoluteRange(around(centre + shift * span, span * factor, latest())));
  }
  function fit(): void {
    const [first, last] = [model.changes[0]?.time ?? from, model.changes.at(-1)?.time ?? to];
    const margin = (last - first) / 20;
    zoom({ from: first - margin, to: last + margin });
  }
  const open = (change: ObjectChange): void => go({ change: addressOf(change) });
  function close(): void {
    go({ change: undefined, tab: undefined });
    grid.current?.focus();
  }

  return (
    <div class="split">
      <div class="bars">
        <div class="bar times">
          <label class="field">
            <span>Cluster</span>
            <select value={cluster} onChange={(event) => go({ cluster: event.currentTarget.value, change: undefined })}>
              {[...new Set([...names, cluster])].map((each) => (
                <option value={each}>{each}</option>
              ))}
            </select>
          </label>
          <TimeControls view={view} range={isValid ? wanted : undefined} onRefresh={refresh} />
          <div class="joined" role="group" aria-label="Zoom">
            <IconButton icon="earlier" label="Earlier" onClick={() => step(1, -0.5)} />
            <IconButton icon="minus" label="Zoom out" onClick={() => step(2, 0)} />
            <IconButton icon="plus" label="Zoom in" onClick={() => step(0.5, 0, selected?.time)} />
            <IconButton icon="later" label="Later" onClick={() => step(1, 0.5)} />
            <IconButton icon="fit" label="Fit to the changes" onClick={model.rows.length > 0 ? fit : undefined} />
          </div>
          <Age
            at={askedAt}
            isBusy={isValid && loading.state === 'loading' && pages !== loading}
            oldAfter={isOpenEnded ? MINUTE : undefined}
          />
          <IconButton icon="refresh" label="Refresh" onClick={refresh} />
        </div>
        <Filters view={view} changes={model.changes} />
        {refreshError !== undefined && askedAt !== undefined && (
          <Outdated at={askedAt} cause={refreshError} retry={refresh} />
        )}
        {isValid ? (
          <Notices pages={{ ...pages, warnings }} model={model} loadedTo={loadedTo} retry={refresh} />
        ) : (
          <p class="notice bad" role="alert">
            {sentence(wanted)}
          </p>
        )}
        {view.change && !address && (
          <p class="notice bad" role="alert">
            The link names a change, but not in full. Was it cut off?
          </p>
        )}
      </div>
      {isValid && (
        <Chart
          {...{ model, range, view, grid, selected, loadedTo }}
          revisions={revisions.marks}
          summary={<Summary pages={pages} model={model} />}
          onOpen={open}
          onZoom={zoom}
          onStep={step}
        >
          <NoRows pages={pages} model={model} view={view} />
        </Chart>
      )}
      {address && <Panel {...{ cluster, address, view }} inView={model.changes} onOpen={open} onClose={close} />}
    </div>
  );
}

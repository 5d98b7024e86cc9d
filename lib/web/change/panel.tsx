import type { VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import type { ChangeDetail, ObjectChange } from '../../contract/changes.ts';
import { textIn } from '../../kube/json.ts';
import { refreshAll, urlOf, useGet } from '../api.ts';
import { fullName, sentence } from '../format.ts';
import { IconButton } from '../icons.tsx';
import { Loaded } from '../states.tsx';
import { go, type PageState } from '../view.ts';
import type { ChangeAddress } from './address.ts';
import { Difference, HistoryStart, Manifest } from './difference.tsx';
import { Facts } from './facts.tsx';
import { kindOf, useNeighbours, VERSIONS_AT_ONCE } from './neighbours.ts';
import { Restore } from './restore.tsx';
import { Versions } from './versions.tsx';

const TABS = ['diff', 'before', 'after', 'history'] as const;

interface PanelProps {
  cluster: string;
  address: ChangeAddress;
  view: PageState;
  inView: ObjectChange[];
  onOpen: (change: ObjectChange) => void;
  onClose: () => void;
}

export function Panel({ cluster, address, view, inView, onOpen, onClose }: PanelProps): VNode {
  const query = { ...address, epoch: String(address.epoch) };
  const detail = useGet<ChangeDetail>(urlOf(['clusters', cluster, 'change'], query));
  const [most, setMost] = useState(VERSIONS_AT_ONCE);
  const { history, change, previous, next, counterpart } = useNeighbours({
    cluster,
    address,
    include: view.include,
    inView,
    most,
  });
  useLayoutEffect(() => {
    const onKey = ({ key }: KeyboardEvent): unknown => key === 'Escape' && onClose();
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, [onClose]);

  const opener = (other?: ObjectChange): (() => void) | undefined => other && (() => onOpen(other));
  const isDeletion = change?.action === 'deleted' || detail.data?.restoration !== undefined;
  const tabs = isDeletion ? (['restore', ...TABS] as const) : TABS;
  const tab = tabs.find((each) => each === view.tab) ?? tabs[0];

  function contentOf(data: ChangeDetail): VNode {
    const { before, after, restoration } = data;
    if (tab === 'after') return <Manifest object={after} when="after" />;
    if (address.beforeVersion === undefined) return <HistoryStart object={tab === 'before' ? undefined : after} />;
    if (tab === 'before') return <Manifest object={before} when="before" />;
    if (tab === 'restore' && before && restoration)
      return <Restore {...{ cluster, address, restoration, next }} object={before} />;
    return <Difference detail={data} />;
  }

  return (
    <aside class="panel card" aria-label="Change">
      <header>
        <h2>
          <span class="muted">
            {change?.kind ?? textIn(detail.data?.after ?? detail.data?.before, 'kind') ?? kindOf(address)}
          </span>{' '}
          {fullName(address)}
        </h2>
        <div class="joined">
          <IconButton icon="earlier" label="Previous change" onClick={opener(previous)} />
          <IconButton icon="later" label="Next change" onClick={opener(next)} />
        </div>
        <IconButton icon="close" label="Close" onClick={onClose} />
      </header>
      {change ? (
        <Facts change={change} onCounterpart={opener(counterpart)} />
      ) : (
        <p class="facts muted">At resourceVersion {address.version}</p>
      )}
      <div class="tabs" role="group" aria-label="Show">
        {tabs.map((each) => (
          <button
            aria-pressed={each === tab}
            onClick={() => go({ tab: each === tabs[0] ? undefined : each }, 'replace')}
          >
            {each.charAt(0).toUpperCase() + each.slice(1)}
          </button>
        ))}
      </div>
      <div class="body" key={tab} tabIndex={0} role="region" aria-label={tab}>
        {tab === 'history' ? (
          <Versions
            pages={history}
            address={address}
            onOpen={onOpen}
            retry={refreshAll}
            onMore={() => setMost(history.items.length + VERSIONS_AT_ONCE)}
          />
        ) : detail.data ? (
          <>
            {detail.error !== undefined && (
              <p class="notice">This is as it was loaded earlier. {sentence(detail.error)}</p>
            )}
            {contentOf(detail.data)}
          </>
        ) : (
          <Loaded what="the change" fetched={detail}>
            {contentOf}
          </Loaded>
        )}
      </div>
    </aside>
  );
}

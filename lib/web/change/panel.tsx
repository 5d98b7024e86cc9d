import type { VNode } from 'preact';
import { useLayoutEffect, useMemo, useState } from 'preact/hooks';
import type { ChangeDetail, ObjectChange } from '../../contract/changes.ts';
import { textIn } from '../../kube/json.ts';
import { urlOf, useGet } from '../api.ts';
import { fullName } from '../format.ts';
import { IconButton } from '../icons.tsx';
import { Loaded } from '../states.tsx';
import { usePages } from '../timeline/load.ts';
import { go, type PageState } from '../view.ts';
import { isAt, isOf, type ChangeAddress } from './address.ts';
import { Difference, Manifest } from './difference.tsx';
import { Facts } from './facts.tsx';
import { Versions } from './versions.tsx';

const TABS = ['diff', 'before', 'after', 'history'] as const;
const MOST_VERSIONS = 200;

interface PanelProps {
  cluster: string;
  address: ChangeAddress;
  view: PageState;
  inView: ObjectChange[];
  onOpen: (change: ObjectChange) => void;
  onClose: () => void;
}

export function Panel({ cluster, address, view, inView, onOpen, onClose }: PanelProps): VNode {
  const { resource, namespace, name, epoch } = address;
  const detail = useGet<ChangeDetail>(urlOf(['clusters', cluster, 'change'], { ...address, epoch: String(epoch) }));
  const [round, setRound] = useState(0);
  const kind = resource.split('/').reverse().join('.');
  const query = { kind, namespace, name, include: view.include, limit: String(MOST_VERSIONS) };
  const history = usePages({ path: ['clusters', cluster, 'history'], query, most: MOST_VERSIONS }, round);
  useLayoutEffect(() => {
    const onKey = ({ key }: KeyboardEvent): unknown => key === 'Escape' && onClose();
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, [onClose]);

  // A shared link, or the History tab, can lead to a change that is not in the chart.
  const inRow = useMemo(() => inView.filter((change) => isOf(change, address)), [inView, address]);
  const inHistory = history.items.filter((item) => item.type === 'change').reverse();
  const siblings = inRow.some((change) => isAt(change, address)) ? inRow : inHistory;
  const index = siblings.findIndex((change) => isAt(change, address));
  const change = siblings[index];
  const opener = (other?: ObjectChange): (() => void) | undefined => other && (() => onOpen(other));
  const atVersion = (version?: string): ObjectChange | undefined =>
    [...inRow, ...inHistory].find((other) => other.version === version && other.epoch === epoch);
  const tab = TABS.find((each) => each === view.tab) ?? 'diff';

  return (
    <aside class="panel card" aria-label="Change">
      <header>
        <h2>
          <span class="muted">{change?.kind ?? textIn(detail.data?.after ?? detail.data?.before, 'kind') ?? kind}</span>{' '}
          {fullName(address)}
        </h2>
        <div class="joined">
          <IconButton icon="earlier" label="Previous change" onClick={opener(change && siblings[index - 1])} />
          <IconButton icon="later" label="Next change" onClick={opener(change && siblings[index + 1])} />
        </div>
        <IconButton icon="close" label="Close" onClick={onClose} />
      </header>
      {change ? (
        <Facts
          change={change}
          onCounterpart={opener(atVersion(change.drift?.repairedVersion ?? change.write?.undoes))}
        />
      ) : (
        <p class="facts muted">At resourceVersion {address.version}</p>
      )}
      <div class="tabs" role="group" aria-label="Show">
        {TABS.map((each) => (
          <button
            aria-pressed={each === tab}
            onClick={() => go({ tab: each === 'diff' ? undefined : each }, 'replace')}
          >
            {each.charAt(0).toUpperCase() + each.slice(1)}
          </button>
        ))}
      </div>
      <div class="body" key={tab} tabIndex={0} role="region" aria-label={tab}>
        {tab === 'history' ? (
          <Versions pages={history} address={address} onOpen={onOpen} retry={() => setRound(round + 1)} />
        ) : (
          <Loaded what="the change" fetched={detail}>
            {(data) => (tab === 'diff' ? <Difference detail={data} /> : <Manifest object={data[tab]} when={tab} />)}
          </Loaded>
        )}
      </div>
    </aside>
  );
}

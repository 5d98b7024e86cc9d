import type { VNode } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import { listSome } from '../../common/text.ts';
import type { ManifestChange, RevisionComparison, RevisionInfo } from '../../contract/bundles.ts';
import { jsonEqual, parseJson, type Json } from '../../kube/json.ts';
import { urlOf, useGet } from '../api.ts';
import { Hunks } from '../change/hunks.tsx';
import { counted, fullName } from '../format.ts';
import { Loaded } from '../states.tsx';
import { go } from '../view.ts';
import { Folded } from './lists.tsx';

const OPEN_AT_FIRST = 10;

interface ComparedRevisions {
  bundle: string;
  from: string;
  to: string;
}

/** `from` and `to` come from the link. If it has both, the comparison is shown and gets the focus. */
export function Comparison({
  bundle,
  newest,
  from,
  to,
}: Partial<ComparedRevisions> & { bundle: string; newest: number }): VNode {
  const heading = useRef<HTMLHeadingElement>(null);
  const reveal = (): void => {
    heading.current?.focus({ preventScroll: true });
    heading.current?.scrollIntoView();
  };
  const submit = (event: Event & { currentTarget: HTMLFormElement }): void => {
    event.preventDefault();
    const [first, second] = [...event.currentTarget.querySelectorAll('input')].map((one) => String(one.valueAsNumber));
    go({ from: first, to: second });
  };
  return (
    <section class="comparison" aria-labelledby="comparison-title">
      <h2 id="comparison-title" ref={heading} tabIndex={-1}>
        Compare revisions
      </h2>
      <form key={`${from} ${to}`} class="line" onSubmit={submit}>
        {Object.entries({ From: from ?? newest - 1, To: to ?? newest }).map(([label, value]) => (
          <label class="field">
            <span>{label}</span>
            <input type="number" required min={1} max={newest} defaultValue={String(value)} />
          </label>
        ))}
        <button>Compare</button>
      </form>
      {from && to && (
        <ComparisonPage key={`${from}-${to}`} bundle={bundle} from={from} to={to} start={0} onLoad={reveal} />
      )}
    </section>
  );
}

function ComparisonPage({
  start,
  onLoad,
  ...compared
}: ComparedRevisions & { start: number; onLoad?: () => void }): VNode {
  const { bundle, ...range } = compared;
  const fetched = useGet<RevisionComparison>(
    urlOf(['bundles', bundle, 'comparison'], { ...range, start: String(start) }),
  );
  const [showsMore, setShowsMore] = useState(false);
  const hasEnded = (fetched.data ?? fetched.error) !== undefined;
  useEffect(() => {
    if (hasEnded) onLoad?.();
  }, [hasEnded]);
  return (
    <Loaded what="the comparison" fetched={fetched}>
      {({ from, to, changes, next, remaining }) => (
        <>
          {start === 0 && (
            <p>
              From revision {from.number} to {to.number}, {counted(changes.length, 'manifest')}{' '}
              {changes.length === 1 ? 'differs' : 'differ'}
              {remaining > 0 && `, and up to ${remaining} more`}.
            </p>
          )}
          {changes.map((change, i) => (
            <ChangedManifest {...change} isOpen={start + i < OPEN_AT_FIRST} />
          ))}
          {next !== undefined && showsMore && <ComparisonPage {...compared} start={next} />}
          {next !== undefined && !showsMore && (
            <button class="link rest" onClick={() => setShowsMore(true)}>
              Up to {counted(remaining, 'more manifest')}
            </button>
          )}
          {start === 0 && <SettingsChange from={from} to={to} />}
        </>
      )}
    </Loaded>
  );
}

function SettingsChange({ from, to }: Pick<RevisionComparison, 'from' | 'to'>): VNode | null {
  const settingsOf = ({ target, options }: RevisionInfo): Json => parseJson(JSON.stringify({ ...target, ...options }));
  const [before, after] = useMemo(() => [settingsOf(from), settingsOf(to)], [from, to]);
  if (jsonEqual(before, after)) return null;
  return (
    <div class="card compared">
      <Folded title="Clusters and flags" isOpen>
        <Hunks before={before} after={after} />
      </Folded>
    </div>
  );
}

function ChangedManifest({ object, before, after, hidden, isOpen }: ManifestChange & { isOpen: boolean }): VNode {
  const [label, tone] = before === undefined ? ['Added', 'good'] : after ? ['Changed', 'plain'] : ['Removed', 'bad'];
  const title = (
    <span class="line">
      <span>
        <span class="muted">{object.kind}</span> {fullName(object)}
      </span>
      <span class={`badge ${tone}`}>{label}</span>
    </span>
  );
  return (
    <div class="card compared">
      <Folded title={title} isOpen={isOpen}>
        {hidden.length > 0 && <p class="notice">Values that are never shown have changed: {listSome(hidden, 20)}</p>}
        {!jsonEqual(before, after) && <Hunks before={before} after={after} />}
      </Folded>
    </div>
  );
}

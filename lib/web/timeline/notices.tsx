import type { VNode } from 'preact';
import { rfc3339 } from '../../common/time.ts';
import { formatLocal } from '../../common/when.ts';
import { counted, sentence } from '../format.ts';
import { Empty, Failure, Loading, Notes } from '../states.tsx';
import { go, type PageState } from '../view.ts';
import { isFiltered } from './controls.tsx';
import type { Pages } from './load.ts';
import { describeGap, type TimelineModel } from './model.ts';

interface NoticesProps {
  pages: Pages;
  model: TimelineModel;
}

/** Lists every reason why the chart may be incomplete. */
export function Notices({
  pages,
  model,
  loadedTo,
  retry,
}: NoticesProps & { loadedTo?: number; retry: () => void }): VNode {
  const { state, error, warnings } = pages;
  const last = model.changes.length > 0 ? loadedTo : undefined;
  const lost = model.gaps.filter(({ reason }) => reason !== 'before history');
  const { historyFrom } = model;
  const title = [
    ...(historyFrom === undefined
      ? []
      : [`History begins ${historyFrom < Infinity ? `at ${formatLocal(historyFrom)}` : 'after this range'}`]),
    ...(lost.length > 0 ? [`${counted(lost.length, 'gap')} in which changes were not recorded one by one`] : []),
  ].join(' · ');
  return (
    <>
      {error !== undefined && (
        <Failure what={last ? `the changes after ${formatLocal(last)}` : 'the changes'} error={error} retry={retry} />
      )}
      {state === 'cut' && (
        <div class="notice" role="alert">
          <span>
            <strong>Cut short.</strong> This range is too much for one view
            {last ? `, so changes after ${formatLocal(last)} are not shown` : ''}. Narrow the range or the filters.
          </span>
          {last && <button onClick={() => go({ since: rfc3339(last) })}>Continue from there</button>}
        </div>
      )}
      <div class="caveats">
        <Notes title={title || 'Some resources have no history this far back'} lines={model.gaps.map(describeGap)} />
        <Notes
          title={`This view may be incomplete: ${counted(warnings.length, 'warning')}`}
          lines={warnings.map(sentence)}
        />
      </div>
    </>
  );
}

export function Summary({ pages: { state }, model }: NoticesProps): VNode {
  const note = { loading: ' so far', cut: ', cut short', failed: ', incomplete', whole: '' }[state];
  if (model.rows.length === 0 && state !== 'whole') return <strong>Objects</strong>;
  return (
    <>
      <strong>
        {counted(model.rows.length, 'object')} {state === 'loading' && <span class="spinner" />}
      </strong>
      <span class="muted">{counted(model.changes.length, 'change') + note}</span>
    </>
  );
}

export function NoRows({ pages: { state }, model, view }: NoticesProps & { view: PageState }): VNode | null {
  if (state === 'loading') return <Loading what="changes" />;
  if (state !== 'whole') return null;
  return (
    <Empty title={`No changes recorded in this range${isFiltered(view) ? ' match the filters' : ''}`}>
      {model.gaps.length > 0 && 'History does not cover the hatched time. '}
      Status changes, Events and stamps are hidden unless you tick them.
    </Empty>
  );
}

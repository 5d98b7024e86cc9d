import type { VNode } from 'preact';
import { rfc3339 } from '../../common/time.ts';
import { counted, localTime, sentence } from '../format.ts';
import { Empty, Failure, Loading, Notes } from '../states.tsx';
import { go, type PageState } from '../view.ts';
import { countFilters } from './controls.tsx';
import { describeOutage } from './gaps.ts';
import type { Pages } from './load.ts';
import type { TimelineModel } from './model.ts';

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
  const { state, error } = pages;
  // The gaps say the same, with each absence apart.
  const warnings = pages.warnings.filter((text) => !text.startsWith('the forwarder was away'));
  const last = model.changes.length > 0 ? loadedTo : undefined;
  const { historyFrom, outages } = model;
  const lines = [...model.gaps.filter(({ reason }) => reason === 'before history'), ...outages].map(describeOutage);
  const title = [
    ...(historyFrom === undefined
      ? []
      : [`History begins ${historyFrom < Infinity ? `at ${localTime(historyFrom)}` : 'after this range'}`]),
    ...(outages.length > 0 ? [`${counted(outages.length, 'gap')} in the record`] : []),
  ].join(' · ');
  return (
    <>
      {error !== undefined && (
        <Failure what={last ? `the changes after ${localTime(last)}` : 'the changes'} error={error} retry={retry} />
      )}
      {state === 'cut' && (
        <div class="notice" role="alert">
          <span>
            <strong>Cut short.</strong> This range is too much for one view
            {last ? `, so changes after ${localTime(last)} are not shown` : ''}. Narrow the range or the filters.
          </span>
          {last && <button onClick={() => go({ since: rfc3339(last) })}>Continue from there</button>}
        </div>
      )}
      <div class="caveats">
        <Notes title={title || 'Some resources have no history this far back'} lines={lines} />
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
        {counted(model.objects, 'object')} {state === 'loading' && <span class="spinner" />}
      </strong>
      <span class="muted">{counted(model.changes.length, 'change') + note}</span>
    </>
  );
}

export function NoRows({ pages: { state, warnings }, model, view }: NoticesProps & { view: PageState }): VNode | null {
  if (state === 'loading') return <Loading what="changes" />;
  if (state !== 'whole') return null;
  if (model.historyFrom === Infinity)
    return <Empty title="Nothing was recorded in this range">History begins later.</Empty>;
  const matching = countFilters(view) > 0 ? ' that match the filters' : '';
  if (model.outages.length > 0) {
    return (
      <Empty title="This range is not fully recorded">
        History has no changes{matching} here, but it may lack some from the hatched time.
      </Empty>
    );
  }
  return (
    <Empty title={`No changes${matching} are recorded in this range`}>
      {model.gaps.length > 0 && 'History does not cover the hatched time. '}
      {warnings.length > 0 && 'See the warnings above. '}
      Status changes, Events and stamps are hidden unless you tick them.
    </Empty>
  );
}

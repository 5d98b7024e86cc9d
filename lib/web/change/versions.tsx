import type { VNode } from 'preact';
import type { ObjectChange } from '../../contract/changes.ts';
import { counted, localTime, sentence } from '../format.ts';
import { Empty, Failure, Loading } from '../states.tsx';
import { describeOutage, outageOf } from '../timeline/gaps.ts';
import { Glyph } from '../timeline/glyphs.tsx';
import type { Pages } from '../timeline/load.ts';
import { byUser, changeTypeOf, spanOf, titleOf } from '../timeline/words.ts';
import { isAt, type ChangeAddress } from './address.ts';

interface VersionsProps {
  pages: Pages;
  address: ChangeAddress;
  onOpen: (change: ObjectChange) => void;
  onMore: () => void;
  retry: () => void;
}

function subjectOf({ action, fields: [first], fieldCount }: ObjectChange): string {
  if (action !== 'modified' || first === undefined) return '';
  return fieldCount > 1 ? `${first.path} and ${counted(fieldCount - 1, 'other')}` : first.path;
}

/** Lists one object's changes, newest first, including those outside the chart's range. */
export function Versions({
  pages: { items, warnings, state, error },
  address,
  onOpen,
  onMore,
  retry,
}: VersionsProps): VNode {
  return (
    <>
      {warnings.map((warning) => (
        <p class="notice">{sentence(warning)}</p>
      ))}
      <ol class="versions">
        {items.map((item) =>
          item.type === 'gap' ? (
            <li class="notice">{describeOutage(outageOf(item))}</li>
          ) : (
            <li>
              <button aria-current={isAt(item, address)} onClick={() => onOpen(item)}>
                <Glyph type={changeTypeOf(item)} />
                <strong>{titleOf(item)}</strong>
                <span class="muted">{spanOf(item) ?? localTime(item.time)}</span>
                <small class="muted">
                  {[byUser(item.user), item.managers.join(', '), subjectOf(item)].filter(Boolean).join(' · ')}
                </small>
              </button>
            </li>
          ),
        )}
      </ol>
      {state === 'loading' && <Loading what="the history" />}
      {state === 'whole' && items.length === 0 && <Empty title="No versions are recorded" />}
      {state === 'cut' && <button onClick={onMore}>Show older</button>}
      {error !== undefined && <Failure what="the history" error={error} retry={retry} />}
    </>
  );
}

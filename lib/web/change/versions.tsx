import type { VNode } from 'preact';
import { formatLocal } from '../../common/when.ts';
import type { ObjectChange } from '../../contract/changes.ts';
import { counted, sentence } from '../format.ts';
import { Empty, Failure, Loading } from '../states.tsx';
import { Glyph } from '../timeline/glyphs.tsx';
import type { Pages } from '../timeline/load.ts';
import { describeGap, changeTypeOf, titleOf } from '../timeline/model.ts';
import { isAt, type ChangeAddress } from './address.ts';

interface VersionsProps {
  pages: Pages;
  address: ChangeAddress;
  onOpen: (change: ObjectChange) => void;
  retry: () => void;
}

function subjectOf({ action, fields: [first], fieldCount }: ObjectChange): string {
  if (action !== 'modified' || first === undefined) return '';
  return fieldCount > 1 ? `${first.path} and ${counted(fieldCount - 1, 'other')}` : first.path;
}

/** Lists one object's changes, newest first, including those outside the chart's range. */
export function Versions({ pages: { items, warnings, state, error }, address, onOpen, retry }: VersionsProps): VNode {
  return (
    <>
      {warnings.map((warning) => (
        <p class="notice">{sentence(warning)}</p>
      ))}
      <ol class="versions">
        {items.map((item) =>
          item.type === 'gap' ? (
            <li class="notice">{describeGap(item)}</li>
          ) : (
            <li>
              <button aria-current={isAt(item, address)} onClick={() => onOpen(item)}>
                <Glyph type={changeTypeOf(item)} />
                <strong>{titleOf(item)}</strong>
                <span class="muted">{formatLocal(item.time)}</span>
                <small class="muted">{[item.managers.join(', '), subjectOf(item)].filter(Boolean).join(': ')}</small>
              </button>
            </li>
          ),
        )}
      </ol>
      {state === 'loading' && <Loading what="the history" />}
      {state === 'whole' && items.length === 0 && <Empty title="No versions are recorded" />}
      {state === 'cut' && <p class="notice">Cut short. "tidemark history" lists the older versions too.</p>}
      {error !== undefined && <Failure what="the history" error={error} retry={retry} />}
    </>
  );
}

import type { VNode } from 'preact';
import { formatDuration } from '../../common/time.ts';
import { zoneName } from '../../common/when.ts';
import type { ObjectChange } from '../../contract/changes.ts';
import { preciseTime } from '../format.ts';
import { Glyph } from '../timeline/glyphs.tsx';
import { changeTypeOf, titleOf } from '../timeline/model.ts';

function explanationOf({ drift, write, time, inGap }: ObjectChange): string | undefined {
  if (drift) {
    const delay = inGap || drift.repairedAt <= time ? '' : ` ${formatDuration(drift.repairedAt - time)} later`;
    return `This differed from the bundle ${drift.bundle}, and Tidemark undid it${delay}.`;
  }
  if (write === undefined) return undefined;
  const revision = `revision ${write.revision} of the bundle ${write.bundle}${write.revisionDeleted ? ', which is no longer kept' : ''}`;
  return write.cause === 'repair' ? `Tidemark undid drift from ${revision}.` : `Tidemark applied ${revision}.`;
}

/** `onCounterpart` opens the repair that undid this drift, or the drift that this repair undid. */
export function Facts({ change, onCounterpart }: { change: ObjectChange; onCounterpart?: () => void }): VNode {
  const { time, inGap, managers, drift, action } = change;
  const explanation = explanationOf(change);
  return (
    <div class="facts">
      <p class="what">
        <strong>
          <Glyph type={changeTypeOf(change)} />
          {titleOf(change)}
        </strong>
        <span>
          {inGap && 'before '}
          {preciseTime(time)} <span class="muted">{zoneName()}</span>
        </span>
      </p>
      {explanation && (
        <p>
          {explanation}{' '}
          {onCounterpart && (
            <button class="link" onClick={onCounterpart}>
              {drift ? 'See the repair' : 'See the drift'}
            </button>
          )}
        </p>
      )}
      {inGap && <p class="notice">This happened at some time in a gap, perhaps in several steps.</p>}
      {managers.length > 0 ? (
        <p>
          Written by{' '}
          {managers.map((manager) => (
            <code class="tag">{manager}</code>
          ))}
          <small class="muted">A field manager is a program's name for itself, not a person.</small>
        </p>
      ) : (
        action !== 'existing' && (
          <p class="muted">
            {action === 'deleted'
              ? 'Kubernetes does not record who deletes an object.'
              : 'No field manager is recorded.'}
          </p>
        )
      )}
    </div>
  );
}

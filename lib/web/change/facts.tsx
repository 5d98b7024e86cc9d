import type { VNode } from 'preact';
import { formatDuration } from '../../common/time.ts';
import { zoneName } from '../../common/when.ts';
import { describeUser, type ObjectChange } from '../../contract/changes.ts';
import { fullName, preciseTime } from '../format.ts';
import { Glyph } from '../timeline/glyphs.tsx';
import { changeTypeOf, spanOf, titleOf } from '../timeline/words.ts';
import { hashOf } from '../view.ts';

function BundleLink({ bundle }: { bundle: string }): VNode {
  return <a href={hashOf({ view: 'bundle', bundle })}>{bundle}</a>;
}

function explanationOf({ drift, write, root, time, earliest }: ObjectChange): VNode | undefined {
  if (drift) {
    const isTimed = earliest === undefined && drift.repairedAt > time;
    const delay = isTimed ? ` ${formatDuration(drift.repairedAt - time)} later` : '';
    return (
      <>
        This differed from the bundle <BundleLink bundle={drift.bundle} />, and Tidemark undid it{delay}.
      </>
    );
  }
  if (write === undefined)
    return (
      root && (
        <>
          A controller did this for {root.kind} {fullName(root)}.
        </>
      )
    );
  return (
    <>
      Tidemark {write.cause === 'repair' ? 'undid drift from' : 'applied'} revision {write.revision} of the bundle{' '}
      <BundleLink bundle={write.bundle} />
      {write.revisionDeleted ? ', which is no longer kept' : ''}.
      {write.driftedBy && (
        <>
          {' '}
          The drift was made by <b>{describeUser(write.driftedBy)}</b>.
        </>
      )}
    </>
  );
}

function Author({ change: { user, managers, action } }: { change: ObjectChange }): VNode | null {
  const tags = managers.map((manager) => <code class="tag">{manager}</code>);
  if (action === 'existing') return null;
  if (user) {
    const isLikely = user.certainty === 'likely';
    return (
      <p>
        By <b>{describeUser(user)}</b>
        {tags.length > 0 && <>, through {tags}</>}
        {isLikely && <small class="muted">Their request matches by time, and nobody else's does.</small>}
      </p>
    );
  }
  if (tags.length === 0) {
    return (
      <p class="muted">
        {action === 'deleted' ? 'Only an audit log can tell who deleted it.' : 'No field manager is recorded.'}
      </p>
    );
  }
  return (
    <p>
      Written by {tags}
      <small class="muted">A field manager is a program's name for itself, not a person.</small>
    </p>
  );
}

/** `onCounterpart` opens the repair that undid this drift, or the drift that this repair undid. */
export function Facts({ change, onCounterpart }: { change: ObjectChange; onCounterpart?: () => void }): VNode {
  const { time, earliest, inGap, drift } = change;
  const explanation = explanationOf(change);
  return (
    <div class="facts">
      <p class="what">
        <strong>
          <Glyph type={changeTypeOf(change)} />
          {titleOf(change)}
        </strong>
        <span>
          {spanOf(change) ?? preciseTime(time)} <span class="muted">{zoneName()}</span>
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
      {!inGap && earliest !== undefined && (
        <p class="notice">This happened while the forwarder was away, or just after it came back.</p>
      )}
      <Author change={change} />
    </div>
  );
}

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { RevisionInfo, RevisionPage } from '../../contract/bundles.ts';
import { describeRanges } from '../../contract/revision-ranges.ts';
import { hasEnded } from '../../contract/rollouts.ts';
import type { BundleStatus } from '../../contract/status.ts';
import { RollbackButton } from '../actions/buttons.tsx';
import { urlOf, useGet } from '../api.ts';
import { Loaded } from '../states.tsx';
import { hashOf } from '../view.ts';
import { FailedRollout } from './evidence.tsx';
import { Folded } from './lists.tsx';
import { RevisionFacts } from './revision-facts.tsx';
import { PhaseBadge } from './rollout.tsx';

const PAGE_SIZE = 10;

/** A revision no longer changes once it is replaced, so a page is fetched again only when there is a new revision. */
export function revisionsUrl(bundle: string, before: number): string {
  return urlOf(['bundles', bundle, 'revisions'], { before: String(before), limit: String(PAGE_SIZE) });
}

/** Shows one page of revisions, and the next when it is asked for. */
export function Revisions({ status, before }: { status: BundleStatus; before: number }): VNode {
  const [showsOlder, setShowsOlder] = useState(false);
  return (
    <Loaded what="the revisions" fetched={useGet<RevisionPage>(revisionsUrl(status.bundle, before))}>
      {({ revisions, next, deleted }) => (
        <>
          <ol class="ruled">
            {revisions.map((revision, i) => (
              <RevisionRow
                key={revision.number}
                status={status}
                revision={revision}
                previous={revisions[i + 1]?.number ?? (next && next - 1)}
              />
            ))}
          </ol>
          {next !== undefined && showsOlder && <Revisions status={status} before={next} />}
          {next !== undefined && !showsOlder && (
            <button class="link rest" onClick={() => setShowsOlder(true)}>
              Revisions before {next}
            </button>
          )}
          {next === undefined && deleted && (
            <p class="muted rest">
              <code>--revision-history-limit</code> has deleted {describeRanges(deleted)}.
            </p>
          )}
        </>
      )}
    </Loaded>
  );
}

interface RevisionRowProps {
  status: BundleStatus;
  revision: RevisionInfo;
  previous: number | undefined;
}

function RevisionRow({ status, revision, previous }: RevisionRowProps): VNode {
  const { number, action, createdAt } = revision;
  const isCurrent = number === status.revision;
  const rollout = isCurrent ? status.rollout : revision.rollout;
  const isShownAbove = isCurrent || number === status.rolledBack?.revision;
  const changes = { view: 'bundle', bundle: status.bundle, from: String(previous), to: String(number) };
  return (
    <li class="revision">
      <strong class="number">{number}</strong>
      <RevisionFacts revision={revision} />
      <div class="line">
        {isCurrent && <span class="tag">current</span>}
        {rollout && <PhaseBadge phase={isCurrent || hasEnded(rollout) ? rollout.phase : 'Replaced'} />}
        {previous !== undefined && (
          <a href={hashOf(changes)} aria-label={`Changes in revision ${number}`}>
            Changes
          </a>
        )}
        {action !== 'delete' && <RollbackButton status={status} to={number} />}
      </div>
      {rollout?.failure && !isShownAbove && (
        <Folded title="Why it failed">
          <FailedRollout rollout={rollout} createdAt={createdAt} />
        </Folded>
      )}
    </li>
  );
}

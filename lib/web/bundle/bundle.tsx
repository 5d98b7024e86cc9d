import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { listSome } from '../../common/text.ts';
import { SECOND } from '../../common/time.ts';
import type { RevisionPage } from '../../contract/bundles.ts';
import { describePause } from '../../contract/pauses.ts';
import { hasEnded } from '../../contract/rollouts.ts';
import type { BundleDetails } from '../../contract/status.ts';
import { describeObject } from '../../manifests/manifests.ts';
import { seesAll } from '../actions/allowed.ts';
import { PauseButton, PromoteButton, ResumeButton, RollbackButton } from '../actions/buttons.tsx';
import { urlOf, useGet } from '../api.ts';
import { Badge, HealthBadge } from '../fleet/badge.tsx';
import { counted, localTime, sentence } from '../format.ts';
import { Freshness } from '../freshness.tsx';
import { Loaded, Notes } from '../states.tsx';
import type { PageState } from '../view.ts';
import { Comparison } from './comparison.tsx';
import { FailedRollout } from './evidence.tsx';
import { BundleObjects } from './objects.tsx';
import { Revisions, revisionsUrl } from './revisions.tsx';
import { Stages } from './rollout.tsx';

const AT_REST = 15 * SECOND;

/** A status costs the server more with each cluster, so a wide bundle is asked about less often. */
function refreshPeriod(status: BundleDetails | undefined): number {
  if (status === undefined) return AT_REST;
  const { rollout, state, health, clusters } = status;
  const isMoving = (rollout && !hasEnded(rollout)) || state === 'Pending' || health === 'Progressing';
  return isMoving ? Math.min(AT_REST, 2 * SECOND + 100 * clusters.length) : AT_REST;
}

export function BundleView({ bundle, view }: { bundle: string; view: PageState }): VNode {
  const [every, setEvery] = useState(AT_REST);
  const fetched = useGet<BundleDetails>(urlOf(['bundles', bundle]), { every });
  useEffect(() => setEvery(refreshPeriod(fetched.data)), [fetched.data]);
  return (
    <main class="bundle-view">
      <Freshness heading={<h1>{bundle}</h1>} of={[fetched]}>
        <Loaded what="the bundle" fetched={fetched}>
          {(status) => <BundleSections status={status} view={view} />}
        </Loaded>
      </Freshness>
    </main>
  );
}

function BundleSections({ status, view }: { status: BundleDetails; view: PageState }): VNode {
  const { bundle, revision, rollout, rolledBack, clusters, leftOut = [] } = status;
  const isWhole = seesAll(status);
  const latest = useGet<RevisionPage>(isWhole ? revisionsUrl(bundle, revision + 1) : undefined);
  // The comparison scrolls to itself, so it waits for the list above it. It then stays while a new revision loads.
  const hasListed = useRef(false);
  hasListed.current ||= (latest.data ?? latest.error) !== undefined;
  const failed = rollout?.failure ? rollout : rolledBack;
  const failedRevision = latest.data?.revisions.find(({ number }) => number === failed?.revision);
  return (
    <>
      <Overview status={status} />
      <BundleNotices status={status} />
      {rollout && (
        <Titled title="Rollout">
          <Stages rollout={rollout} clusters={clusters} />
        </Titled>
      )}
      {failed && (
        <Titled title={failed === rolledBack ? 'Why it was rolled back' : 'Why it failed'}>
          <div class="card">
            <FailedRollout rollout={failed} createdAt={failedRevision?.createdAt} />
          </div>
        </Titled>
      )}
      {clusters.length > 0 && (
        <Titled title="Objects">
          <BundleObjects bundle={status} wanted={view.cluster} />
          <Notes
            title={`${counted(leftOut.length, 'manifest')} left out`}
            lines={leftOut.map(({ object, reason }) => `${describeObject(object)}: ${reason}`)}
          />
        </Titled>
      )}
      {isWhole && (
        <Titled title="Revisions">
          <div class="card revisions">
            <Revisions status={status} before={revision + 1} />
          </div>
        </Titled>
      )}
      {isWhole && revision > 1 && hasListed.current && (
        <Comparison bundle={bundle} newest={revision} from={view.from} to={view.to} />
      )}
    </>
  );
}

function Titled({ title, children }: { title: string; children: ComponentChildren }): VNode {
  return (
    <section aria-label={title}>
      <h2>{title}</h2>
      {children}
    </section>
  );
}

function Overview({ status }: { status: BundleDetails }): VNode {
  const { state, health, revision, author, createdAt, deleted, observe } = status;
  return (
    <div class="line overview">
      <Badge state={state} />
      <HealthBadge health={health} />
      {(deleted || observe) && <span class="tag">{deleted ? 'deleted' : 'observed only'}</span>}
      <span class="muted">
        Revision {revision} by {author}, {localTime(createdAt)}
      </span>
      <div class="line end">
        <PromoteButton status={status} />
        <RollbackButton status={status} />
        <PauseButton status={status} />
      </div>
    </div>
  );
}

function BundleNotices({ status }: { status: BundleDetails }): VNode {
  const { reason, cause = 'clusterMissing', rollout, pauses = [], leftBehind = [] } = status;
  // The section on the rollout says more of this.
  const isAboutRollout = rollout !== undefined && cause !== 'clusterMissing';
  return (
    <div class="bundle-notices">
      {!seesAll(status) && (
        <p class="notice">
          <span>
            <strong>This is only a part of the bundle.</strong> It reaches beyond your token's clusters or namespaces.
            The states here cover what you may see, and its rollout and revisions are not shown.
          </span>
        </p>
      )}
      {reason !== undefined && !isAboutRollout && <p class="notice">{sentence(reason)}</p>}
      {pauses.map((pause) => (
        <div key={`${pause.bundle}#${pause.cluster}`} class="notice">
          <span>
            {sentence(describePause(pause))} <span class="muted">Since {localTime(pause.since)}.</span>
          </span>
          <ResumeButton pause={pause} status={status} />
        </div>
      ))}
      {leftBehind.length > 0 && (
        <p class="notice">
          It no longer targets {listSome(leftBehind.map(({ cluster }) => cluster))}. What it wrote there goes on
          running, and is not repaired.
        </p>
      )}
    </div>
  );
}

import type { ComponentChildren, VNode } from 'preact';
import { MINUTE, rfc3339, SECOND } from '../../common/time.ts';
import type { EvidenceChange, RolloutEvidence } from '../../contract/evidence.ts';
import { describeHoldup, describeStage, type RolloutInfo } from '../../contract/rollouts.ts';
import { ShellCommand } from '../copy.tsx';
import { counted, localTime, sentence } from '../format.ts';
import { hashOf, type PageState } from '../view.ts';
import { TimelineLink } from './links.tsx';
import { Cut, Folded } from './lists.tsx';
import { Holdups } from './rollout.tsx';

interface FailedRolloutProps {
  rollout: RolloutInfo;
  /** When the revision was made. An earlier stage can fail a rollout, and was written before the current one began. */
  createdAt?: number | undefined;
}

export function FailedRollout({ rollout, createdAt = rollout.stageStartedAt }: FailedRolloutProps): VNode | null {
  const { failure, revision, endedAt = createdAt } = rollout;
  if (failure === undefined) return null;
  const { cluster, reason, holdups, evidence } = failure;
  const others = holdups.filter((holdup) => !reason.endsWith(describeHoldup(holdup)));
  // The range takes in the start of a rollback, but does not reach into the future.
  const until = Math.max(endedAt, Math.min(endedAt + MINUTE, Date.now()));
  const at = { cluster, since: rfc3339(createdAt - 10 * SECOND), until: rfc3339(until) };
  return (
    <div class="failed-rollout">
      <p class="notice bad">
        <span>
          <strong>
            Revision {revision} failed at {describeStage(rollout)}, at {localTime(endedAt)}:
          </strong>{' '}
          {reason}
        </span>
      </p>
      {others.length > 0 && (
        <Part title="What else it waited for">
          <Holdups holdups={others} at={{ ...at, include: 'status' }} />
        </Part>
      )}
      {cluster !== undefined && evidence && <Findings evidence={evidence} cluster={cluster} at={at} />}
      {cluster !== undefined && (
        <p>
          <a href={hashOf({ view: 'timeline', ...at })}>The timeline of {cluster} during this rollout</a>
        </p>
      )}
    </div>
  );
}

function Part({ title, children }: { title: string; children: ComponentChildren }): VNode {
  return (
    <div class="part">
      <h3>{title}</h3>
      <div>{children}</div>
    </div>
  );
}

function Findings({ evidence, cluster, at }: { evidence: RolloutEvidence; cluster: string; at: PageState }): VNode {
  const { changes, pods, events, notes } = evidence;
  const [firstPod] = pods;
  return (
    <>
      {changes.length > 0 && (
        <Part title={`What it changed in ${cluster}`}>
          <Cut items={changes} most={5} noun="object">
            {(change) => <Written change={change} at={at} />}
          </Cut>
        </Part>
      )}
      {firstPod && (
        <Part title="Failing pods">
          <ul>
            {pods.map(({ reason, ...pod }) => (
              <li>
                <TimelineLink object={{ ...pod, kind: 'Pod' }} at={{ ...at, include: 'status' }} />: {reason}
              </li>
            ))}
          </ul>
          <ShellCommand
            words={[
              'tidemark',
              'kubectl',
              '--cluster',
              cluster,
              '--at',
              firstPod.resourceVersion,
              '--',
              'get',
              'pods',
              '-n',
              firstPod.namespace,
            ]}
          />
        </Part>
      )}
      {events.length > 0 && (
        <Part title="Events">
          <Cut items={events} most={4} noun="Event">
            {({ object, type, reason, message, count }) => (
              <li>
                <span class={type === 'Warning' ? 'badge warn' : 'badge'}>{reason || type}</span>{' '}
                <TimelineLink object={object} at={{ ...at, include: 'status' }} />: {message}
                {count > 1 && <span class="muted"> ({count} times)</span>}
              </li>
            )}
          </Cut>
        </Part>
      )}
      {notes.length > 0 && <Part title="Not shown">{notes.map(sentence).join(' ')}</Part>}
    </>
  );
}

function Written({
  change: { object, action, fields, moreFields },
  at,
}: {
  change: EvidenceChange;
  at: PageState;
}): VNode {
  return (
    <li>
      <TimelineLink object={object} at={at} /> was {action}
      {fields.map((field) => (
        <WrittenField {...field} />
      ))}
      {moreFields > 0 && <p class="muted">and {counted(moreFields, 'more field')}</p>}
    </li>
  );
}

function WrittenField({ path, old, new: next }: EvidenceChange['fields'][number]): VNode {
  const values = (
    <div class="code">
      <div class="hunk">{path}</div>
      {old !== undefined && <del>{old}</del>}
      {next !== undefined && <ins>{next}</ins>}
    </div>
  );
  const isLong = `${old}${next}`.includes('\n');
  return isLong ? <Folded title={<code>{path}</code>}>{values}</Folded> : values;
}

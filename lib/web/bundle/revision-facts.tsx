import type { VNode } from 'preact';
import type { RevisionInfo } from '../../contract/bundles.ts';
import { shortCommit, type GitSource } from '../../contract/git.ts';
import { localTime } from '../format.ts';

/** Only ASCII, and no user, query or fragment, so that the link leads where its text says. */
const PLAIN_HTTPS = /^https:\/\/[a-z\d][a-z\d.-]*(:\d{1,5})?(\/[\w./~+-]*)?$/i;

export function RevisionFacts({ revision }: { revision: RevisionInfo }): VNode {
  const { message, author, createdAt, git } = revision;
  return (
    <div class="revision-facts">
      <p class={message ? 'message' : 'muted'}>{message || describeAction(revision)}</p>
      <p class="muted">
        {author} · {localTime(createdAt)}
        {git && <Commit git={git} />}
      </p>
    </div>
  );
}

function describeAction({ action, restores, undoes }: RevisionInfo): string {
  if (action === 'apply') return 'Applied with no message';
  if (action === 'delete') return 'Deleted the bundle';
  return `Rolled back to revision ${restores}${undoes === undefined ? '' : `, since revision ${undoes} failed`}`;
}

function Commit({ git }: { git: GitSource }): VNode {
  const { remote, commit } = git;
  return (
    <>
      {' · '}
      <code title={commit}>{shortCommit(git)}</code>
      {remote !== undefined && ' of '}
      {remote !== undefined && PLAIN_HTTPS.test(remote) ? (
        <a href={remote} target="_blank" rel="noopener noreferrer">
          {remote}
        </a>
      ) : (
        remote
      )}
    </>
  );
}

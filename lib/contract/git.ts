import * as v from 'valibot';

const MAX_REMOTE_LENGTH = 500;
const HOST = String.raw`(?:[\w.-]{2,}|\[[\da-f:.]+\])`;
const PATH = String.raw`[\p{L}\p{N}_./~%+-]*`;
// The user and password reach to the last "@" before the path. What follows "?", "#" or ";" is dropped.
const USER = String.raw`(?:[^/?#]*@)?`;
const QUERY = String.raw`(?:[?#;][^@]*)?`;
const SCHEME = String.raw`(?:https?|ftps?|ssh|git|git\+ssh|ssh\+git)://`;
const REMOTE_URL = new RegExp(String.raw`^(${SCHEME})${USER}(${HOST}(?::\d+)?(?:/${PATH})?)${QUERY}$`, 'iu');
const SCP_LIKE = new RegExp(String.raw`^${USER}(${HOST}:(?!//)${PATH})${QUERY}$`, 'iu');

/**
 *   https://ann:token@example.com/shop.git?key=1  →  https://example.com/shop.git
 *   git@example.com:team/shop.git                 →  example.com:team/shop.git
 *   /home/ann/shop                                →  nothing, since it means nothing on another machine
 *   https://ann:to/ken@example.com/shop.git       →  nothing, since it is unclear where the password ends
 */
export function withoutCredentials(remote: string): string | undefined {
  if (remote.length > 20 * MAX_REMOTE_LENGTH) return undefined;
  const clean = (REMOTE_URL.exec(remote) ?? SCP_LIKE.exec(remote))?.slice(1).join('');
  return clean !== undefined && clean.length <= MAX_REMOTE_LENGTH ? clean : undefined;
}

/** The git commit that a revision's manifests came from, as the client reported it. */
export interface GitSource {
  commit: string;
  remote?: string | undefined;
  /** The work tree differed from the commit, so the manifests may too. */
  dirty: boolean;
}

export const GitSourceSchema: v.GenericSchema<GitSource> = v.strictObject({
  commit: v.pipe(v.string(), v.regex(/^([\da-f]{40}|[\da-f]{64})$/, 'must be the full hash of a commit')),
  remote: v.optional(v.pipe(v.string(), v.transform(withoutCredentials))),
  dirty: v.boolean(),
});

export function shortCommit({ commit, dirty }: GitSource): string {
  return `${commit.slice(0, 12)}${dirty ? ' (dirty)' : ''}`;
}

export function describeCommit(git: GitSource): string {
  return `${shortCommit(git)}${git.remote === undefined ? '' : ` of ${git.remote}`}`;
}

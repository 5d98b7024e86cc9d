// Asks the user's own git which commit some files come from.
import { execFile } from 'node:child_process';
import { realpath, stat } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, relative, sep } from 'node:path';
import pMap from 'p-map';
import { messageOf } from '../common/errors.ts';
import { formatDuration, SECOND } from '../common/time.ts';
import { withoutCredentials, type GitSource } from '../contract/git.ts';
import { note } from './output.ts';

const TIME_LIMIT = 10 * SECOND;
const MAX_OUTPUT_BYTES = 64 * 2 ** 20;
const GIT_FLAGS = ['--no-optional-locks', '--literal-pathspecs', '-c', 'core.fsmonitor='];
/** Git sets these for its hooks. They would make it answer for another repository than that of the sources. */
const REDIRECTS = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX|\w+_PATHSPECS)$/;
const RENDERED = /^(Chart\.yaml|kustomization\.ya?ml|Kustomization)$/;
const MANIFEST = /^[^.].*\.(ya?ml|json)$/i;
const LINK_MODE = '120000';

/** There is no commit to record, for a reason that needs no note. */
class NoCommit extends Error {}

type RunGit = (folder: string, ...args: string[]) => Promise<string>;

/**
 * Finds the commit of the one work tree that holds all these files and folders. If there are none, or only "-", it is
 * the work tree of the current folder. This never rejects, so it can run while the manifests are read.
 */
export async function gitSourceOf(paths: readonly string[]): Promise<GitSource | undefined> {
  const signal = AbortSignal.timeout(TIME_LIMIT);
  const git: RunGit = (folder, ...args) => runGit(folder, args, signal);
  try {
    const sources = await pMap(
      paths.filter((path) => path !== '-'),
      resolved,
    );
    const root = await workTreeOf(git, sources.length === 0 ? ['.'] : sources);
    const [status, remotes, hidden] = await Promise.all([
      git(root, 'status', '--porcelain=v2', '--branch', '--untracked-files=normal', '--ignore-submodules=none'),
      git(root, 'remote', '--verbose'),
      hasHiddenChanges(git, root, sources, new Set(sources)),
    ]);
    const commit = /^# branch\.oid ([\da-f]+)$/m.exec(status)?.[1];
    if (commit === undefined) return undefined;
    const remote = pickRemote(remotes, /^# branch\.upstream ([^/\n]+)\//m.exec(status)?.[1]);
    return { commit, remote: remote && withoutCredentials(remote), dirty: hidden || /^[^#\n]/m.test(status) };
  } catch (error) {
    if (!(error instanceof NoCommit)) note(`No git commit is recorded: ${messageOf(error)}`);
    return undefined;
  }
}

async function resolved(path: string): Promise<string> {
  return realpath(path).catch(() => Promise.reject(new NoCommit()));
}

async function workTreeOf(git: RunGit, paths: readonly string[]): Promise<string> {
  const folders = await pMap(paths, async (path) => ((await stat(path)).isDirectory() ? path : dirname(path)));
  const rootOf = async (folder: string): Promise<string> =>
    resolved((await git(folder, 'rev-parse', '--show-toplevel')).replace(/\n$/, ''));
  const [root, ...others] = new Set(await pMap(new Set(folders), rootOf, { concurrency: 4 }));
  if (root === undefined || others.length > 0) throw new Error('the sources are in several work trees');
  return root;
}

/**
 * Looks for what `git status` does not show: a source that is ignored, or that git was told to assume unchanged. Links
 * are followed, as they are when manifests are read. `seen` keeps them from causing a loop.
 */
async function hasHiddenChanges(git: RunGit, root: string, paths: string[], seen: Set<string>): Promise<boolean> {
  if (paths.length === 0) return false;
  if (paths.some((path) => isOutside(root, path))) throw new NoCommit();
  const listed = await git(root, 'ls-files', '-z', '-v', '--stage', '--cached', '--others', '--', ...paths);
  // An entry is "H 100644 HASH 0\tPATH" for a file that git watches, and "? PATH" for one that it does not track.
  const files = [...listed.matchAll(/(?:\? |(\S) (\d+) [^\t]+\t)([^\0]+)\0/g)].map(([, tag, mode, name = '']) => ({
    path: join(root, name),
    watched: tag === 'H',
    isLink: mode === LINK_MODE,
  }));
  // Helm and kustomize may read a file of any name. An entry with a trailing slash is another repository.
  const rendered = files.some(({ path }) => RENDERED.test(basename(path)));
  const isRead = (path: string): boolean =>
    seen.has(path) || path.endsWith(sep) || (rendered ? basename(path) !== '.DS_Store' : MANIFEST.test(basename(path)));
  const targets = await pMap(
    files.filter(({ isLink }) => isLink),
    ({ path }) => realpath(path).catch(() => []),
  );
  const unseen = [...new Set(targets.flat())].filter((path) => !seen.has(path));
  for (const path of unseen) seen.add(path);
  const behindLinks = await hasHiddenChanges(git, root, unseen, seen);
  return behindLinks || files.some(({ path, watched }) => !watched && isRead(path));
}

function isOutside(root: string, path: string): boolean {
  const way = relative(root, path);
  return way.split(sep)[0] === '..' || isAbsolute(way);
}

/** Takes `origin`, or else the remote that the branch follows, or else the only one. */
function pickRemote(listed: string, upstream: string | undefined): string | undefined {
  const urls = new Map([...listed.matchAll(/^(\S+)\t(.+) \(fetch\)/gm)].map(([, name, url]) => [name, url]));
  return urls.get('origin') ?? urls.get(upstream) ?? (urls.size === 1 ? [...urls.values()][0] : undefined);
}

function runGit(folder: string, args: readonly string[], signal: AbortSignal): Promise<string> {
  const inherited = Object.entries(process.env).filter(([name]) => !REDIRECTS.test(name));
  // Git's errors are told apart by their English text.
  const env = { ...Object.fromEntries(inherited), LC_ALL: 'C', GIT_TERMINAL_PROMPT: '0' };
  const options = { env, signal, maxBuffer: MAX_OUTPUT_BYTES };
  return new Promise((resolve, reject) => {
    execFile('git', ['-C', folder, ...GIT_FLAGS, ...args], options, (error, stdout, stderr) => {
      if (error === null) resolve(stdout);
      else if (signal.aborted) reject(new Error(`git did not answer within ${formatDuration(TIME_LIMIT)}`));
      else if (error.code === 'ENOENT' || /not a git repository|in a work tree/.test(stderr)) reject(new NoCommit());
      else reject(new Error(explainFailure(args, stderr)));
    });
  });
}

function explainFailure([command]: readonly string[], stderr: string): string {
  const foreign = /dubious ownership in repository at '(.*)'/.exec(stderr)?.[1];
  if (foreign === undefined) return `"git ${command}" failed: run it in the folder of the sources to see why`;
  const advice = `If you trust it, run "git config --global --add safe.directory ${foreign}"`;
  return `git reports dubious ownership, since ${foreign} belongs to another user. ${advice}`;
}

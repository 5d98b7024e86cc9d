// Usage: node ci/comment.mjs BUNDLE FILE
// Posts the output of `tidemark diff -o markdown` on a pull request or a merge request, in place of its earlier comment.
import { readFileSync } from 'node:fs';

const PAGE_SIZE = 100;
const MAX_PAGES = 30;
const { env } = process;
const [bundle, file] = process.argv.slice(2);
const marker = `<!-- tidemark-diff: ${bundle} -->`;

async function call(method, url, body) {
  const response = await fetch(url, {
    method,
    headers: { authorization: `Bearer ${env.COMMENT_TOKEN}`, 'content-type': 'application/json' },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(30_000),
  });
  if (!response.ok) throw new Error(`${method} ${url} answered ${response.status}: ${await response.text()}`);
  return response.json();
}

function gitHub() {
  const issues = `${env.GITHUB_API_URL}/repos/${env.GITHUB_REPOSITORY}/issues`;
  return {
    comments: `${issues}/${env.PULL_REQUEST}/comments`,
    isOwn: ({ user }) => user?.login === 'github-actions[bot]',
    update: (id, body) => call('PATCH', `${issues}/comments/${id}`, { body }),
  };
}

async function gitLab() {
  const notes = `${env.CI_API_V4_URL}/projects/${env.CI_PROJECT_ID}/merge_requests/${env.CI_MERGE_REQUEST_IID}/notes`;
  const me = await call('GET', `${env.CI_API_V4_URL}/user`);
  return {
    comments: notes,
    isOwn: ({ author }) => author?.id === me.id,
    update: (id, body) => call('PUT', `${notes}/${id}`, { body }),
  };
}

async function post({ comments, isOwn, update }, body) {
  for (let page = 1; page <= MAX_PAGES; page++) {
    const found = await call('GET', `${comments}?per_page=${PAGE_SIZE}&page=${page}`);
    // Anyone can start a comment with the marker, so its author counts too.
    const earlier = found.find((comment) => isOwn(comment) && comment.body.startsWith(marker));
    if (earlier) return update(earlier.id, body);
    if (found.length < PAGE_SIZE) break;
  }
  return call('POST', comments, { body });
}

const diff = readFileSync(file, 'utf8');
if (diff !== '' && !diff.startsWith(marker)) throw new Error(`${file} is not a diff of the bundle ${bundle}`);
// A diff that cannot start prints nothing. The comment of an earlier commit must not stay as if it were still true.
const body = diff || `${marker}\n\nThe diff of \`${bundle}\` failed. The job's log says why.`;
if (diff === '') process.exitCode = 1;

if (env.COMMENT_TOKEN) await post(env.GITLAB_CI ? await gitLab() : gitHub(), body);
else console.log(`COMMENT_TOKEN is not set, so this is not posted:\n\n${body}`);

// Runs the commands of examples/repository and docs/ci.md as they are written there. Each test builds on the last.
import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { parse } from 'yaml';
import { fetchClients } from '../clients/programs.ts';
import { startIssuer } from '../support/issuer.ts';
import { CLI, type CliResult } from '../support/tidemark.ts';
import { startUp, type Up } from '../support/up.ts';
import { startForge } from './forge.ts';

const ROOT = join(import.meta.dirname, '../..');
const GITHUB_WORKFLOW = 'examples/repository/.github/workflows/tidemark.yml';
/** With fewer resources to list, `up` is ready sooner. */
const HASTE = ['--port', '0', '--include', 'ns,svc,deploy,rs,pods,events'];
type Variables = Record<string, string>;

const read = (file: string) => readFileSync(join(ROOT, file), 'utf8');
const blocksIn = (text: string) => [...text.matchAll(/^```sh\n([^]*?)\n```/gm)].map(([, block]) => block!);
const [start = '', copy = '', ...steps] = blocksIn(read('examples/repository/README.md'));

const home = mkdtempSync(join(tmpdir(), 'tidemark-repository-'));
const [config, caFile] = [join(home, 'config.json'), join(home, 'ca.pem')];
const [programs, issuer] = await Promise.all([fetchClients(), startIssuer()]);
let up: Up | undefined;
let endpoint: string;

function shell(script: string, variables: Variables = { TIDEMARK_CONFIG: config }, cwd = join(home, 'shop')) {
  const folders = [join(home, 'bin'), programs, dirname(inject('binaries').kubectl), process.env['PATH']];
  const { NODE_COMPILE_CACHE } = process.env;
  const env = { PATH: folders.join(delimiter), HOME: home, TMPDIR: home, NODE_COMPILE_CACHE, ...variables };
  return new Promise<CliResult>((resolve, reject) => {
    execFile('bash', ['-ec', script], { cwd, env }, (error, stdout, stderr) => {
      const code = error === null ? 0 : error.code;
      if (typeof code === 'number') resolve({ code, stdout, stderr });
      else reject(error);
    });
  });
}

function outputOf({ code, stdout, stderr }: CliResult, expected = 0) {
  expect(code, stdout + stderr).toBe(expected);
  return stdout + stderr;
}

beforeAll(async () => {
  mkdirSync(join(home, 'bin'));
  symlinkSync(process.execPath, join(home, 'bin/node'));
  writeFileSync(join(home, 'bin/tidemark'), `#!/bin/sh\nexec node '${CLI}' "$@"\n`, { mode: 0o755 });
  writeFileSync(join(home, '.gitconfig'), '[user]\nname = test\nemail = test@example.invalid\n');
  const flags = start.replace(/^tidemark up /, '').split(' ');
  up = await startUp(config, [...flags, ...HASTE], { env: { XDG_DATA_HOME: home } });
  const saved = JSON.parse(readFileSync(config, 'utf8'));
  endpoint = saved.endpoint;
  writeFileSync(caFile, saved.ca);
  outputOf(await shell(copy, {}, ROOT));
});

afterAll(async () => {
  await Promise.all([up?.end('SIGTERM'), issuer.stop()]);
  rmSync(home, { recursive: true, force: true });
});

test('the walk-through ends with a staged rollout, and prod never gets the bad image', async () => {
  expect(steps).toHaveLength(6);
  const [namespace = '', diff = '', first = '', bad = '', mended = '', lookBack = ''] = steps;
  outputOf(await shell(namespace));
  const planned = outputOf(await shell(diff), 1);
  expect(planned).toMatch(/env=canary[^]*env=prod[^]*--maxmemory[^]*128mb/);
  expect(planned.match(/^prod: .* created/gm)).toHaveLength(4);
  expect(outputOf(await shell(first))).toContain('revision 1 is rolled out');
  expect(outputOf(await shell(bad), 1)).toMatch(
    /Revision 2 failed at stage 1 of 2[^]*Failing pods:[^]*Events:[^]*Rolled back to revision 1[^]*prod: never got/,
  );
  expect(outputOf(await shell(mended))).toContain('revision 4 is rolled out');
  const past = outputOf(await shell(lookBack));
  expect(past.match(/(?<=^web-.* )nginx:\S+/gm)?.toSorted()).toEqual(['nginx:1.27', 'nginx:1.28']);
  const commits = outputOf(await shell('git log --format=%h --abbrev=7')).match(/\w+/g)!;
  expect(commits.map((commit) => past.includes(commit))).toEqual([true, true, true]);
  expect(past).not.toContain('dirty');
});

test('actionlint accepts the GitHub workflow', async () => {
  expect(outputOf(await shell(`actionlint ${GITHUB_WORKFLOW}`, {}, ROOT))).toBe('');
});

/** The commands of a job, and the variables that the service would give it. */
type JobOf = (name: string, claims: Variables, api: string) => Promise<{ script: string; variables: Variables }>;

const gitHubJob: JobOf = async (name, claims, api) => {
  const workflow = parse(read(GITHUB_WORKFLOW));
  const job: { permissions: Variables; steps: { name?: string; run?: string; env?: Variables }[] } =
    workflow.jobs[name];
  const kept = job.steps.filter((step) => step.run !== undefined && step.name !== 'Install');
  const expressions: Variables = {
    '${{ vars.TIDEMARK_ENDPOINT }}': endpoint,
    '${{ github.token }}': job.permissions['pull-requests'] === 'write' ? 'comment-token' : 'read-only',
    '${{ github.event.pull_request.number }}': '7',
  };
  const declared = [workflow.env, ...kept.map(({ env }) => env ?? {})].flatMap((env) => Object.entries<string>(env));
  return {
    script: kept.map(({ run }) => run).join('\n'),
    variables: {
      ...Object.fromEntries(declared.map(([key, value]) => [key, expressions[value] ?? ''])),
      ...(job.permissions['id-token'] === 'write' && issuer.actionsEnv({ repository_id: '123456', ...claims })),
      GITHUB_API_URL: api,
      GITHUB_REPOSITORY: 'acme/shop',
      RUNNER_TEMP: home,
    },
  };
};

const gitLabJob: JobOf = async (name, claims, api) => {
  const file = parse(read('examples/repository/.gitlab-ci.yml'));
  const aud = file.default.id_tokens.TIDEMARK_ID_TOKEN.aud.replace('$TIDEMARK_ENDPOINT', endpoint);
  return {
    script: file[name].script.join('\n'),
    variables: {
      TIDEMARK_ENDPOINT: endpoint,
      TIDEMARK_ID_TOKEN: await issuer.sign({ project_id: '123456', aud, ...claims }),
      COMMENT_TOKEN: 'comment-token',
      GITLAB_CI: 'true',
      CI_API_V4_URL: api,
      CI_PROJECT_ID: '123456',
      CI_MERGE_REQUEST_IID: '7',
    },
  };
};

const GITLAB_MAIN = { pipeline_source: 'push', ref_type: 'branch', ref: 'main', ref_protected: 'true' };

describe.each([
  {
    service: 'GitHub Actions' as const,
    jobOf: gitHubJob,
    memory: '256mb',
    review: { event_name: 'pull_request', ref: 'refs/pull/7/merge' },
    main: { event_name: 'push', ref: 'refs/heads/main' },
    lookalike: { event_name: 'pull_request_target', ref: 'refs/heads/main' },
  },
  {
    service: 'GitLab' as const,
    jobOf: gitLabJob,
    memory: '512mb',
    review: { pipeline_source: 'merge_request_event', ref_type: 'branch', ref: 'more', ref_protected: 'false' },
    main: GITLAB_MAIN,
    lookalike: { ...GITLAB_MAIN, ref_type: 'tag' },
  },
])('the workflow for $service', ({ service, jobOf, memory, review, main, lookalike }) => {
  let forge: Awaited<ReturnType<typeof startForge>>;

  async function run(name: string, claims: object) {
    const { script, variables } = await jobOf(name, { sub: 'acme/shop', ...claims }, forge.url);
    const own = { TIDEMARK_CONFIG: join(home, `${crypto.randomUUID()}.json`), TIDEMARK_CA_FILE: caFile };
    return shell(script, { ...variables, ...own });
  }

  beforeAll(async () => {
    forge = await startForge(service);
    const section = read('docs/ci.md').split(`### ${service}\n`)[1]!;
    const rules = blocksIn(section)[0]!.replace(/--issuer \S+/g, `--issuer ${issuer.url}`);
    outputOf(await shell(rules, { TIDEMARK_CONFIG: config, TIDEMARK_ENDPOINT: endpoint }));
    return forge.stop;
  });

  test('says that a diff failed, and then puts the next diff in the same comment', async () => {
    outputOf(await shell('echo "maxMemory: [" > cache.yaml'));
    expect(outputOf(await run('diff', review), 1)).toContain('helm template');
    expect(forge.posted()).toEqual([expect.stringContaining('The diff of `shop` failed')]);

    outputOf(await shell(`echo "maxMemory: ${memory}" > cache.yaml && git commit -am 'Grow the cache'`));
    outputOf(await run('diff', review));
    expect(forge.posted()).toEqual([expect.stringMatching(new RegExp(`^<!-- tidemark-diff[^]*\\n\\+.*${memory}`))]);
  });

  test('rolls out only from main, and the revision names the commit and the rule', async () => {
    const [asReviewer, asOther] = await Promise.all([run('rollout', review), run('rollout', lookalike)]);
    expect(outputOf(asReviewer, 2)).toContain('needs the role operator');
    expect(outputOf(asOther, 2)).toContain('no trust rule accepts the claims');

    expect(outputOf(await run('rollout', main))).toContain('is rolled out');
    const [newest] = JSON.parse(outputOf(await shell('tidemark revisions shop -o json'))).revisions;
    expect(newest).toMatchObject({
      author: expect.stringMatching(/^shop-main .* for acme\/shop$/),
      git: { commit: outputOf(await shell('git rev-parse HEAD')).trim(), dirty: false },
    });
  });
});

import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, expect, it, onTestFinished, vi } from 'vitest';
import { gitSourceOf } from '../../lib/cli/git.ts';
import { withoutCredentials } from '../../lib/contract/git.ts';
import { configMap, secret } from '../reconcile/samples.ts';
import { sharedCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startTidemark } from '../support/tidemark.ts';

afterEach(() => vi.unstubAllEnvs());

function repository() {
  const root = mkdtempSync(join(tmpdir(), 'tidemark-git-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const settings = ['-c', 'user.name=Ann', '-c', 'user.email=ann@example.test', '-c', 'commit.gpgsign=false'];
  const git = (...args: string[]) =>
    execFileSync('git', ['-C', root, ...settings, ...args], { stdio: 'pipe' })
      .toString()
      .trim();
  const write = (name: string, text = '{}') => writeFileSync(join(root, name), text);
  const commit = () => (git('add', '.'), git('commit', '--allow-empty', '-m', 'Next'), git('rev-parse', 'HEAD'));
  git('init');
  mkdirSync(join(root, 'app'));
  write('app/a.yaml');
  write('.gitignore', '*.local.yaml\n*.log\n');
  return { root, app: join(root, 'app'), git, write, commit };
}

it.each([
  ['https://ann:to@ken@example.test:8443/a/b.git', 'https://example.test:8443/a/b.git'],
  ['https://token@example.test/a.git?private_token=x#y', 'https://example.test/a.git'],
  ['ssh://git:token@[::1]:22/a.git', 'ssh://[::1]:22/a.git'],
  ['git@example.test:a/b.git', 'example.test:a/b.git'],
  ['ann:token@example.test:a.git', 'example.test:a.git'],
  ...['https://ann:12/ken@example.test/a', 'https://ann:12?ken@example.test/a', 'https://example.test/a?k=a@token']
    .concat(['/home/ann/a', '../a', 'file:///a', 'C:/a', 'ext::ssh -i key host', 'https://example.test/\u001b[2J'])
    .map((remote) => [remote, undefined]),
])('records the remote %j as %j', (remote, clean) => {
  expect(withoutCredentials(remote)).toBe(clean);
  expect(clean && withoutCredentials(clean)).toBe(clean);
});

it('finds the commit of the sources, and whether they may differ from it', async () => {
  const { root, app, git, write, commit } = repository();
  const isDirty = async (path = app) => (await gitSourceOf([path]))?.dirty;
  expect(await gitSourceOf([app])).toBeUndefined();
  const hash = commit();
  git('remote', 'add', 'company', 'https://token@example.test/a.git');
  git('checkout', '--detach');
  write('app/build.log');
  write('b.local.yaml');
  expect(await gitSourceOf([app, '-'])).toEqual({ commit: hash, remote: 'https://example.test/a.git', dirty: false });
  expect(await isDirty(join(root, 'b.local.yaml'))).toBe(true);
  expect(await isDirty(root)).toBe(true);
  symlinkSync('../b.local.yaml', join(app, 'link.yaml'));
  commit();
  expect(await isDirty()).toBe(true);
  git('checkout', hash);
  write('app/a.yaml', 'changed');
  expect(await isDirty()).toBe(true);
  git('update-index', '--assume-unchanged', 'app/a.yaml');
  expect(await isDirty()).toBe(true);
  git('worktree', 'add', '--detach', 'second');
  vi.stubEnv('GIT_DIR', join(root, 'nowhere'));
  expect(await gitSourceOf([join(root, 'second/app')])).toMatchObject({ commit: hash, dirty: false });
});

it('records nothing where it cannot be sure, and says why if the user can mend that', async () => {
  const [one, two, none] = [repository(), repository(), repository()];
  for (const { commit } of [one, two]) commit();
  rmSync(join(none.root, '.git'), { recursive: true });
  const notes = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  symlinkSync(none.app, join(two.app, 'outside'));
  two.commit();
  for (const paths of [[one.app, none.app], [two.app], [join(one.app, 'missing')]]) {
    expect(await gitSourceOf(paths)).toBeUndefined();
  }
  expect(notes).not.toHaveBeenCalled();
  expect(await gitSourceOf([one.app, two.app])).toBeUndefined();
  vi.stubEnv('GIT_TEST_ASSUME_DIFFERENT_OWNER', '1');
  vi.stubEnv('GIT_CONFIG_GLOBAL', '/dev/null');
  vi.stubEnv('GIT_CONFIG_NOSYSTEM', '1');
  expect(await gitSourceOf([one.app])).toBeUndefined();
  vi.stubEnv('PATH', none.app);
  expect(await gitSourceOf([one.app])).toBeUndefined();
  expect(notes.mock.calls.flat()).toEqual([
    expect.stringContaining('several work trees'),
    expect.stringContaining('safe.directory'),
  ]);
  notes.mockRestore();
});

it('shows the commit of each revision and its writes, and a diff as Markdown', async () => {
  const cluster = await sharedCluster();
  const selection = { include: ['configmaps', 'secrets'] };
  const [name, tidemark] = await Promise.all([
    cluster.namespace(),
    startTidemark({ clusters: { one: cluster }, selection }),
  ]);
  onTestFinished(() => tidemark.stop());
  const { app, git, write, commit } = repository();
  git('remote', 'add', 'origin', 'https://ann:token@example.test/shop.git');
  write('app/a.yaml', JSON.stringify(configMap('c')));
  const first = { commit: commit(), remote: 'https://example.test/shop.git', dirty: false };
  const short = first.commit.slice(0, 12);
  const run = (...command: string[]) => tidemark.cli([...command, name, '-n', name, '-f', app]);
  const get = async (path: string, token?: string) =>
    (await tidemark.request('GET', path, undefined, token ? { authorization: `Bearer ${token}` } : {})).body;
  expect(await run('apply', '--wait')).toMatchObject({ code: 0 });
  expect((await tidemark.cli(['status', name])).stdout).toContain(`Commit: ${short} of ${first.remote}`);
  await eventually(async () =>
    expect((await tidemark.cli(['history', 'configmap/c', '-n', name])).stdout).toContain(
      `revision 1, commit ${short}]`,
    ),
  );

  write(
    'app/b.yaml',
    JSON.stringify({
      ...secret('db', { password: 'hunter2' }),
      metadata: { name: 'db', namespace: await cluster.namespace() },
    }),
  );
  const { code, stdout } = await run('diff', '-o', 'markdown');
  expect(code).toBe(1);
  expect(stdout).toMatch(new RegExp(`^<!-- tidemark-diff: ${name} -->\n[^]*1 to create[^]*password[^]*</details>\n$`));
  expect(stdout).not.toMatch(/hunter2|aHVudGVyMg/);
  write('app/a.yaml', JSON.stringify({ ...configMap('c'), data: { next: 'yes' } }));
  expect(await run('apply', '-o', 'markdown')).toMatchObject({ code: 2, stdout: '' });
  expect(await run('apply', '--wait')).toMatchObject({ code: 0 });

  // Revision 2 reaches beyond this token's namespace.
  const token = await tidemark.newToken({ role: 'viewer', namespaces: [name] });
  const commits = async (as?: string) =>
    (await get(`/v1/clusters/one/history?kind=configmap&namespace=${name}&name=c`, as)).items.flatMap(({ write }) =>
      write ? [write.git] : [],
    );
  await eventually(async () => expect(await commits()).toEqual([{ ...first, dirty: true }, first]));
  expect(await commits(token)).toEqual([undefined, first]);
  const status = await get(`/v1/bundles/${name}`, token);
  expect([status.revision, status.git, status.clusters[0].git]).toEqual([2, undefined, undefined]);

  await tidemark.request('POST', `/v1/bundles/${name}/rollback`, {});
  expect((await tidemark.cli(['revisions', name])).stdout.match(/[\da-f]{12}( \(dirty\))? of/g)).toEqual([
    `${short} of`,
    `${short} (dirty) of`,
    `${short} of`,
  ]);
  const empty = { target: { clusters: ['one'] }, pieces: [], objects: [], base: 3 };
  const { stored } = (
    await tidemark.request('POST', `/v1/bundles/${name}/plans`, {
      target: empty.target,
      objects: [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'c', source: 'a' }],
    })
  ).body;
  const sent = {
    ...empty,
    namespace: name,
    options: { observe: true },
    objects: [{ source: 'a', digest: stored[0] }],
    git: { ...first, remote: 'https://token@example.test/shop.git' },
  };
  expect((await tidemark.request('POST', `/v1/bundles/${name}/revisions`, sent)).body).toMatchObject({
    number: 4,
    git: first,
  });
});

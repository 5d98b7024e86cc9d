import { execFile, execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { findBinaries, findControllerManager, findKubectl } from '../../../lib/local/sandbox/binaries.ts';
import { findProgram, pathFolders } from '../../../lib/local/sandbox/programs.ts';

const ALL = ['kube-apiserver', 'etcd', 'kubectl'] as const;
const PLATFORM = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;
const noProgress = () => undefined;
const outputOf = (program: string) => execFileSync(program).toString().trim();

function writeScript(path: string, body: string) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `#!/bin/sh\n${body}\n`, { mode: 0o755 });
}

/** A machine with none of the programs, and a release server on loopback. */
async function bareMachine() {
  const dir = mkdtempSync(join(tmpdir(), 'tidemark-binaries-'));
  const [bin, cache] = [join(dir, 'bin'), join(dir, 'cache')];
  mkdirSync(bin);
  for (const tool of ['tar', 'gzip', 'mkdir']) symlinkSync(findProgram(tool, pathFolders()) ?? tool, join(bin, tool));
  for (const name of ALL) writeScript(join(dir, 'controller-tools/envtest', name), `echo envtest ${name}`);
  const archive = execFileSync('tar', ['-czf', '-', '-C', dir, 'controller-tools']);

  const release = {
    platform: PLATFORM,
    hash: createHash('sha512').update(archive).digest('hex'),
    send: (response: ServerResponse): unknown => response.end(archive),
  };
  const requests: (string | undefined)[] = [];
  const server = createServer((request, response) => {
    requests.push(request.url);
    if (request.url === '/archive') return void release.send(response);
    const file = `envtest-v1.34.1-${release.platform}.tar.gz`;
    response.end(
      `releases:\n  v1.34.1:\n    ${file}:\n      hash: "${release.hash}"\n      selfLink: ${url}/archive\n`,
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  const env = { PATH: bin, KUBEBUILDER_ASSETS: '', XDG_CACHE_HOME: cache, TIDEMARK_ENVTEST_INDEX: `${url}/index` };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    server.close().closeAllConnections();
    rmSync(dir, { recursive: true });
  });
  const cached = () => readdirSync(join(cache, 'tidemark', `kubernetes-1.34-${process.platform}-${process.arch}`));
  return { dir, bin, archive, release, requests, cached };
}

it('prefers KUBEBUILDER_ASSETS to PATH, and fetches nothing that is there', async () => {
  const { dir, bin, requests } = await bareMachine();
  for (const path of [join(dir, 'assets/etcd'), join(bin, 'etcd'), join(bin, 'kubectl')]) writeScript(path, '');
  vi.stubEnv('KUBEBUILDER_ASSETS', join(dir, 'assets'));
  const found = await findBinaries(['etcd', 'kubectl'], noProgress);
  expect(found).toEqual({ etcd: join(dir, 'assets/etcd'), kubectl: join(bin, 'kubectl') });
  expect(requests).toEqual([]);
});

it('does not pair a kubectl of any age with a server that it fetched', async () => {
  const { bin } = await bareMachine();
  writeScript(join(bin, 'kubectl'), 'echo old');
  expect(outputOf((await findBinaries(ALL, noProgress)).kubectl)).toBe('envtest kubectl');
});

describe('conda', () => {
  it('is asked for the missing package alone, from conda-forge alone', async () => {
    const { dir, bin, requests, cached } = await bareMachine();
    writeScript(join(bin, 'mamba'), `echo "$@" > ${dir}/args; mkdir -p "$4/bin"; echo from conda > "$4/bin/kubectl"`);
    expect(readFileSync(await findKubectl(noProgress), 'utf8')).toBe('from conda\n');
    const args = readFileSync(join(dir, 'args'), 'utf8');
    expect(args).toMatch(/ --override-channels --channel conda-forge kubernetes-client=1\.34\.3\n$/);
    expect([requests, cached()]).toEqual([[], ['kubectl']]);
  });

  it('gives way to envtest when it fails, and says why', async () => {
    const { bin } = await bareMachine();
    writeScript(join(bin, 'micromamba'), 'echo nothing provides it >&2; exit 1');
    const progress = vi.fn<(message: string) => void>();
    expect(outputOf(await findKubectl(progress))).toBe('envtest kubectl');
    expect(progress).toHaveBeenCalledWith('micromamba failed: nothing provides it');
  });
});

describe('kube-controller-manager', () => {
  const conda = (dir: string) =>
    `echo "$@" >> ${dir}/args; mkdir -p "$4/bin"
    for name in etcd kube-apiserver kube-controller-manager; do echo from conda > "$4/bin/$name"; done`;

  it('comes with the API server in one install', async () => {
    const { dir, bin } = await bareMachine();
    writeScript(join(bin, 'mamba'), conda(dir));
    await findBinaries(['kube-apiserver', 'etcd'], noProgress);
    expect(readFileSync(await findControllerManager(noProgress), 'utf8')).toBe('from conda\n');
    expect(readFileSync(join(dir, 'args'), 'utf8').match(/create/g)).toHaveLength(1);
  });

  it('is not sought in envtest, and joins a cache that lacks it without replacing the rest', async () => {
    const { dir, bin, requests } = await bareMachine();
    const found = await findBinaries(ALL, noProgress);
    await expect(findControllerManager(noProgress)).rejects.toThrow(/cannot get kube-controller-manager: .*micromamba/);
    expect(requests).toEqual(['/index', '/archive']);
    writeScript(join(bin, 'mamba'), conda(dir));
    expect(dirname(await findControllerManager(noProgress))).toBe(dirname(found.etcd));
    expect(ALL.map((name) => outputOf(found[name]))).toEqual(ALL.map((name) => `envtest ${name}`));
  });
});

describe('the envtest release', () => {
  it('is downloaded once, with progress shown', async () => {
    const { requests } = await bareMachine();
    const progress = vi.fn<(message: string) => void>();
    const found = await findBinaries(ALL, progress);
    expect(ALL.map((name) => outputOf(found[name]))).toEqual(ALL.map((name) => `envtest ${name}`));
    expect(progress).toHaveBeenLastCalledWith(expect.stringContaining('100%'));
    expect(await findBinaries(ALL, noProgress)).toEqual(found);
    expect(requests).toEqual(['/index', '/archive']);
  });

  const cut = (response: ServerResponse) =>
    response.writeHead(200, { 'content-length': 1000 }).write('start', () => response.destroy());

  it.for([
    ['has the wrong hash', { hash: 'a'.repeat(128) }, /does not have the SHA-512/],
    ['is cut short', { send: cut }, /cannot download .*archive/],
    ['is gone', { send: (response: ServerResponse) => response.writeHead(404).end() }, /answered 404/],
    ['is not made for this platform', { platform: 'plan9-mips' }, new RegExp(`no release for ${PLATFORM}`)],
  ] as const)('leaves nothing behind when it %s, and the next try works', async ([, fault, message]) => {
    const { release, cached } = await bareMachine();
    const good = { ...release };
    Object.assign(release, fault);
    await expect(findBinaries(ALL, noProgress)).rejects.toThrow(message);
    expect(cached()).toEqual([]);
    Object.assign(release, good);
    expect(outputOf(await findKubectl(noProgress))).toBe('envtest kubectl');
  });

  it('can be fetched by two processes at once', async () => {
    const { archive, release, cached } = await bareMachine();
    const waiting: ServerResponse[] = [];
    release.send = (response) => waiting.push(response) === 2 && waiting.forEach((each) => each.end(archive));
    const script = `import { findKubectl } from './lib/local/sandbox/binaries.ts';
      process.stdout.write(await findKubectl(() => {}))`;
    const run = () => promisify(execFile)(process.execPath, ['--input-type=module', '-e', script]);
    const results = await Promise.all([run(), run()]);
    expect(results.map(({ stdout }) => outputOf(stdout))).toEqual(['envtest kubectl', 'envtest kubectl']);
    expect(cached()).toEqual(['kubectl']);
  });
});

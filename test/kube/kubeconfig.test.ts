// Each kubeconfig is given to real kubectl and to Tidemark, and the API server says who each of them is.
import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { afterEach, beforeEach, expect, inject, onTestFinished, test, vi } from 'vitest';
import { credentialsOf } from '../../lib/cli/clusters/kubeconfig.ts';
import { selfContainedClient } from '../../lib/clusters/kubeconfig.ts';
import { clientFor, loadKubeconfig } from '../../lib/kube/kubeconfig.ts';
import { sharedCluster } from '../support/cluster.ts';
import { startFaultProxy } from '../support/fault-proxy.ts';

const cluster = await sharedCluster();
const { server, ca, token } = cluster;
const REVIEWS = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
const EXEC = { apiVersion: 'client.authentication.k8s.io/v1', command: './plugin', interactiveMode: 'Never' };
let dir: string;

beforeEach(() => void (dir = mkdtempSync(join(tmpdir(), 'tidemark-kubeconfig-'))));
afterEach(() => {
  vi.unstubAllEnvs();
  rmSync(dir, { recursive: true });
});

function config(name: string, user: object, settings: object = {}) {
  return {
    'current-context': name,
    contexts: [{ name, context: { cluster: name, user: name } }],
    clusters: [{ name, cluster: { server, 'certificate-authority-data': btoa(ca), ...settings } }],
    users: [{ name, user }],
  };
}

const as = (name: string, user = name) => config(name, { token, as: user });
const caFile = (path: string) => ({ 'certificate-authority-data': undefined, 'certificate-authority': path });

/** This plugin writes its input to the file `told`, and answers with the token in the file `token`. */
const PLUGIN = `#!/bin/sh
cd "$(dirname "$0")"
echo "$KUBERNETES_EXEC_INFO" | tr -d '\\n' >> told; echo " $1 $EXTRA" >> told
echo '{"apiVersion":"${EXEC.apiVersion}","kind":"ExecCredential","status":{"token":"'$(cat token)'"}}'`;

function use(list: string, files: Record<string, object | string>) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), typeof content === 'string' ? content : JSON.stringify(content), { mode: 0o700 });
  }
  vi.stubEnv('HOME', dir);
  vi.stubEnv(
    'KUBECONFIG',
    list
      .split(':')
      .map((name) => name && join(dir, name))
      .join(delimiter),
  );
}

async function kubectlIs() {
  const running = promisify(execFile)(inject('binaries').kubectl, ['create', '--raw', REVIEWS, '-f', '-']);
  running.child.stdin!.on('error', () => undefined).end('{}');
  return JSON.parse((await running).stdout).status.userInfo;
}

async function whoIs(client) {
  const { body } = await client.send({ method: 'POST', path: REVIEWS, body: '{}' }).finally(() => client.close());
  return JSON.parse(body.toString()).status.userInfo;
}

const tidemarkIs = async () => whoIs(clientFor(loadKubeconfig(undefined)));

const IMPERSONATING = { as: 'a', 'as-uid': '7', 'as-groups': ['x', 'y'], 'as-user-extra': { 'b.io/c%': ['1', '2'] } };

test.each<[string, string, Record<string, object | string>, string]>([
  ["the first file's context", 'a:b', { a: as('a'), b: as('b') }, 'a'],
  ['the first context that is set', 'a:b', { a: { ...as('a'), 'current-context': '' }, b: as('b') }, 'b'],
  ['the whole of the first entry of a name', 'a:b', { a: config('x', { token }), b: as('x', 'b') }, 'admin'],
  ['parts from several files', 'a:b', { a: 'current-context: b\nusers: null', b: as('b') }, 'b'],
  ['missing, empty and repeated files', 'none::empty:a:a', { empty: '', a: as('a') }, 'a'],
  ['the file in the home folder', '', { '.kube/config': as('a') }, 'a'],
  [
    'paths beside the file that names them',
    'a:sub/b',
    {
      a: 'current-context: b',
      'sub/b': config('b', { tokenFile: 't' }, caFile('ca')),
      'sub/t': `${token}\n`,
      'sub/ca': ca,
    },
    'admin',
  ],
  ['a token file before a token', 'a', { a: config('a', { token: 'stale', tokenFile: 't' }), t: token }, 'admin'],
  ['a token, if its file is missing', 'a', { a: config('a', { token, tokenFile: 't' }) }, 'admin'],
  ['a token before a plugin', 'a', { a: config('a', { token, exec: EXEC }) }, 'admin'],
  ['groups, a uid and extras to act as', 'a', { a: config('a', { token, ...IMPERSONATING }) }, 'a'],
  [
    'past a broken entry that is not used',
    'a:b',
    { a: as('a'), b: config('b', { tokenFile: 't' }, { server: '' }) },
    'a',
  ],
])('takes %s, as kubectl does', async (_, list, files, username) => {
  use(list, files);
  const expected = await kubectlIs();
  expect([expected.username, await tidemarkIs()]).toEqual([username, expected]);
});

test.each<[string, object]>([
  ['as-groups', config('a', { token, 'as-groups': ['x'] })],
  ['certificate-authority', config('a', { token }, { 'certificate-authority': 'ca' })],
  ['insecure-skip-tls-verify', config('a', { token }, { 'insecure-skip-tls-verify': true })],
  ['"a" twice', { ...as('a'), users: [...as('a').users, ...as('a', 'b').users] }],
  ['tokenFile', config('a', { tokenFile: 'none' })],
  ['get it from us', config('a', { exec: { ...EXEC, installHint: 'get it from us' } })],
])('refuses what kubectl refuses, and says %s', async (cause, a) => {
  use('a', { a, ca });
  await expect(kubectlIs()).rejects.toMatchObject({ code: 1 });
  await expect(tidemarkIs()).rejects.toThrow(cause);
});

test.each([true, false])(
  'tells a plugin what kubectl tells it, with provideClusterInfo %s',
  async (provideClusterInfo) => {
    const exec = { ...EXEC, provideClusterInfo, args: ['arg'], env: [{ name: 'EXTRA', value: 'extra' }] };
    const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'a' } }];
    use('a', { a: config('a', { exec }, { ...caFile('ca'), extensions }), plugin: PLUGIN, token, ca });
    expect(await kubectlIs()).toEqual(await tidemarkIs());
    const told = readFileSync(join(dir, 'told'), 'utf8').trim().split('\n');
    const [kubectl, tidemark] = told.map((line) => JSON.parse(line.replace(/ arg extra$/, '')));
    expect(tidemark).toEqual(kubectl);
  },
);

test('runs a plugin once, and again when its token is turned down', async () => {
  use('a', { a: config('a', { exec: EXEC }), plugin: PLUGIN, token: 'stale' });
  const client = clientFor(loadKubeconfig(undefined));
  onTestFinished(() => client.close());
  const status = async () => (await client.send({ path: '/api' })).status;
  expect(await status()).toBe(401);
  writeFileSync(join(dir, 'token'), token);
  expect([...(await Promise.all([status(), status()])), await status()]).toEqual([200, 200, 200]);
  expect(readFileSync(join(dir, 'told'), 'utf8').trim().split('\n')).toHaveLength(2);
});

test('reaches a server over plain HTTP, and like kubectl sends it no token', async () => {
  const proxy = await startFaultProxy(cluster);
  onTestFinished(() => proxy.stop());
  const sent = [];
  proxy.inject(() => true, {
    before({ headers }) {
      sent.push(headers.authorization);
      headers.authorization = `Bearer ${token}`;
    },
  });
  use('a', { a: config('a', { token }, { server: proxy.url }) });
  expect(await kubectlIs()).toEqual(await tidemarkIs());
  expect(new Set(sent)).toEqual(new Set([undefined]));
});

test('the kubeconfig that "cluster add" stores acts as the same user', async () => {
  use('a:b', { a: config('a', { tokenFile: 't', ...IMPERSONATING }), b: as('b'), t: `${token}\n` });
  const { kubeconfig } = await credentialsOf(undefined, undefined);
  expect(await whoIs(selfContainedClient(kubeconfig, 'the secret'))).toEqual(await kubectlIs());
});

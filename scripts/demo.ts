// Demonstrates Tidemark in under a minute, with the built command and a sandbox that is deleted afterwards.
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { note, print, printLines } from '../lib/cli/output.ts';
import { messageOf } from '../lib/common/errors.ts';
import { SECOND } from '../lib/common/time.ts';
import { sleep } from '../lib/common/wait.ts';
import { listIn, parseJson, printReadableJson, textIn } from '../lib/kube/json.ts';
import { clientFor, loadKubeconfig } from '../lib/kube/kubeconfig.ts';
import { listPage } from '../lib/kube/list.ts';
import { openWatch } from '../lib/kube/watch.ts';
import { findBinaries, findControllerManager } from '../lib/local/sandbox/binaries.ts';
import { isolatedEnv } from './isolated-env.ts';

const ROOT = join(import.meta.dirname, '..');
const CLI = join(ROOT, 'dist', 'tidemark.js');
const DEPLOYMENTS = '/apis/apps/v1/namespaces/shop/deployments';
const BAD_IMAGE = 'nginx:oops';
const UP = 'up --sandbox-cluster canary --sandbox-cluster prod';
/** These only save time: the stamp comes sooner, and there are fewer resources to list. */
const HASTE = '--sync-every 2s --include ns,cm,secrets,svc,deploy,rs,pods,events';
/** The commands run in a shell, so that they are exactly what a reader would type. */
const PRELUDE = 'tidemark() { "$DEMO_NODE" "$DEMO_CLI" "$@"; }; kubectl() { command "$DEMO_KUBECTL" "$@"; }';

const { kubectl } = await findBinaries(['kube-apiserver', 'etcd', 'kubectl'], note);
// `up` would fetch this too, but without showing the progress. The demo also works without it.
const controllerManager = await findControllerManager(note).catch((error: unknown) =>
  note(`No pods will start: ${messageOf(error)}`),
);
const dir = mkdtempSync(join(tmpdir(), 'tidemark-demo-'));
const env = {
  ...isolatedEnv(dir),
  DEMO_NODE: process.execPath,
  DEMO_CLI: CLI,
  DEMO_KUBECTL: kubectl,
};

/** Returns what the command wrote, and throws unless it ends with `exitCode`. */
async function run(command: string, exitCode: number = 0, onLine?: (line: string) => void): Promise<string> {
  const script = `${PRELUDE}\nexec 2>&1\n${command}`;
  const shell = spawn('/bin/sh', ['-c', script], { env, cwd: ROOT, stdio: ['ignore', 'pipe', 'ignore'] });
  const closed = once(shell, 'close');
  const lines: string[] = [];
  for await (const line of createInterface(shell.stdout)) {
    lines.push(line);
    onLine?.(line);
  }
  await closed;
  const output = lines.join('\n');
  if (shell.exitCode === exitCode) return output;
  throw new Error(`this ended with ${shell.signalCode ?? shell.exitCode}: ${command}${onLine ? '' : `\n${output}`}`);
}

async function show(command: string, exitCode: number = 0): Promise<string> {
  for (const line of `$ ${command}`.split('\n')) print(line, 'cyan');
  return run(command, exitCode, printLines);
}

function step(title: string): void {
  print();
  print(title, 'bold');
}

async function until<T>(what: string, look: () => Promise<T | undefined>): Promise<T> {
  for (const deadline = Date.now() + 30 * SECOND; Date.now() < deadline; await sleep(200)) {
    const found = await look();
    if (found !== undefined) return found;
  }
  throw new Error(`gave up waiting for ${what}`);
}

async function whenReady(up: ChildProcess): Promise<void> {
  let said = '';
  up.stderr?.on('data', (text: Buffer) => (said = `${said}${text.toString()}`.slice(-4000)));
  if (up.stdout !== null) {
    for await (const line of createInterface(up.stdout)) if (line.startsWith('ready')) return print(line);
  }
  throw new Error(`"tidemark up" ended early:\n${said}`);
}

/** Makes the edit while watching the API server, which shows both the edit and its repair. */
async function timeRepair(edit: () => Promise<unknown>): Promise<{ brokenVersion: string; ms: number }> {
  const client = clientFor(loadKubeconfig(env.KUBECONFIG));
  const { version } = await listPage(client, { path: DEPLOYMENTS });
  const chunks = await openWatch(client, DEPLOYMENTS, version, 30, new AbortController().signal);
  const watch = async (): Promise<{ brokenVersion: string; ms: number }> => {
    let broken: { version: string; at: number } | undefined;
    for await (const { events } of chunks) {
      for (const { object } of events.filter(({ type }) => type === 'MODIFIED')) {
        const seen = { version: textIn(parseJson(object), 'metadata', 'resourceVersion') ?? '', at: performance.now() };
        if (object.includes(BAD_IMAGE)) broken ??= seen;
        else if (broken !== undefined) return { brokenVersion: broken.version, ms: Math.round(seen.at - broken.at) };
      }
    }
    throw new Error('the edit was not repaired');
  };
  const [repair] = await Promise.all([watch(), edit()]).finally(() => client.close());
  return repair;
}

async function lastPatch(): Promise<string | undefined> {
  // The command exits 1 until the bundle is in sync again.
  const status = await run('tidemark status shop --cluster canary -o json || [ $? = 1 ]');
  const objects = listIn(parseJson(status), 'clusters', 0, 'objects');
  return objects.map((object) => textIn(object, 'lastRepair', 'patch')).find(Boolean);
}

async function tour(up: ChildProcess): Promise<void> {
  step('1. Start two real API servers, and Tidemark beside them');
  print(`$ tidemark ${UP} ${HASTE}`, 'cyan');
  await whenReady(up);

  step('2. Say what should be there');
  const hasPods = controllerManager !== undefined;
  await show(
    `tidemark apply shop -f examples/shop.yaml --cluster-selector env ${hasPods ? '--wait-healthy' : '--wait'}`,
  );
  if (hasPods) await show('kubectl -n shop get deploy,pods');

  step('3. Break it by hand, in the canary');
  const { brokenVersion, ms } = await timeRepair(() => show(`kubectl -n shop set image deploy/web web=${BAD_IMAGE}`));
  print(`Repaired in ${ms} ms, by this patch:`, 'green');
  for (const operation of listIn(parseJson(await until('the repair', lastPatch))))
    print(`  ${printReadableJson(operation)}`);

  step('4. Point kubectl at the moment when it was broken, and then at now');
  const then = await show(`tidemark kubectl --cluster canary --at ${brokenVersion} -- get deploy -n shop -o wide`);
  const now = await show('kubectl get deploy -n shop -o wide');
  if (!then.includes(BAD_IMAGE) || now.includes(BAD_IMAGE))
    throw new Error('the past and the present are not as expected');

  step('5. Stamp objects on a schedule');
  await show('tidemark stamp set refresh --cluster canary --resource configmaps -n shop -l app=web --every 1m');
  const annotations = 'kubectl get configmap flags -n shop -o jsonpath={.metadata.annotations}';
  await until('the stamp', async () => (await run(annotations)) || undefined);
  await show(annotations);

  if (hasPods) await rollOut();
  else step('The rollouts are left out, since they need pods');

  step(`To go on by yourself: npx tidemark ${UP}`);
}

/** These are the commands of docs/rollouts.md. */
async function rollOut(): Promise<void> {
  const ship = (tag: string, flags: string): string =>
    `sed s/nginx:1.27/nginx:${tag}/ examples/shop.yaml |\n` +
    `  tidemark apply shop -f - --cluster-selector env --stage env=canary \\\n    ${flags} --wait-healthy`;

  step('6. Ship a bad image: it stops at the canary, is rolled back, and Tidemark says why');
  await show(ship('does-not-exist', '--health-timeout 10s --rollback-on-failure'), 1);
  const inProd = await show('tidemark kubectl --cluster prod -- get replicasets -n shop -o wide');
  if (inProd.includes('does-not-exist')) throw new Error('the bad image reached prod');

  step('7. Ship a good one, and promote it');
  await show(ship('1.28', '--manual'));
  await show('tidemark promote shop --wait-healthy');
}

const upArgs = [...`${UP} ${HASTE}`.split(' '), '--port', '0', '--data-dir', dir];
const up = spawn(process.execPath, [CLI, ...upArgs], { env });
const ended = once(up, 'exit');
// Keep running until `up` has exited, so that the sandbox's folder is always removed.
process.on('SIGINT', () => up.kill());
try {
  await tour(up);
} catch (error) {
  for (const line of `The demo failed: ${messageOf(error)}`.split('\n')) note(line);
  process.exitCode = 1;
} finally {
  up.kill();
  await ended;
  rmSync(dir, { recursive: true, force: true });
}

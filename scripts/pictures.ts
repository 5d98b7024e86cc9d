// Makes the README's pictures from a real run: two sandboxes with controllers, the built command, and Chromium.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import type { Page } from 'playwright-core';
import { note } from '../lib/cli/output.ts';
import { terminalLog } from '../lib/cli/up/terminal-log.ts';
import { rfc3339, SECOND } from '../lib/common/time.ts';
import { sleep } from '../lib/common/wait.ts';
import { listIn, parseJson, textIn } from '../lib/kube/json.ts';
import { findBinaries, findControllerManager } from '../lib/local/sandbox/binaries.ts';
import { startControllers } from '../lib/local/sandbox/controllers.ts';
import { kubeconfigTextOfAll, startSandbox, type Sandbox } from '../lib/local/sandbox/server.ts';
import { startBrowser } from '../test/web/launch.ts';
import { buildCli } from './build-cli.ts';
import { isolatedEnv } from './isolated-env.ts';

const ROOT = join(import.meta.dirname, '..');
const CLI = join(ROOT, 'dist', 'tidemark.js');
const MAX_BYTES = 200_000;
const USERS = ['on-call', 'release-bot'];
/** Under the admin's name, a Pod's binding and its deletion would count as a person's changes, and not be folded. */
const CONTROLLERS = { user: 'system:kube-controller-manager', token: 'token-controllers' };
const SHOP = readFileSync(join(ROOT, 'examples', 'shop.yaml'), 'utf8');

const binaries = await findBinaries(['kube-apiserver', 'etcd', 'kubectl'], note);
const program = await findControllerManager(note);
const dir = mkdtempSync(join(tmpdir(), 'tidemark-pictures-'));
const env = isolatedEnv(dir);
const cleanups: (() => Promise<unknown>)[] = [];

function file(name: string, text: string): string {
  writeFileSync(join(dir, name), text);
  return join(dir, name);
}

/** Runs in the temporary folder, so that no revision takes this repository's commit. */
async function run(command: string, args: string[]): Promise<string> {
  return (await promisify(execFile)(command, args, { env, cwd: dir })).stdout;
}

function tidemark(args: string, ...more: string[]): Promise<string> {
  return run(process.execPath, [CLI, ...args.split(' '), ...more]);
}

/** Changes prod as one of USERS, and leaves room on the axis before the next change. */
async function kubectl(user: string, args: string): Promise<void> {
  await run(binaries.kubectl, ['--context', 'prod', '--token', `token-${user}`, ...args.split(' ')]);
  await sleep(1.5 * SECOND);
}

/** Starts a command that keeps running, and returns its first line that begins with `prefix`. */
async function serve(args: string, prefix: string, ...more: string[]): Promise<string> {
  const child = spawn(process.execPath, [CLI, ...args.split(' '), ...more], {
    env,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const ended = once(child, 'exit');
  cleanups.push(() => (child.kill(), ended));
  for await (const line of createInterface(child.stdout)) if (line.startsWith(prefix)) return line;
  throw new Error(`"tidemark ${args}" ended early`);
}

async function startCluster(
  name: string,
  extraArgs: string[] = [],
  controllersToken?: string,
): Promise<Sandbox & { name: string }> {
  const sandbox = await startSandbox({ dir: join(dir, name), binaries, extraArgs });
  const token = controllersToken ?? sandbox.token;
  const kubeconfig = file(`${name}-controllers`, kubeconfigTextOfAll([{ ...sandbox, name, token }]));
  const controllers = await startControllers({
    program,
    dir: join(dir, name),
    sandbox: { ...sandbox, token, kubeconfig },
    log: terminalLog(),
  });
  let stopped: Promise<void> | undefined;
  const stop = (): Promise<void> => (stopped ??= controllers.stop().then(() => sandbox.stop()));
  cleanups.push(stop);
  return { ...sandbox, name, stop };
}

/** Restarts prod with the flags of `tidemark cluster audit`. The restart is the gap in the picture. */
async function restartAudited(prod: Sandbox): Promise<void> {
  const setup = parseJson(await tidemark('cluster audit prod -o json'));
  const tokens = [
    [prod.token, 'admin'],
    [CONTROLLERS.token, CONTROLLERS.user],
    ...USERS.map((user) => [`token-${user}`, user]),
  ];
  await prod.stop();
  await startCluster(
    'prod',
    [
      ...listIn(setup, 'flags').filter((flag) => typeof flag === 'string'),
      `--audit-policy-file=${file('policy.yaml', textIn(setup, 'policy') ?? '')}`,
      `--audit-webhook-config-file=${file('webhook.yaml', textIn(setup, 'kubeconfig') ?? '')}`,
      `--token-auth-file=${file('tokens.csv', tokens.map(([token, user]) => `${token},${user},${user},system:masters\n`).join(''))}`,
    ],
    CONTROLLERS.token,
  );
}

function ship(bundle: string, manifests: string, flags: string, message: string): Promise<string> {
  return tidemark(`apply ${bundle} --cluster-selector env ${flags} -m`, message, '-f', file('bundle.yaml', manifests));
}

/** Returns the time from which the timeline is worth showing. */
async function makeHistory(): Promise<number> {
  const clusters = [await startCluster('canary'), await startCluster('prod')] as const;
  file('kubeconfig', kubeconfigTextOfAll(clusters));
  const include = 'ns,cm,secrets,svc,deploy,rs,pods,jobs';
  await serve(
    `up --context canary --context prod --include ${include} --port 0 --data-dir`,
    'ready',
    join(dir, 'data'),
  );
  for (const { name } of clusters) await tidemark(`cluster set ${name} --label env=${name}`);
  const since = Date.now();
  await ship('shop', SHOP, '--wait-healthy', 'Open the shop');
  await restartAudited(clusters[1]);
  await ship('search', SHOP.replaceAll('shop', 'search'), '--wait-healthy', 'Add search');
  await kubectl('release-bot', 'create configmap alert-rules --from-literal=errors=5');
  await kubectl('release-bot', 'create job settle --image=busybox');
  await kubectl('on-call', 'patch configmap alert-rules -p {"data":{"errors":"20"}}');
  await kubectl('on-call', '-n shop delete service web');
  await ship('shop', SHOP.replace('1.27', '1.28'), '--wait-healthy', 'Update nginx');
  await kubectl('on-call', 'delete job settle');
  await kubectl('on-call', '-n shop set image deploy/web web=nginx:1.99-broken');
  await kubectl('release-bot', 'patch configmap alert-rules -p {"data":{"errors":"5"}}');
  return since;
}

async function shoot(page: Page, name: string): Promise<void> {
  await page.locator('.spinner').first().waitFor({ state: 'detached' });
  await page.mouse.move(0, 0);
  const picture = await page.screenshot({ path: join(ROOT, 'docs', name) });
  if (picture.length > MAX_BYTES) throw new Error(`${name} takes ${picture.length} bytes, over ${MAX_BYTES}`);
  note(`docs/${name}: ${picture.length} bytes`);
}

async function takePictures(): Promise<void> {
  await buildCli();
  const since = await makeHistory();
  const link = await serve('ui --no-open --port 0', 'http');
  const browser = await startBrowser();
  cleanups.push(() => browser.close());
  const page = await browser.newPage({
    viewport: { width: 1360, height: 800 },
    timezoneId: 'UTC',
  });

  await page.goto(`${link}&view=timeline&cluster=prod&since=${rfc3339(since)}`);
  await page.getByRole('gridcell', { name: /^Drift: Deployment shop\/web.* by on-call/ }).click();
  await page.locator('.fields ins').waitFor();
  await shoot(page, 'timeline.png');

  const broken = SHOP.replaceAll('shop', 'search').replace('1.27', 'does-not-exist');
  await ship('search', broken, '--stage env=canary --health-timeout 10s', 'Try the new index');
  await page.getByRole('link', { name: 'Fleet', exact: true }).click();
  await page
    .getByText(/rollout.*failed/i)
    .first()
    .waitFor({ timeout: 90 * SECOND });
  await shoot(page, 'fleet.png');
}

try {
  await takePictures();
} finally {
  for (const cleanup of cleanups.toReversed()) await cleanup();
  rmSync(dir, { recursive: true, force: true });
}

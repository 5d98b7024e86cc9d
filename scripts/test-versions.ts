// Runs the history and bundle tests against several releases of Kubernetes. See docs/contributing.md.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, relative } from 'node:path';
import { program } from 'commander';
import * as v from 'valibot';
import { repeated } from '../lib/cli/options.ts';
import { EXIT, note, print, printTable } from '../lib/cli/output.ts';
import { untilInterrupted } from '../lib/cli/signals.ts';
import { messageOf, StatusError } from '../lib/common/errors.ts';
import { validate } from '../lib/common/validate.ts';
import { findBinaries } from '../lib/local/sandbox/binaries.ts';
import { findCondaTools, installPackages } from '../lib/local/sandbox/conda.ts';
import { findProgram } from '../lib/local/sandbox/programs.ts';

const ROOT = join(import.meta.dirname, '..');
/** Part of every run, since it checks and reports which servers the tests were given. */
const SERVER_TEST = 'test/versions/server.test.ts';

const Version = v.pipe(v.string(), v.regex(/^1\.\d+(\.\d+)?$/, 'must be like 1.31 or 1.31.4'));
const Servers = v.object({ apiServer: v.string(), etcd: v.string(), listsFrom: v.string() });
const TestResult = v.object({
  fullName: v.string(),
  status: v.string(),
  meta: v.object({ servers: v.optional(Servers) }),
});
const Report = v.object({
  testResults: v.array(v.object({ name: v.string(), status: v.string(), assertionResults: v.array(TestResult) })),
});

interface Run {
  etcd: string;
  /** The sandbox's in every run, since only the server is under test. */
  kubectl: string;
  /** With none, all the files of the configuration run. */
  files: string[];
  signal: AbortSignal;
}

interface Outcome {
  version: string;
  servers?: v.InferOutput<typeof Servers>;
  passed: number;
  skipped: number;
  failures: string[];
}

/** Whether every version passed. */
async function testVersions(): Promise<boolean> {
  const flags = program
    .name('npm run test:versions --')
    .argument('[versions...]', 'releases of Kubernetes on conda-forge', ['1.29', '1.31', '1.34'])
    .option('--etcd <program>', "the path of an etcd to use (default: the sandbox's)")
    .option('--file <path>', 'run only this one of the test files; may repeat', repeated)
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? EXIT.fine : EXIT.error))
    .parse()
    .opts<{ etcd?: string; file?: string[] }>();
  const versions = (program.processedArgs[0] as string[]).map((text) => validate(Version, text, `version ${text}`));
  const etcd = await findEtcd(flags.etcd);
  // Asked for alone, kubectl would be the one on PATH, which may be of any release.
  const { kubectl } = await findBinaries(['kube-apiserver', 'etcd', 'kubectl'], note);
  const run = { etcd, kubectl, files: flags.file ?? [], signal: untilInterrupted() };

  const outcomes: Outcome[] = [];
  for (const version of versions) outcomes.push(await testVersion(version, run));
  printOutcomes(outcomes);
  return outcomes.every(({ failures }) => failures.length === 0);
}

async function findEtcd(path: string | undefined): Promise<string> {
  if (path === undefined) return (await findBinaries(['etcd'], note)).etcd;
  const found = findProgram(basename(path), [dirname(path)]);
  if (found === undefined) throw new StatusError(`--etcd: ${path} is not a program`);
  return found;
}

async function testVersion(version: string, run: Run): Promise<Outcome> {
  const scratch = mkdtempSync(join(tmpdir(), 'tidemark-versions-'));
  try {
    run.signal.throwIfAborted();
    const [tool] = findCondaTools();
    if (tool === undefined) throw new StatusError('it is fetched with micromamba, mamba or conda, and none is on PATH');
    const programs = await installPackages(tool, [`kubernetes-server=${version}`], scratch, note);
    for (const name of ['etcd', 'kubectl'] as const) symlinkSync(run[name], join(programs, name));
    return await runTests(version, programs, join(scratch, 'report.json'), run);
  } catch (error) {
    return { version, passed: 0, skipped: 0, failures: [messageOf(error)] };
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

async function runTests(version: string, programs: string, reportFile: string, run: Run): Promise<Outcome> {
  const args = [
    join(ROOT, 'node_modules/vitest/vitest.mjs'),
    'run',
    '--config=vitest.versions.config.ts',
    '--reporter=default',
    '--reporter=json',
    `--outputFile.json=${reportFile}`,
    ...(run.files.length > 0 ? [SERVER_TEST, ...run.files] : []),
  ];
  const env = { ...process.env, KUBEBUILDER_ASSETS: programs, EXPECTED_KUBERNETES_VERSION: version };
  const vitest = spawn(process.execPath, args, { cwd: ROOT, env, stdio: 'inherit', signal: run.signal });
  await once(vitest, 'exit');

  const report = validate(Report, JSON.parse(readFileSync(reportFile, 'utf8')), "vitest's report");
  const files = report.testResults.map((file) => ({ ...file, name: relative(ROOT, file.name) }));
  const tests = files.flatMap((file) => file.assertionResults);
  const failures = files.flatMap(({ name, status, assertionResults }) => {
    const failed = assertionResults.filter((test) => test.status === 'failed');
    // A file whose set-up fails has no failed test.
    if (failed.length === 0 && status === 'failed') return [name];
    return failed.map((test) => `${name}: ${test.fullName}`);
  });
  for (const path of run.files) {
    if (!files.some(({ name }) => name.includes(path))) failures.push(`--file ${path} names none of the test files`);
  }
  if (failures.length === 0 && vitest.exitCode !== 0) failures.push('vitest reported an error outside any test');
  return {
    version,
    servers: tests.findLast(({ meta }) => meta.servers !== undefined)?.meta.servers,
    passed: tests.filter(({ status }) => status === 'passed').length,
    skipped: tests.filter(({ status }) => status === 'skipped').length,
    failures,
  };
}

function printOutcomes(outcomes: Outcome[]): void {
  for (const { version, failures } of outcomes) for (const failure of failures) print(`${version}: ${failure}`, 'red');
  print();
  printTable(
    ['ASKED FOR', 'KUBE-APISERVER', 'ETCD', 'CONSISTENT LISTS FROM', 'PASSED', 'SKIPPED', 'FAILED', 'RESULT'],
    outcomes.map(({ version, servers, passed, skipped, failures }) => [
      version,
      servers?.apiServer ?? '-',
      servers?.etcd ?? '-',
      servers?.listsFrom ?? '-',
      passed,
      skipped,
      failures.length,
      failures.length === 0 ? 'pass' : 'FAIL',
    ]),
  );
}

try {
  process.exit((await testVersions()) ? 0 : 1);
} catch (error) {
  note(`test:versions: ${messageOf(error)}`);
  process.exit(EXIT.error);
}

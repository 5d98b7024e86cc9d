import type { Command } from 'commander';
import pMap from 'p-map';
import { StatusError } from '../../common/errors.ts';
import type { DiffResult } from '../../contract/diff.ts';
import type { StartedDiffs, StartedJob } from '../../contract/jobs.ts';
import { printYaml } from '../../kube/yaml-out.ts';
import { describeObject } from '../../manifests/manifests.ts';
import { apiOf, route, type ApiClient } from '../api-client.ts';
import { resolveBundle, withBundleFile } from '../bundle-file/resolve.ts';
import { printLineDiff } from '../line-diff.ts';
import { examples, outputOption } from '../options.ts';
import { EXIT, print, printLines, report } from '../output.ts';
import { actionOf, ACTIONS, describeDiffCounts, type ClusterDiff } from './diff-actions.ts';
import { hooksDiffer, printHooks } from './diff-hooks.ts';
import { diffAsMarkdown } from './diff-markdown.ts';
import { awaitResult } from './jobs.ts';
import { printAll } from './lines.ts';
import { describeLeftOut, printNotices } from './notices.ts';
import { withRolloutFlags } from './rollout-flags.ts';
import { stageLines } from './rollout-text.ts';
import { uploadBundle, withBundleFlags, type BundleFlags } from './upload.ts';
import { timeoutOption, type WaitFlags } from './wait.ts';

export function addDiffCommand(program: Command): void {
  withBundleFile(withRolloutFlags(withBundleFlags(program.command('diff'))))
    .description('show what apply would do; exits 1 if it would do anything')
    .addOption(timeoutOption())
    .addOption(outputOption('markdown'))
    .addHelpText(
      'after',
      examples('tidemark diff shop -f manifests/ --cluster prod --prune', 'tidemark diff --config tidemark.yaml'),
    )
    .action(async (_bundle: unknown, _flags: unknown, command: Command) => {
      const { bundle, flags } = await resolveBundle<BundleFlags & WaitFlags>(command);
      const api = apiOf(command);
      const warnings: string[] = [];
      const body = await uploadBundle(api, bundle, flags, undefined, (warning) => warnings.push(warning));
      await reportDiffs(api, bundle, flags, route`/v1/bundles/${bundle}/diffs`, body, warnings);
    });
}

/** Starts one diff job for each cluster with a POST to `path`, waits for the jobs and prints their results. */
export async function reportDiffs(
  api: ApiClient,
  bundle: string,
  flags: WaitFlags,
  path: string,
  body: object,
  ownWarnings: readonly string[] = [],
): Promise<void> {
  const { jobs, ...notices } = await api.send<StartedDiffs>('POST', path, body);
  if (ownWarnings.length > 0) notices.warnings = [...ownWarnings, ...(notices.warnings ?? [])];
  // The hooks that are left out are not printed here, because each cluster's diff lists them.
  printNotices(flags, { ...notices, leftOut: [] });
  if (jobs.length === 0) throw new StatusError('no cluster matches the selector');
  if (flags.output === 'text') printAll(stageLines(notices.stages ?? []));
  const clusters = await awaitDiffs(api, jobs, flags.timeout);
  if (flags.output === 'markdown') printLines(diffAsMarkdown(bundle, notices, clusters));
  else report(flags, { bundle, ...notices, clusters }, () => clusters.forEach(printDiff));
  if (clusters.some((diff) => 'error' in diff)) process.exitCode = EXIT.error;
  else if (
    clusters.some(
      (diff) =>
        'differences' in diff && (hooksDiffer(diff) || diff.differences.some(({ action }) => action !== 'keep')),
    )
  ) {
    process.exitCode = EXIT.differences;
  }
}

export async function runDiffs(api: ApiClient, path: string, body: object, timeout: number): Promise<ClusterDiff[]> {
  const { jobs } = await api.send<{ jobs: StartedJob[] }>('POST', path, body);
  return awaitDiffs(api, jobs, timeout);
}

async function awaitDiffs(api: ApiClient, jobs: readonly StartedJob[], timeout: number): Promise<ClusterDiff[]> {
  const finish = async (job: StartedJob): Promise<ClusterDiff> => {
    const ended = await awaitResult<DiffResult>(api, job, timeout);
    return { cluster: job.cluster, bundle: job.bundle, ...('result' in ended ? ended.result : ended) };
  };
  return pMap(jobs, finish, { concurrency: 8 });
}

export function printDiff(diff: ClusterDiff): void {
  const where = `${diff.bundle} in ${diff.cluster}`;
  if ('error' in diff) return print(`${where} could not be compared: ${diff.error}`, 'red');
  for (const hook of diff.leftOut ?? []) print(`${diff.cluster}: ${describeLeftOut(hook)}`, 'yellow');
  for (const { object, managedBy } of diff.managed ?? []) {
    print(`${diff.cluster}: ${describeObject(object)} is in sync, and ${managedBy} manages it`);
  }
  for (const difference of diff.differences) {
    const { object, reason, warnings = [], before, after } = difference;
    const action = actionOf(difference);
    print(
      `${diff.cluster}: ${describeObject(object)} ${ACTIONS[action].what}${reason ? `: ${reason}` : ''}`,
      ACTIONS[action].colour,
    );
    for (const warning of warnings) print(`  Warning: ${warning}`, 'yellow');
    if (after === undefined) continue;
    printLineDiff(before && printYaml(before), printYaml(after));
    print();
  }
  printHooks(diff.cluster, diff);
  print(`${where}: ${describeDiffCounts(diff)}`, 'bold');
}

import type { Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { plural } from '../../common/text.ts';
import type { StartedJob } from '../../contract/jobs.ts';
import type { Verification } from '../../contract/verify.ts';
import { apiOf, route } from '../api-client.ts';
import { examples, outputOption } from '../options.ts';
import { EXIT, print, report } from '../output.ts';
import { describeUnrecorded } from '../unrecorded.ts';
import { awaitResult } from './jobs.ts';
import { timeoutOption, type WaitFlags } from './wait.ts';

export function addVerifyCommand(program: Command): void {
  program
    .command('verify')
    .description('compare history with the live cluster; exits 1 if they differ')
    .option('--cluster <name>', 'may be left out when there is only one')
    .addOption(timeoutOption())
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark verify --cluster prod'))
    .action(async (flags: WaitFlags & { cluster?: string }, command: Command) => {
      const api = apiOf(command);
      const cluster = await api.pickCluster(flags.cluster);
      const { jobs } = await api.send<{ jobs: [StartedJob] }>('POST', route`/v1/clusters/${cluster}/verifications`);
      const ended = await awaitResult<Verification>(api, jobs[0], flags.timeout);
      if ('error' in ended) throw new StatusError(`cannot verify ${cluster}: ${ended.error}`);
      report(flags, ended.result, printVerification);
      const differs = ended.result.resources.some(({ differenceCount }) => differenceCount > 0);
      if (!ended.result.ok) process.exitCode = differs ? EXIT.differences : EXIT.error;
    });
}

function printVerification({ cluster, ok, resources, unrecorded }: Verification): void {
  for (const { resource, version, differences, differenceCount, error } of resources) {
    if (error !== undefined) print(`${resource} could not be compared: ${error}`, 'red');
    if (differenceCount > 0)
      print(`${resource} has ${plural(differenceCount, 'difference')} at resourceVersion ${version}`, 'red');
    for (const { key, problem } of differences) print(`  ${key}: ${problem}`);
  }
  for (const line of describeUnrecorded(unrecorded)) print(line, 'yellow');
  const compared = `${plural(
    resources.reduce((sum, { objects }) => sum + objects, 0),
    'object',
  )} of ${plural(resources.length, 'resource')}`;
  print(
    `${cluster}: history ${ok ? 'equals' : 'could not be shown to equal'} the cluster, in ${compared}`,
    ok ? 'green' : 'red',
  );
}

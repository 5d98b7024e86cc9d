import type { Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { parseDuration, SECOND } from '../../common/time.ts';
import { describePause, describeScope, type Paused, type PauseScope, type Resumed } from '../../contract/pauses.ts';
import { apiOf, type ApiClient } from '../api-client.ts';
import { examples, outputOption } from '../options.ts';
import { note, print, report, type OutputFlags } from '../output.ts';
import type { ClusterDiff } from './diff-actions.ts';
import { printDiff, runDiffs } from './diff.ts';

type ScopeFlags = OutputFlags & { cluster?: string };

const PREVIEW_WAIT = 20 * SECOND;

export function addPauseCommands(program: Command): void {
  program
    .command('pause')
    .description('stop writing for a bundle, to a cluster, or at all; recording goes on')
    .argument('[bundle]', 'only this bundle')
    .option('--cluster <name>', 'only this cluster')
    .option('--for <duration>', 'resume by itself after this long', parseDuration)
    .option('--reason <text>', 'shown in status')
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples('tidemark pause shop --for 2h --reason "debugging checkout"', 'tidemark pause --cluster prod'),
    )
    .action(
      async (bundle: string | undefined, flags: ScopeFlags & { for?: number; reason?: string }, command: Command) => {
        const body = { bundle, cluster: flags.cluster, forMs: flags.for, reason: flags.reason };
        report(flags, await apiOf(command).send<Paused>('PUT', '/v1/pauses', body), (pause) => {
          if (pause.outlasted)
            note('A longer pause is in force, and stays as it is. Only "tidemark resume" shortens it.');
          print(describePause(pause));
        });
      },
    );

  program
    .command('resume')
    .description('end a pause, and show what that undoes')
    .argument('[bundle]', 'as it was given to pause')
    .option('--cluster <name>', 'as it was given to pause')
    .option('--dry-run', 'only show what would be undone')
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark resume shop --dry-run', 'tidemark resume shop'))
    .action(async (bundle: string | undefined, flags: ScopeFlags & { dryRun?: boolean }, command: Command) => {
      const api = apiOf(command);
      const scope = { bundle, cluster: flags.cluster };
      const undoes = await preview(api, scope);
      if (flags.output === 'text') undoes.forEach(printDiff);
      if (flags.dryRun) return report(flags, { undoes }, () => print('Nothing was resumed.'));
      report(flags, { ...(await resume(api, scope)), undoes }, ({ ended, remaining }) => {
        print(`${describeScope(scope)} ${ended ? 'is resumed' : 'was not paused'}`);
        for (const pause of remaining) print(`still, ${describePause(pause)}`, 'yellow');
      });
    });
}

/** The scope goes in the query, since a proxy may drop a DELETE's body, and in the body for an older server. */
async function resume(api: ApiClient, scope: PauseScope): Promise<Resumed> {
  const named = Object.entries(scope).filter(([, value]) => value !== undefined);
  const query = new URLSearchParams(named.length > 0 ? named : { all: 'true' });
  return api.send('DELETE', `/v1/pauses?${query.toString()}`, scope);
}

/** Shows what resuming would undo. If the fleet is too large to preview, it warns and lets the resume go ahead. */
async function preview(api: ApiClient, scope: PauseScope): Promise<ClusterDiff[]> {
  try {
    return await runDiffs(api, '/v1/pauses/diffs', scope, PREVIEW_WAIT);
  } catch (error) {
    if (!(error instanceof StatusError && error.code === 413)) throw error;
    note(error.message);
    return [];
  }
}

import { Option, type Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import type { Committed, RollbackPlan } from '../../contract/bundles.ts';
import { apiOf, route } from '../api-client.ts';
import { resolveBundle, withBundleFile } from '../bundle-file/resolve.ts';
import { gitSourceOf } from '../git.ts';
import { examples, outputOption } from '../options.ts';
import { localPathsOf } from '../sources/types.ts';
import { addDiffCommand, reportDiffs } from './diff.ts';
import { maxPruneOption, pruneQuestion, revisionNumber, type GuardFlags } from './guards.ts';
import { addPauseCommands } from './pause.ts';
import { addPromoteCommand } from './promote.ts';
import { addRevisionsCommand } from './revisions.ts';
import { waitHealthyOption, withRolloutFlags } from './rollout-flags.ts';
import { sendRevision } from './send-revision.ts';
import { addShowCommand } from './show.ts';
import { addStatusCommand } from './status.ts';
import {
  allowDeleteOption,
  pruneOptions,
  uploadBundle,
  withBundleFlags,
  type BundleFlags,
  type PruneFlags,
} from './upload.ts';
import { addVerifyCommand } from './verify.ts';
import { reportCommit, timeoutOption, waitFlagsOf, type WaitFlags } from './wait.ts';

const WAIT = 'wait until every object is written or has failed, or for the rollout if there is one';

export function addBundleCommands(program: Command): void {
  addApplyCommand(program);
  addDiffCommand(program);
  addStatusCommand(program);
  addRevisionsCommand(program);
  addShowCommand(program);
  addPromoteCommand(program);
  addRollbackCommand(program);
  addDeleteCommand(program);
  addPauseCommands(program);
  addVerifyCommand(program);
}

function addApplyCommand(program: Command): void {
  const apply = withRolloutFlags(withBundleFlags(program.command('apply')))
    .description('store manifests as the next revision of a bundle, and keep clusters at it')
    .option(
      '--if-revision <number>',
      'refuse unless this is the current revision; 0 if there must be none',
      revisionNumber('--if-revision', 0),
    )
    .option('-m, --message <text>', 'kept with the revision, and shown by revisions')
    .option('--wait', WAIT);
  withBundleFile(apply)
    .addOption(timeoutOption(true))
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'tidemark apply shop -f manifests/ --cluster prod --wait',
        'tidemark apply --config tidemark.yaml --wait',
        'tidemark apply shop -k overlays/staging --cluster-selector env=staging --prune',
        'tidemark apply cache --chart ./charts/cache --values prod.yaml --set replicas=3 -n shop',
        'tidemark apply shop -f manifests/ --prune --max-prune 20% --if-revision 7 -m "Drop the old cache"',
        'tidemark apply shop -f manifests/ --cluster-selector tier=web --stage env=canary --rollback-on-failure --wait-healthy',
      ),
    )
    .action(async (_bundle: unknown, _flags: unknown, command: Command) => {
      const { bundle, flags } = await resolveBundle<BundleFlags & WaitFlags>(command);
      const api = apiOf(command);
      const paths = localPathsOf(flags);
      const question = flags.prune ? pruneQuestion(flags, paths.includes('-')) : undefined;
      const [request, git] = await Promise.all([uploadBundle(api, bundle, flags, question), gitSourceOf(paths)]);
      await reportCommit(api, waitFlagsOf(command), await sendRevision(api, bundle, request, git));
    });
}

type RollbackFlags = WaitFlags & GuardFlags & { to?: number; ifRevision?: number; dryRun?: boolean };

function addRollbackCommand(program: Command): void {
  program
    .command('rollback')
    .description('make an earlier revision, with its clusters and flags, the next one')
    .argument('<bundle>', "the bundle's name")
    .option('--to <revision>', 'by default, the one before the current one', revisionNumber('--to'))
    .option('--if-revision <number>', 'refuse unless this is the current revision', revisionNumber('--if-revision'))
    .addOption(maxPruneOption())
    .addOption(new Option('--dry-run', 'only show what it would do, as diff does').conflicts(['wait', 'waitHealthy']))
    .option('--wait', WAIT)
    .addOption(waitHealthyOption())
    .addOption(timeoutOption(true))
    .addOption(outputOption('markdown'))
    .addHelpText('after', examples('tidemark rollback shop --dry-run', 'tidemark rollback shop --to 3 --wait'))
    .action(async (bundle: string, flags: RollbackFlags, command: Command) => {
      if (flags.output === 'markdown' && !flags.dryRun) throw new StatusError('-o markdown needs --dry-run');
      const api = apiOf(command);
      const path = route`/v1/bundles/${bundle}/rollback`;
      const body = { to: flags.to, ifRevision: flags.ifRevision, maxPrune: flags.maxPrune };
      if (flags.dryRun) return reportDiffs(api, bundle, flags, `${path}/diffs`, body);
      const question = pruneQuestion(flags, false);
      if (question !== undefined) {
        const plan = await api.send<RollbackPlan>('POST', `${path}/plans`, {
          ...body,
          reportPrune: question.reportPrune,
        });
        // Fix the target revision now, so that a commit made while the user reads the prompt cannot change it.
        body.to = plan.restores;
        body.maxPrune = await question.ask(plan);
      }
      await reportCommit(api, waitFlagsOf(command), await api.send<Committed>('POST', path, body));
    });
}

function addDeleteCommand(program: Command): void {
  program
    .command('delete')
    .description('stop managing a bundle; its objects go on running unless you pass --prune')
    .argument('<bundle>', "the bundle's name")
    .option('--prune', 'delete its objects too')
    .addOption(allowDeleteOption())
    .option('--take-over', 'let --prune delete objects that bear the marks of Helm, Argo CD or Flux')
    .option('--no-wait', 'return before the clusters have been dealt with')
    .addOption(timeoutOption())
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark delete shop', 'tidemark delete shop --prune --allow-delete Namespace'))
    .action(async (bundle: string, flags: PruneFlags & WaitFlags & { takeOver?: boolean }, command: Command) => {
      const api = apiOf(command);
      const asked = { ...pruneOptions(flags), takeOver: flags.takeOver ?? false };
      // The options go in the query because some proxies drop a DELETE's body, and in the body for older servers.
      const query = new URLSearchParams(
        Object.entries(asked).map(([name, value]): [string, string] => [name, String(value)]),
      );
      const path = `${route`/v1/bundles/${bundle}`}?${query.toString()}`;
      await reportCommit(api, flags, await api.send<Committed>('DELETE', path, asked));
    });
}

import type { Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { formatDuration } from '../../common/time.ts';
import type { ClusterReport, ClusterSummary } from '../../contract/clusters.ts';
import { apiOf, route } from '../api-client.ts';
import { examples, outputOption, redactOption, repeated } from '../options.ts';
import { print, report, type OutputFlags } from '../output.ts';
import { addClusterAddCommand } from './add-command.ts';
import { addClusterAuditCommand } from './audit.ts';
import { labelText, noteRedaction, printClusters } from './print.ts';
import { settingsOf, type SettingFlags } from './settings.ts';
import { printSteps, removalSteps } from './steps.ts';

/** The server of an earlier release sends no `values`. */
type SetReply = Omit<ClusterSummary, 'values'> & Partial<Pick<ClusterSummary, 'values'>>;

export function addClusterCommands(program: Command): void {
  const cluster = program
    .command('cluster')
    .description('manage clusters')
    .addHelpText('after', examples('tidemark cluster list'));

  addClusterAddCommand(cluster);
  addClusterAuditCommand(cluster);

  cluster
    .command('list')
    .description("show each cluster's lag, floor, gaps, unrecorded resources and estimated cost")
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark cluster list -o json'))
    .action(async (flags: OutputFlags, command: Command) => {
      report(flags, await apiOf(command).get<{ clusters: ClusterReport[] }>('/v1/clusters'), printClusters);
    });

  cluster
    .command('set <name>')
    .description("change a cluster's labels, values, redaction rules or retention")
    .option('--label <key=value>', 'for --cluster-selector; KEY- removes one; may repeat', repeated)
    .option(
      '--value <key=value>',
      'for apply --substitute, and not for secrets; KEY- removes one; may repeat',
      repeated,
    )
    .addOption(redactOption())
    .option('--retention <duration>', 'how long history is kept')
    .option('--yes', 'confirm a retention of less than a day')
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'tidemark cluster set prod --label env=prod --retention 90d',
        'tidemark cluster set prod --value replicas=5',
        'tidemark cluster set prod --redact ConfigMap/app:data.password',
      ),
    )
    .action(async (name: string, flags: OutputFlags & SettingFlags, command: Command) => {
      const body = { ...settingsOf(flags), mustExist: true };
      const reply = await apiOf(command).send<ClusterSummary>('PUT', route`/v1/clusters/${name}`, body);
      report(flags, reply, ({ retentionMs, labels, values = {}, redact = [] }: SetReply) => {
        const keys = Object.keys(values).length === 0 ? '' : `, values for ${Object.keys(values).join(',')}`;
        print(`${name}: retention ${formatDuration(retentionMs)}, labels ${labelText(labels)}${keys}`);
        for (const rule of redact) print(`  redacts ${rule}`);
      });
      noteRedaction(reply, flags.redact);
    });

  cluster
    .command('remove <name>')
    .description('forget a cluster and delete its history. Its workloads are not touched')
    .option('--yes', 'confirm that its history is to be deleted')
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark cluster remove staging --yes'))
    .action(async (name: string, flags: OutputFlags & { yes?: boolean }, command: Command) => {
      if (!flags.yes && process.stdin.isTTY)
        throw new StatusError(`this deletes the history of "${name}" for good: pass --yes`);
      const reply = await apiOf(command).send<ClusterSummary>('DELETE', route`/v1/clusters/${name}`);
      const steps = removalSteps(reply);
      report(flags, { ...reply, steps }, () => printSteps(`${name} is removed. Its workloads go on running.`, steps));
    });

  cluster
    .command('reset <name>')
    .description(
      'start a new epoch, as after a restore of etcd that went unnoticed. Earlier history stays readable by time',
    )
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark cluster reset prod'))
    .action(async (name: string, flags: OutputFlags, command: Command) => {
      const reply = await apiOf(command).send<{ epoch: number }>('POST', route`/v1/clusters/${name}/reset`);
      report(flags, reply, ({ epoch }) =>
        print(`${name} is in epoch ${epoch}. Its forwarder will send new baselines.`),
      );
    });
}

import type { Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { DAY, formatDuration, HOUR, parseDuration } from '../../common/time.ts';
import { formatLocal, zoneName } from '../../common/when.ts';
import type { ClusterReport, ClusterSummary } from '../../contract/clusters.ts';
import { apiOf, route } from '../api-client.ts';
import { addClusterAddCommand } from './add-command.ts';
import { printSteps, removalSteps } from './steps.ts';
import { examples, note, outputOption, print, printTable, repeated, report, type OutputFlags } from '../output.ts';
import { describeUnrecorded } from '../unrecorded.ts';

const GAPS_SHOWN = 5;

export interface SettingFlags {
  label?: string[];
  retention?: string;
  yes?: boolean;
}

/** The settings of a request that adds or changes a cluster. */
export function settingsOf({ label = [], retention, yes }: SettingFlags): object {
  // `1m` is a minute, and meant as a month it would delete the history.
  if (retention !== undefined && parseDuration(retention) < DAY && !yes) {
    throw new StatusError(
      `a retention of ${retention} is less than a day, and deletes all older history: pass --yes to confirm`,
    );
  }
  const labels = label.map((text) => {
    const [, key, value] = /^([^=]+)(?:=(.*)|-)$/.exec(text) ?? [];
    if (key === undefined) throw new StatusError(`--label takes KEY=VALUE or KEY-, not "${text}"`);
    return [key, value ?? null];
  });
  return {
    labels: Object.fromEntries(labels),
    retentionMs: retention === undefined ? undefined : parseDuration(retention),
  };
}

function labelText(labels: Record<string, string>): string {
  return (
    Object.entries(labels)
      .map((pair) => pair.join('='))
      .join(',') || '-'
  );
}

export function addClusterCommands(program: Command): void {
  const cluster = program
    .command('cluster')
    .description('manage clusters')
    .addHelpText('after', examples('tidemark cluster list'));

  addClusterAddCommand(cluster);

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
    .description("change a cluster's labels or retention")
    .option('--label <key=value>', 'for --cluster-selector; KEY- removes one; may repeat', repeated)
    .option('--retention <duration>', 'how long history is kept')
    .option('--yes', 'confirm a retention of less than a day')
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark cluster set prod --label env=prod --retention 90d'))
    .action(async (name: string, flags: OutputFlags & SettingFlags, command: Command) => {
      const body = { ...settingsOf(flags), mustExist: true };
      const reply = await apiOf(command).send<ClusterSummary>('PUT', route`/v1/clusters/${name}`, body);
      report(flags, reply, ({ retentionMs, labels }) =>
        print(`${name}: retention ${formatDuration(retentionMs)}, labels ${labelText(labels)}`),
      );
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

function printClusters({ clusters }: { clusters: ClusterReport[] }): void {
  if (clusters.length === 0) return print('There are no clusters.');
  printTable(
    [
      'CLUSTER',
      'STATE',
      'LAG',
      'EPOCH',
      `FLOOR (${zoneName()})`,
      'RETENTION',
      'RESOURCES',
      'GAPS',
      'UNRECORDED',
      'AWS $/MONTH',
      'LABELS',
    ],
    clusters.map((one) => [
      one.name,
      one.state,
      one.lagMs === undefined ? '-' : formatDuration(one.lagMs),
      one.epoch ?? '-',
      one.floorTime === undefined ? '-' : formatLocal(one.floorTime),
      formatDuration(one.retentionMs),
      one.resources,
      one.gapCount,
      one.unrecorded.length,
      one.estimatedDollarsPerMonth === undefined ? '-' : `~${one.estimatedDollarsPerMonth.toFixed(2)}`,
      labelText(one.labels),
    ]),
  );
  if (clusters.some(({ estimatedOverMs = Infinity }) => estimatedOverMs < HOUR)) {
    note('In the first hour of recording, one burst of changes can make the estimate of cost far too high.');
  }
  for (const { name, gaps, gapCount, unrecorded } of clusters) {
    if (gaps.length + unrecorded.length === 0) continue;
    print();
    print(`${name}:`, 'bold');
    for (const { resource, from, to } of gaps.slice(0, GAPS_SHOWN)) {
      print(
        `  gap in ${resource}: ${formatLocal(from.time)} to ${formatLocal(to.time)} (versions ${from.version} to ${to.version})`,
      );
    }
    if (gapCount > GAPS_SHOWN) print(`  and ${gapCount - GAPS_SHOWN} earlier gaps`);
    for (const line of describeUnrecorded(unrecorded, Infinity)) print(`  ${line}`);
  }
}

import { Option, type Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { Name, validate } from '../../common/validate.ts';
import { formatLocal } from '../../common/when.ts';
import { RECEIVER_FORMATS, ReceiverRequestSchema, TOPICS } from '../../contract/notify.ts';
import type { DeliveryAttempt, ReceiverStatus, SavedReceiver } from '../../contract/notify.ts';
import { apiOf, route } from '../api-client.ts';
import { commaSeparated, examples, outputOption, repeated } from '../options.ts';
import { EXIT, note, print, printTable, report, type OutputFlags } from '../output.ts';

interface ReceiverFlags extends OutputFlags {
  url: string;
  format: string;
  on?: string[];
  cluster?: string[];
  bundle?: string[];
}

export function addNotifyCommands(program: Command): void {
  const notify = program
    .command('notify')
    .description('manage the receivers that are told of drift, failures, rollouts and silent clusters')
    .addHelpText('after', examples('tidemark notify list'));
  notify
    .command('set <name>')
    .description('add a receiver, or replace the one with this name')
    .requiredOption('--url <url>', 'where notifications are posted. On AWS it must be HTTPS and public')
    .addOption(new Option('--format <format>', 'signed JSON, or for Slack').choices(RECEIVER_FORMATS).default('json'))
    .option('--on <events>', `some of ${TOPICS.join(',')} (default: all); may repeat`, commaSeparated)
    .option('--cluster <name>', 'only what concerns this cluster; may repeat', repeated)
    .option('--bundle <name>', 'only what concerns this bundle; may repeat', repeated)
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples('tidemark notify set ops --url https://hooks.example.com/tidemark --on drift,failed'),
    )
    .action(set);
  notify
    .command('list')
    .description('show the receivers, each with its last delivery')
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark notify list'))
    .action(async (flags: OutputFlags, command: Command) =>
      report(flags, await apiOf(command).get<{ receivers: ReceiverStatus[] }>('/v1/receivers'), printReceivers),
    );
  notify
    .command('test [name]')
    .description('send a test notification to a receiver, or to each. Exits 1 unless it is delivered')
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark notify test ops'))
    .action(test);
  notify
    .command('remove <name>')
    .description('remove a receiver, and what waits for it')
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark notify remove ops'))
    .action(async (name: string, flags: OutputFlags, command: Command) =>
      report(flags, await apiOf(command).send('DELETE', pathOf(name)), () => print(`removed the receiver ${name}`)),
    );
}

function pathOf(name: string): string {
  return route`/v1/receivers/${validate(Name, name, "the receiver's name")}`;
}

async function set(name: string, flags: ReceiverFlags, command: Command): Promise<void> {
  const { url, format, on, cluster: clusters, bundle: bundles } = flags;
  const unknown = on?.find((one) => !TOPICS.some((topic) => topic === one));
  if (unknown !== undefined)
    throw new StatusError(`--on takes ${TOPICS.join(', ')}, and not ${JSON.stringify(unknown.slice(0, 100))}`);
  const request = validate(ReceiverRequestSchema, { url, format, on, clusters, bundles }, 'the receiver');
  const saved = await apiOf(command).send<SavedReceiver>('PUT', pathOf(name), request);
  for (const warning of saved.warnings) note(`warning: ${warning}`);
  report(flags, saved, () => {
    print(`${saved.outcome} the receiver ${name}, for ${saved.on.join(', ')}. Try it: tidemark notify test ${name}`);
    if (saved.secret && format === 'json') print(`its signing secret, which is not shown again: ${saved.secret}`);
  });
}

async function test(name: string | undefined, flags: OutputFlags, command: Command): Promise<void> {
  const api = apiOf(command);
  const all = async (): Promise<string[]> =>
    (await api.get<{ receivers: ReceiverStatus[] }>('/v1/receivers')).receivers.map((one) => one.name);
  const deliveries = await Promise.all(
    (name === undefined ? await all() : [name]).map(async (receiver) => ({
      receiver,
      ...(await api.send<DeliveryAttempt>('POST', `${pathOf(receiver)}/tests`)),
    })),
  );
  report(flags, name === undefined ? { deliveries } : deliveries[0], () => {
    if (deliveries.length === 0) print('There is no receiver: see "tidemark notify set".');
    for (const delivery of deliveries) print(`${delivery.receiver}: ${resultOf(delivery)}`);
  });
  if (deliveries.length === 0 || deliveries.some(({ ok }) => !ok)) process.exitCode = EXIT.differences;
}

function resultOf({ ok, status, error }: DeliveryAttempt): string {
  return ok ? `delivered (${status})` : `failed: ${error}`;
}

function printReceivers({ receivers }: { receivers: ReceiverStatus[] }): void {
  printTable(
    ['NAME', 'URL', 'FORMAT', 'ON', 'CLUSTERS', 'BUNDLES', 'WAITING', 'LOST', 'LAST DELIVERY'],
    receivers.map(({ name, url, format, on, clusters, bundles, waiting, lost, lastDelivery, stopped }) => [
      name,
      url,
      format,
      on.join(','),
      clusters?.join(',') ?? 'all',
      bundles?.join(',') ?? 'all',
      waiting,
      lost,
      (lastDelivery ? `${formatLocal(lastDelivery.at)} ${resultOf(lastDelivery)}` : 'none') +
        (stopped ? '; stopped until it is set again' : ''),
    ]),
  );
}

import type { Command } from 'commander';
import { timeFor } from '../../common/deadline.ts';
import { StatusError } from '../../common/errors.ts';
import { plural } from '../../common/text.ts';
import { MINUTE, SECOND } from '../../common/time.ts';
import { backoff, sleep } from '../../common/wait.ts';
import { formatLocal } from '../../common/when.ts';
import { describePurged, type PurgeInfo, type PurgeReply } from '../../contract/purges.ts';
import { apiOf, route, type ApiClient } from '../api-client.ts';
import { confirm, findTerminal } from '../bundles/confirm.ts';
import { clusterOption, examples, outputOption } from '../options.ts';
import { print, printTable, report, type OutputFlags } from '../output.ts';
import { parseSubject } from './arguments.ts';

interface PurgeFlags extends OutputFlags {
  cluster?: string;
  namespace?: string;
  field?: string;
  yes?: boolean;
  wait?: boolean;
}

const LONGEST_ANSWER = 10 * MINUTE;
const LONGEST_WAIT = 30 * MINUTE;

export function addPurgeCommands(program: Command): void {
  program
    .command('purge')
    .description('hide a leaked value in every recorded version of an object, and erase it from storage')
    .argument('<kind/name>', 'as kubectl names it: cm/app')
    .argument('[name]', 'for the form KIND NAME')
    .option('-n, --namespace <name>', 'default: default')
    .option('--field <path>', 'as "changes" prints it (default: every value but the identity)')
    .option('--yes', 'do it, which cannot be undone; without this it asks, or only says what it would do')
    .option('--wait', 'wait up to 30 minutes until the value is erased')
    .addOption(clusterOption())
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark purge cm/app -n shop --field data.password --yes --wait'))
    .action(purge);
  program
    .command('purges')
    .description('list who purged what and when, and whether it is erased yet')
    .addOption(clusterOption())
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark purges --cluster prod'))
    .action(async (flags: OutputFlags & { cluster?: string }, command: Command) => {
      const api = apiOf(command);
      const purges = await fetchPurges(api, await api.pickCluster(flags.cluster));
      const rows = purges.map((one) => [formatLocal(one.at), one.by, one.state, describePurged(one)]);
      report(flags, { purges }, () =>
        rows.length === 0 ? print('Nothing has been purged.') : printTable(['TIME', 'BY', 'STATE', 'PURGED'], rows),
      );
    });
}

async function purge(first: string, second: string | undefined, flags: PurgeFlags, command: Command): Promise<void> {
  const { kind, name } = parseSubject(first, second);
  if (name === undefined) throw new StatusError(`name one object, as in ${kind}/NAME`);
  const api = apiOf(command);
  const cluster = await api.pickCluster(flags.cluster);
  const { namespace, field } = flags;
  const send = (dryRun: boolean): Promise<PurgeReply> =>
    api.send('POST', route`/v1/clusters/${cluster}/purges`, { kind, name, namespace, field, dryRun });
  const show = (reply: PurgeReply): void => report(flags, reply, () => linesOf(reply).forEach((line) => print(line)));

  if (!flags.yes) {
    const plan = await send(true);
    const terminal = findTerminal(false);
    if (terminal === undefined) {
      show(plan);
      throw new StatusError('nothing was changed: pass --yes to purge');
    }
    if (!(await confirm(terminal, linesOf(plan), 'This cannot be undone. Purge?', LONGEST_ANSWER)))
      throw new StatusError('nothing was changed');
  }
  const reply = await send(false);
  const latest = flags.wait && reply.purge ? await awaitErased(api, cluster, reply.purge) : reply.purge;
  show({ ...reply, purge: latest });
  if (flags.wait && latest?.state !== 'Erased') throw new StatusError('the value is hidden, but is not erased yet');
}

function linesOf({ cluster, subject, versions, searchedAll, unreached, purge: done }: PurgeReply): string[] {
  const count = `${searchedAll ? '' : 'at least '}${plural(versions, 'recorded version')}`;
  const state =
    done?.state === 'Erased'
      ? 'It is hidden from every read, and erased from storage.'
      : 'It is hidden from every read, and is being erased from storage: see "tidemark purges".';
  return [
    `${done === undefined ? 'Would purge' : 'Purged'} ${describePurged(subject)} in ${cluster}, from ${count}.`,
    ...(done === undefined ? [] : [state]),
    'A purge cannot reach everything:',
    ...unreached.notes.map((text) => `  - ${text}`),
  ];
}

async function fetchPurges(api: ApiClient, cluster: string): Promise<PurgeInfo[]> {
  return (await api.get<{ purges: PurgeInfo[] }>(route`/v1/clusters/${cluster}/purges`)).purges;
}

async function awaitErased(api: ApiClient, cluster: string, started: PurgeInfo): Promise<PurgeInfo> {
  const hasTime = timeFor(LONGEST_WAIT);
  const isIt = ({ resource, number }: PurgeInfo): boolean => resource === started.resource && number === started.number;
  let latest = started;
  for (let attempt = 0; latest.state !== 'Erased' && hasTime(); attempt++) {
    await sleep(backoff(attempt, 100, 5 * SECOND));
    latest = (await fetchPurges(api, cluster)).find(isIt) ?? latest;
  }
  return latest;
}

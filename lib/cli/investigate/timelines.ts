import { InvalidArgumentError, Option, type Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { rfc3339 } from '../../common/time.ts';
import { formatLocal, parseTime, zoneName } from '../../common/when.ts';
import { NOISES } from '../../contract/changes.ts';
import { apiOf, type ApiClient } from '../api-client.ts';
import { clusterOption, commaSeparated, examples, outputOption } from '../options.ts';
import { note, print, report, type OutputFlags } from '../output.ts';
import { parseSubject } from './arguments.ts';
import { foldUnderRoots } from './fold.ts';
import {
  countChanges,
  mergedPagesOf,
  pagesOf,
  type ClusterItem,
  type ReadPage,
  type TimelineRequest,
} from './pages.ts';
import { TimelinePrinter } from './print.ts';

interface TimelineFlags extends OutputFlags {
  cluster?: string;
  namespace?: string;
  manager?: string;
  user?: string;
  include?: string[];
  limit: number;
}

interface ChangesFlags extends TimelineFlags {
  since: string;
  until?: string;
  kind?: string[];
  name?: string;
  net?: boolean;
  roots?: boolean;
  bundle?: string;
  allClusters?: boolean;
}

const MANAGERS =
  '\nA manager is the name that a program gives itself, such as kubectl-edit. It is not a person.' +
  '\nUsers come from the audit log: see "tidemark cluster audit".';

function parseNoises(text: string, previous: string[] = []): string[] {
  const named = text === 'all' ? [...NOISES] : text.split(',');
  if (named.every((one) => NOISES.some((noise) => noise === one))) return [...previous, ...named];
  throw new InvalidArgumentError(`It takes ${NOISES.join(', ')} or all.`);
}

function parseLimit(text: string): number {
  if (/^[1-9]\d{0,5}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It takes a number from 1 to 999999.');
}

function withTimelineFlags(command: Command, limit: number): Command {
  return command
    .addOption(clusterOption())
    .option('--manager <name>', 'only what this field manager wrote')
    .option('--user <name>', 'only what this user did, by the audit log')
    .option('--include <what>', `also show what is hidden: ${NOISES.join(', ')} or all; may repeat`, parseNoises)
    .addOption(new Option('--limit <n>', 'stop after this many').argParser(parseLimit).default(limit))
    .addOption(outputOption())
    .addHelpText('after', MANAGERS);
}

export function addChangesCommand(program: Command): void {
  const changes = program
    .command('changes')
    .description('show every change in a range of time, across kinds, oldest first')
    .requiredOption('--since <when>', 'a time: 03:00, "2026-12-25 03:00", "10m ago", 2h, RFC 3339')
    .option('--until <when>', 'a time (default: now)')
    .option('-n, --namespace <name>', 'default: all, and what is in none')
    .option('--kind <kind>', 'as kubectl names it: deploy, or deploy,cm; may repeat', commaSeparated)
    .option('--name <name>', 'only objects of this name')
    .option('--net', 'only the difference between the two ends')
    .option('--roots', 'fold what controllers did under its owner')
    .option('--bundle <name>', "only this bundle's objects, and with --roots what they own")
    .addOption(new Option('--all-clusters', 'every cluster, merged by time').conflicts('cluster'));
  withTimelineFlags(changes, 10_000)
    .addHelpText(
      'after',
      examples(
        'tidemark changes --since 02:55 --until 03:10 -n shop',
        'tidemark changes --since 1h --roots --bundle shop --all-clusters',
        'tidemark changes --since 2h --net',
      ),
    )
    .action(async (flags: ChangesFlags, command: Command) => {
      const now = Date.now();
      const [since, until] = [
        parseTime(flags.since, now),
        flags.until === undefined ? undefined : parseTime(flags.until, now),
      ];
      const range = `from ${formatLocal(since)} to ${formatLocal(Math.min(until ?? now, now))} (${zoneName()})`;
      if (since > (until ?? Infinity)) {
        throw new StatusError(
          `the range ${range} ends before it starts. A time with no date is the last time that the clock showed it`,
        );
      }
      const { kind, name, net, roots, bundle } = flags;
      const query = {
        since: rfc3339(since),
        until: until === undefined ? undefined : rfc3339(until),
        kind: kind?.filter(Boolean).join(','),
        name,
        net: net ? 'true' : undefined,
        roots: roots ? 'true' : undefined,
        bundle,
      };
      const printer = new TimelinePrinter(net ? 'net' : 'changes');
      const fields = flags.output === 'json' ? 'full' : 'true';
      const count = await printTimeline(
        apiOf(command),
        'changes',
        { ...query, fields },
        flags,
        printer,
        `${net ? 'Net changes' : 'Changes'} ${range}`,
      );
      if (count === 0 && flags.output === 'text') print(describeNone(flags));
    });
}

export function addHistoryCommand(program: Command): void {
  const history = program
    .command('history')
    .description("show one object's versions as diffs, newest first")
    .argument('<kind/name>', 'as kubectl names it: deploy/web, cm/flags')
    .argument('[name]', 'for the form KIND NAME')
    .option('-n, --namespace <name>', 'default: default');
  withTimelineFlags(history, 100)
    .addHelpText('after', examples('tidemark history deploy/web -n shop'))
    .action(async (first: string, second: string | undefined, flags: TimelineFlags, command: Command) => {
      const { kind, name } = parseSubject(first, second);
      if (name === undefined)
        throw new StatusError(`name one object, as in ${kind}/NAME. For all, use "tidemark changes --kind ${kind}"`);
      const title = `History of ${kind}/${name}, newest first (${zoneName()})`;
      const count = await printTimeline(
        apiOf(command),
        'history',
        { kind, name, fields: 'full' },
        flags,
        new TimelinePrinter('history'),
        title,
      );
      if (count > 0) return;
      const by = flags.user ?? flags.manager;
      if (by !== undefined) return note(`no change of ${kind}/${name} by ${by} is recorded`);
      const where = flags.namespace === undefined ? '. If it has a namespace, pass -n' : ` in ${flags.namespace}`;
      throw new StatusError(`history holds no ${kind}/${name}${where}`, 404);
    });
}

function describeNone(flags: TimelineFlags): string {
  const { user, manager } = flags;
  if (user !== undefined)
    return `No changes by the user ${user} are recorded. The name must match in full, and users are known only from an audit source.`;
  return `No changes${manager === undefined ? '' : ` by the field manager ${manager}`} are recorded${describeHidden(flags)}.`;
}

function describeHidden({ include = [] }: TimelineFlags): string {
  const names = NOISES.filter((noise) => !include.includes(noise));
  return names.length === 0 ? '' : ` (hidden: ${names.join(', ')}; see --include)`;
}

/** Reads a timeline, and returns the number of changes. Text is printed as each page arrives, unless it is folded. */
async function printTimeline(
  api: ApiClient,
  what: TimelineRequest['what'],
  query: TimelineRequest['query'],
  flags: TimelineFlags & Pick<ChangesFlags, 'roots' | 'allClusters'>,
  printer: TimelinePrinter,
  title: string,
): Promise<number> {
  const { namespace, manager, user, include, limit, roots } = flags;
  const request = { what, query: { ...query, namespace, manager, user, include: include?.join(',') }, limit };
  const { where, pages } = await openPages(api, flags, request);
  const held: ClusterItem[] = [];
  const warnings: string[] = [];
  let [count, truncated, isFirst] = [0, false, true];
  for await (const page of pages) {
    if (isFirst && flags.output === 'text' && (what === 'changes' || page.items.length > 0 || page.hasMore))
      print(title, 'bold');
    if (flags.output === 'json' || roots) held.push(...page.items);
    else printer.add(page.items);
    warnings.push(...page.warnings);
    [count, truncated, isFirst] = [count + countChanges(page.items), page.hasMore, false];
  }
  const items = roots ? foldUnderRoots(held) : held;
  report(flags, { ...where, items, truncated, warnings }, () => {
    printer.add(items);
    printer.end();
  });
  for (const warning of warnings) note(`warning: ${warning}`);
  if (truncated) note(`stopped after ${limit}, and there may be more: raise --limit`);
  return count;
}

async function openPages(
  api: ApiClient,
  flags: Pick<ChangesFlags, 'cluster' | 'allClusters'>,
  request: TimelineRequest,
): Promise<{ where: { cluster: string } | { clusters: string[] }; pages: AsyncIterable<ReadPage> }> {
  const clusters = flags.allClusters ? await api.clusterNames() : [];
  if (clusters.length > 0) return { where: { clusters }, pages: mergedPagesOf(api, clusters, request) };
  const cluster = await api.pickCluster(flags.cluster);
  return { where: { cluster }, pages: pagesOf(api, cluster, request) };
}

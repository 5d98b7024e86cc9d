import { InvalidArgumentError, Option, type Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { rfc3339 } from '../../common/time.ts';
import { formatLocal, parseTime, zoneName } from '../../common/when.ts';
import { NOISES, type TimelineItem, type TimelinePage } from '../../contract/changes.ts';
import { apiOf, route, type ApiClient } from '../api-client.ts';
import { clusterOption, commaSeparated, examples, outputOption } from '../options.ts';
import { note, print, report, type OutputFlags } from '../output.ts';
import { parseSubject } from './arguments.ts';
import { TimelinePrinter } from './print.ts';

interface TimelineFlags extends OutputFlags {
  cluster?: string;
  namespace?: string;
  manager?: string;
  include?: string[];
  limit: number;
}

interface ChangesFlags extends TimelineFlags {
  since: string;
  until?: string;
  kind?: string[];
  name?: string;
  net?: boolean;
}

type QueryParameters = Record<string, string | undefined>;

const MANAGERS = '\nA manager is the name that a program gives itself, such as kubectl-edit. It is not a person.';
const PAGE_SIZE = 500;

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
    .option('--net', 'only the difference between the two ends');
  withTimelineFlags(changes, 10_000)
    .addHelpText(
      'after',
      examples('tidemark changes --since 02:55 --until 03:10 -n shop', 'tidemark changes --since 2h --net'),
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
      const { kind, name, net } = flags;
      const query = {
        since: rfc3339(since),
        until: until === undefined ? undefined : rfc3339(until),
        kind: kind?.filter(Boolean).join(','),
        name,
        net: net ? 'true' : undefined,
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
      if (count === 0 && flags.output === 'text') print(`No changes are recorded${describeHidden(flags)}.`);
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
      if (flags.manager !== undefined) return note(`no change of ${kind}/${name} by ${flags.manager} is recorded`);
      const where = flags.namespace === undefined ? '. If it has a namespace, pass -n' : ` in ${flags.namespace}`;
      throw new StatusError(`history holds no ${kind}/${name}${where}`, 404);
    });
}

function describeHidden({ include = [] }: TimelineFlags): string {
  const names = NOISES.filter((noise) => !include.includes(noise));
  return names.length === 0 ? '' : ` (hidden: ${names.join(', ')}; see --include)`;
}

/** Reads the pages of a timeline, and returns the number of changes. Text output is printed as each page arrives. */
async function printTimeline(
  api: ApiClient,
  what: 'changes' | 'history',
  query: QueryParameters,
  flags: TimelineFlags,
  printer: TimelinePrinter,
  title: string,
): Promise<number> {
  const cluster = await api.pickCluster(flags.cluster);
  const { namespace, manager, include, limit } = flags;
  const asked = { ...query, namespace, manager, include: include?.join(',') };
  const items: TimelineItem[] = [];
  const warnings: string[] = [];
  let [count, next]: [number, string | undefined] = [0, undefined];
  do {
    const size = String(Math.min(PAGE_SIZE, limit - count));
    const page: TimelinePage = await api.get(route`/v1/clusters/${cluster}/${what}`, {
      ...asked,
      limit: size,
      continue: next,
    });
    if (flags.output === 'json') items.push(...page.items);
    else {
      if (next === undefined && (what === 'changes' || page.items.length > 0 || page.continue !== undefined))
        print(title, 'bold');
      printer.add(page.items);
    }
    warnings.push(...page.warnings);
    count += page.items.filter(({ type }) => type === 'change').length;
    next = page.continue;
  } while (next !== undefined && count < limit);
  report(flags, { cluster, items, truncated: next !== undefined, warnings }, () => printer.end());
  for (const warning of warnings) note(`warning: ${warning}`);
  if (next !== undefined) note(`stopped after ${limit}, and there may be more: raise --limit`);
  return count;
}

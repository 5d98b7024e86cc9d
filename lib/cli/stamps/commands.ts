import type { Command } from 'commander';
import { formatDuration, parseDuration } from '../../common/time.ts';
import type { StampRule } from '../../contract/stamps.ts';
import { STAMP_ANNOTATION } from '../../kube/annotations.ts';
import { apiOf, route } from '../api-client.ts';
import { clusterOption, examples, outputOption } from '../options.ts';
import { print, printTable, report, type OutputFlags } from '../output.ts';

type SetFlags = OutputFlags &
  Pick<StampRule, 'resource' | 'namespace' | 'selector' | 'ownerKind' | 'bundle'> & { cluster?: string; every: string };

export function addStampCommands(program: Command): void {
  const stamp = program
    .command('stamp')
    .description(`write the annotation ${STAMP_ANNOTATION} on a schedule, to wake an operator`)
    .addHelpText('after', examples('tidemark stamp list'));

  stamp
    .command('set <rule>')
    .description('add or replace a rule. An object must match every flag given')
    .addOption(clusterOption())
    .requiredOption('--resource <name>', 'as in kubectl: deploy, certificates.cert-manager.io')
    .option('-n, --namespace <name>', 'default: every namespace')
    .option('-l, --selector <labels>', 'a label selector')
    .option('--owner-kind <kind>', 'the kind of one of its ownerReferences')
    .option('--bundle <name>', 'the bundle that owns it')
    .requiredOption('--every <duration>', 'how often to renew a stamp; the first sync at about that age does it')
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark stamp set refresh --resource configmaps -n shop -l app=web --every 1h'))
    .action(set);

  stamp
    .command('list')
    .description('show the rules, and what each last did')
    .option('--cluster <name>', 'default: all')
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark stamp list --cluster prod'))
    .action(async (flags: OutputFlags & { cluster?: string }, command: Command) => {
      report(
        flags,
        await apiOf(command).get<{ rules: StampRule[] }>('/v1/stamps', { cluster: flags.cluster }),
        printRules,
      );
    });

  stamp
    .command('remove <rule>')
    .description('remove a rule. The stamps that it wrote stay')
    .addOption(clusterOption())
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark stamp remove refresh'))
    .action(async (name: string, flags: OutputFlags & { cluster?: string }, command: Command) => {
      const api = apiOf(command);
      const rule = await api.send<StampRule>(
        'DELETE',
        route`/v1/clusters/${await api.pickCluster(flags.cluster)}/stamps/${name}`,
      );
      report(flags, rule, () => print(`removed the stamp rule ${name} from ${rule.cluster}`));
    });
}

async function set(name: string, flags: SetFlags, command: Command): Promise<void> {
  const { resource, namespace, selector, ownerKind, bundle } = flags;
  const body = { resource, namespace, selector, ownerKind, bundle, everyMs: parseDuration(flags.every) };
  const api = apiOf(command);
  const path = route`/v1/clusters/${await api.pickCluster(flags.cluster)}/stamps/${name}`;
  report(flags, await api.send<StampRule>('PUT', path, body), (rule) =>
    print(`stamping ${describe(rule)} in ${rule.cluster} every ${formatDuration(rule.everyMs)}`),
  );
}

function describe({ resource, namespace, selector, ownerKind, bundle }: StampRule): string {
  const flags = Object.entries({ '-n': namespace, '-l': selector, '--owner-kind': ownerKind, '--bundle': bundle });
  return [resource, ...flags.flatMap(([flag, value]) => (value === undefined ? [] : [flag, value]))].join(' ');
}

function printRules({ rules }: { rules: StampRule[] }): void {
  if (rules.length === 0) return print('There are no stamp rules.');
  const lastRun = ({ lastRun: run }: StampRule): string => {
    if (run === undefined) return 'nothing yet';
    const counts = `${run.stamped} stamped${run.failed > 0 ? `, ${run.failed} failed` : ''}`;
    const wait = Math.min(...(run.retries ?? []).map(({ at }) => at - Date.now()));
    const next = wait > 0 && wait < Infinity ? `; next try in ${formatDuration(wait)}` : '';
    return `${formatDuration(Date.now() - run.time)} ago: ${counts}${run.problem ? ` (${run.problem})` : ''}${next}`;
  };
  printTable(
    ['RULE', 'CLUSTER', 'OBJECTS', 'EVERY', 'LAST RUN'],
    rules.map((rule) => [rule.name, rule.cluster, describe(rule), formatDuration(rule.everyMs), lastRun(rule)]),
  );
}

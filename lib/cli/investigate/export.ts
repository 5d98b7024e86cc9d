import { Option, type Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { listSome, plural } from '../../common/text.ts';
import { parseRfc3339 } from '../../common/time.ts';
import { formatLocal, zoneName } from '../../common/when.ts';
import type { ExportPage } from '../../contract/changes.ts';
import { printReadableJson } from '../../kube/json.ts';
import { printYaml } from '../../kube/yaml-out.ts';
import { apiOf, route } from '../api-client.ts';
import { clusterOption, examples } from '../options.ts';
import { note, printLines } from '../output.ts';
import { parseSubject, parseWhen } from './arguments.ts';

interface ExportFlags {
  cluster?: string;
  namespace?: string;
  at?: string;
  output: 'yaml' | 'json';
}

const NAMES_SHOWN = 10;

export function addExportCommand(program: Command): void {
  program
    .command('export')
    .description(
      'print clean manifests of an object, a kind or a whole namespace, as they were. Secrets and redacted objects are left out',
    )
    .argument(
      '<kind[/name]>',
      'as kubectl names it: deploy/web, cm, deploy,svc. ns/NAME is that namespace and all in it',
    )
    .argument('[name]', 'for the form KIND NAME')
    .addOption(clusterOption())
    .option('-n, --namespace <name>', 'default: default')
    .option(
      '--at <when>',
      'a resourceVersion or a time: 03:00, "10m ago", RFC 3339 (default: the latest that is recorded)',
    )
    .addOption(new Option('-o, --output <format>', 'json is a List').choices(['yaml', 'json']).default('yaml'))
    .addHelpText(
      'after',
      examples(
        'tidemark export deploy/web -n shop --at 02:59',
        'tidemark export ns/shop --at 02:59 | kubectl apply -f -',
      ),
    )
    .action(async (first: string, second: string | undefined, flags: ExportFlags, command: Command) => {
      const at = flags.at === undefined ? undefined : parseWhen(flags.at);
      const query = { ...parseSubject(first, second), namespace: flags.namespace, at };
      const api = apiOf(command);
      const path = route`/v1/clusters/${await api.pickCluster(flags.cluster)}/export`;
      // Read every page before printing, because `kubectl apply` could not tell half an export from a whole one.
      const pages: ExportPage[] = [];
      do pages.push(await api.get(path, { ...query, continue: pages.at(-1)?.continue }));
      while (pages.at(-1)?.continue !== undefined);

      const objects = pages.flatMap((page) => page.objects);
      for (const warning of new Set(pages.flatMap(({ warnings }) => warnings))) note(`warning: ${warning}`);
      noteLeftOut(pages.flatMap(({ leftOut }) => leftOut));
      if (objects.length === 0) {
        throw new StatusError(
          `there is nothing to export${flags.namespace === undefined ? '. For another namespace than default, pass -n' : ''}`,
          404,
        );
      }
      if (flags.output === 'json') printLines(printReadableJson({ apiVersion: 'v1', kind: 'List', items: objects }, 2));
      else process.stdout.write(objects.map(printYaml).join('---\n'));
      note(`exported ${plural(objects.length, 'object')}${at === undefined ? '' : ` as of ${describeWhen(at)}`}`);
    });
}

/** Says how `--at` was understood. A user who types 1430 for 14:30 must see that it was read as a resourceVersion. */
function describeWhen(at: string): string {
  const time = parseRfc3339(at);
  return time === undefined ? `resourceVersion ${at}` : `${formatLocal(time)} (${zoneName()})`;
}

function noteLeftOut(leftOut: ExportPage['leftOut']): void {
  for (const reason of new Set(leftOut.map((one) => one.reason))) {
    const names = leftOut.filter((one) => one.reason === reason).map(({ kind, name }) => `${kind}/${name}`);
    note(`left out, because ${reason}: ${listSome(names, NAMES_SHOWN)}`);
  }
}

import { Option, type Command } from 'commander';
import { oneLine } from '../../common/text.ts';
import type { ManifestPage } from '../../contract/bundles.ts';
import type { LeftOut } from '../../contract/diff.ts';
import { printReadableJson } from '../../kube/json.ts';
import { isRedacted, isSensitive } from '../../kube/sensitive.ts';
import { printYaml } from '../../kube/yaml-out.ts';
import { headerOf, identityOf } from '../../manifests/manifests.ts';
import { apiOf, route, type ApiClient } from '../api-client.ts';
import { examples } from '../options.ts';
import { note, printLines } from '../output.ts';
import { revisionNumber } from './guards.ts';

interface ShowFlags {
  revision?: number;
  cluster?: string;
  output: 'yaml' | 'text' | 'json';
}

type ShownManifests = ManifestPage['manifests'];

export function addShowCommand(program: Command): void {
  program
    .command('show')
    .description("print a revision's manifests, with Secrets' and redacted values hidden")
    .argument('<bundle>', "the bundle's name")
    .option('--revision <number>', 'by default, the current one', revisionNumber('--revision'))
    .option('--cluster <name>', 'as this cluster gets them; an error if the revision is not for it')
    .addOption(
      new Option('-o, --output <format>', 'output format; text is yaml')
        .choices(['yaml', 'text', 'json'])
        .default('yaml'),
    )
    .addHelpText('after', examples('tidemark show shop', 'tidemark show shop --revision 3 -o json'))
    .action(async (bundle: string, flags: ShowFlags, command: Command) => {
      const manifests = await readRevisionManifests(apiOf(command), bundle, flags);
      if (manifests.some(({ object }) => isSensitive(object))) {
        note('Warning: the values of Secrets are redacted: writing them to a cluster would destroy the real ones');
      } else if (isRedacted(manifests)) {
        note('Warning: some values are redacted: writing them to a cluster would destroy the real ones');
      }
      printLines(flags.output === 'json' ? asList(manifests) : asDocuments(manifests));
    });
}

/** Reads every page before anything is printed, so that a failure cannot leave partial output that looks complete. */
export async function readRevisionManifests(
  api: ApiClient,
  bundle: string,
  { revision, cluster }: Omit<ShowFlags, 'output'> = {},
): Promise<ShownManifests> {
  const manifests: ShownManifests = [];
  let query = { cluster, revision: revision?.toString(), from: '0' };
  for (;;) {
    const page = await api.get<ManifestPage>(route`/v1/bundles/${bundle}/manifests`, query);
    manifests.push(...page.manifests);
    if (page.next === undefined) return manifests;
    query = { cluster, revision: String(page.revision), from: String(page.next) };
  }
}

function asList(manifests: ShownManifests): string {
  const hooks = manifests.flatMap(({ object, leftOut }): LeftOut[] =>
    leftOut === undefined ? [] : [{ object: identityOf(headerOf(object, 'a manifest')), reason: leftOut }],
  );
  const items = manifests.map(({ object }) => object);
  return printReadableJson({ apiVersion: 'v1', kind: 'List', items, leftOut: hooks.length > 0 ? hooks : undefined }, 2);
}

function asDocuments(manifests: ShownManifests): string {
  return manifests
    .map(
      ({ object, leftOut }) =>
        (leftOut === undefined ? '' : `# This is left out: ${oneLine(leftOut)}\n`) + printYaml(object),
    )
    .join('---\n')
    .replace(/\n$/, '');
}

import { isSensitive } from '../../kube/sensitive.ts';
import { headerOf } from '../../manifests/manifests.ts';
import type { Manifest } from '../manifests/read.ts';
import { print } from '../output.ts';
import type { ReleaseName } from './release.ts';

/** The commands that follow an adoption. */
export interface HandoverCommands {
  forget: string;
  diff: string;
}

interface AdoptedWith {
  cluster: string;
  context: string;
  kubeconfig?: string | undefined;
  ignore?: string[] | undefined;
}

/** The context is always named, so that the deletion reaches this cluster even if it is run another day. */
export function handoverCommands(
  { name, namespace }: ReleaseName,
  manifests: readonly Manifest[],
  { cluster, context, kubeconfig, ignore = [] }: AdoptedWith,
): HandoverCommands {
  const access = [...(kubeconfig === undefined ? [] : ['--kubeconfig', kubeconfig]), '--context', context];
  const secrets = manifests.map(({ object, source }) => headerOf(object, source)).filter(isSensitive);
  return {
    forget: commandLine(['kubectl', 'delete', 'secret', '-n', namespace, '-l', `owner=helm,name=${name}`, ...access]),
    diff: commandLine([
      ...`tidemark diff ${name} --chart CHART --values VALUES -n ${namespace} --rollout --prune --take-over`.split(' '),
      '--cluster',
      cluster,
      ...ignore.flatMap((rule) => ['--ignore', rule]),
      ...secrets.flatMap((secret) => ['--create-only', `Secret/${secret.name}`]),
    ]),
  };
}

export function printHandover({ forget, diff }: HandoverCommands): void {
  print();
  print('Do not run "helm uninstall", which deletes the objects, or "helm upgrade", whose changes would be undone.');
  print('Save the values ("helm get values") if you have them nowhere else. Then make Helm forget the release:');
  print(`  ${forget}`);
  print('For the next version, look at this, and then run it with "apply" in place of "diff":');
  print(`  ${diff}`);
  print("The objects keep Helm's marks, so none is pruned or recreated without --take-over.");
  if (diff.includes('--create-only')) {
    print('Keep --create-only for each Secret whose values the chart generates, and drop it for the others.');
  }
}

function commandLine(words: readonly string[]): string {
  return words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`)).join(' ');
}

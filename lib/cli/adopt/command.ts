import type { Command } from 'commander';
import { apiOf } from '../api-client.ts';
import { timeoutOption } from '../bundles/wait.ts';
import { clusterOption, examples, outputOption, repeated } from '../options.ts';
import type { AdoptFlags } from './helm.ts';

export function addAdoptCommand(program: Command): void {
  program
    .command('adopt')
    .description('make a bundle of what another tool installed')
    .addHelpText('after', examples('tidemark adopt helm shop -n shop'))
    .command('helm')
    .description("make a Helm release's stored manifest a bundle of the same name, with no restart and no hook")
    .argument('<release>', "the release's name")
    .requiredOption('-n, --namespace <name>', "the release's namespace")
    .option('--kubeconfig <file>', 'to read the release with (default: as for kubectl)')
    .option('--context <name>', "the kubeconfig's context (default: the current one)")
    .addOption(clusterOption())
    .option('--ignore <rule>', 'leave a field to others, as KIND[/NAME]:PATH; may repeat', repeated)
    .option('--allow-changes', 'write the objects that are missing or differ from the release')
    .option('--take-over', 'adopt it even if it bears the marks of Flux, Argo CD or an operator')
    .option('--dry-run', 'only show what it would do; exits 1 if the objects stand in the way')
    .addOption(timeoutOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples('tidemark adopt helm shop -n shop --dry-run', 'tidemark adopt helm shop -n shop --cluster prod'),
    )
    .action(async (release: string, flags: AdoptFlags, command: Command) => {
      const { adoptHelm } = await import('./helm.ts');
      await adoptHelm(apiOf(command), release, flags);
    });
}

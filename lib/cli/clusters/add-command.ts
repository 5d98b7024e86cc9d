import { Option, type Command } from 'commander';
import { apiOf } from '../api-client.ts';
import { examples, outputOption, redactOption, repeated, stackOption } from '../options.ts';
import type { AddFlags } from './add.ts';

export function addClusterAddCommand(cluster: Command): void {
  const recordOnly = new Option('--record-only', 'give Tidemark no credentials (the default for a new cluster)');
  const eks = new Option('--eks <name>', 'an EKS cluster, which the functions reach with their own roles');
  const relay = new Option('--relay', 'reach it through its forwarder, which needs only a URL and a token');
  cluster
    .command('add <name>')
    .description('add a cluster, or update one, and print what to install next')
    .addOption(relay.conflicts(['eks', 'kubeconfig', 'context', 'recordOnly']))
    .addOption(eks.conflicts(['kubeconfig', 'context']))
    .option('--region <region>', "the EKS cluster's (default: the stack's)")
    .option('--server <url>', "the EKS cluster's endpoint (default: asked of EKS)")
    .option('--certificate-authority <file>', 'its CA in PEM, with --server')
    .option('--kubeconfig <file>', "any other cluster: one context's credentials go to Secrets Manager")
    .option('--context <name>', 'that context (default: the current one of --kubeconfig)')
    .addOption(recordOnly.conflicts(['eks', 'kubeconfig', 'context']))
    .option('--label <key=value>', 'for --cluster-selector; KEY- removes one; may repeat', repeated)
    .option(
      '--value <key=value>',
      'for apply --substitute, and not for secrets; KEY- removes one; may repeat',
      repeated,
    )
    .addOption(redactOption())
    .option('--retention <duration>', 'how long history is kept (default: 30d)')
    .option('--yes', 'confirm a retention of less than a day')
    .option('--new-token', 'make a token for the forwarder even if it has one')
    .addOption(stackOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'tidemark cluster add prod --relay --label env=prod',
        'tidemark cluster add prod --eks prod-eu --label env=prod',
        'tidemark cluster add lab --kubeconfig tidemark.kubeconfig',
        'tidemark cluster add edge --record-only',
      ),
    )
    .action(async (name: string, flags: AddFlags, command: Command) =>
      (await import('./add.ts')).addCluster(apiOf(command), name, flags),
    );
}

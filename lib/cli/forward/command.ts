import { Option, type Command } from 'commander';
import { examples, parsePort, withSelectionOptions } from '../options.ts';
import type { ForwardFlags } from './forward.ts';

export function addForwardCommand(program: Command): void {
  const bus = new Option('--bus <arn>', "to send with an AWS identity of its own: the stack's bus, by ARN or name").env(
    'TIDEMARK_BUS',
  );
  const forward = program
    .command('forward')
    .description('record one cluster into the Tidemark at --endpoint. Without --relay it only reads the cluster')
    .requiredOption('--cluster <name>', 'as given to "tidemark cluster add"')
    .option('--relay', "also make Tidemark's requests to the API server, which then needs to accept no connection")
    .addOption(bus)
    .option('--kubeconfig <file>', "default: as kubectl finds it, else the pod's service account")
    .option('--context <name>', 'default: the current context')
    .option(
      '--heartbeat <duration>',
      'how far an unchanged resource\'s history may lag, from 1s to 1m (default: 30s, or 1s with "tidemark up")',
    )
    .option(
      '--window <duration>',
      'how far a busy resource\'s history may lag, from 1s to 20s. Shorter costs more. What Tidemark has written skips it (default: 20s, or 250ms with "tidemark up")',
    )
    .option('--port <number>', 'for /healthz, /readyz and /metrics; 0 takes a free one, and logs it', parsePort, 0)
    .option('--bind <address>', 'the address of that port', '127.0.0.1');
  withSelectionOptions(forward)
    .addHelpText(
      'after',
      examples(
        'tidemark forward --cluster edge --relay --endpoint https://127.0.0.1:7443 --token tmk_…',
        'tidemark forward --cluster prod --bus tidemark-prod --context prod --port 8080',
      ),
    )
    .action(async (_: unknown, command: Command) =>
      (await import('./forward.ts')).forward(command.optsWithGlobals<ForwardFlags>()),
    );
}

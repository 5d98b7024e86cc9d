import { Option, type Command } from 'commander';
import { examples, parsePort, redactOption, repeated, withSelectionOptions } from '../options.ts';
import type { UpFlags } from './up.ts';

export function addUpCommand(program: Command): void {
  const up = program
    .command('up')
    .description('run all of Tidemark in this process. It only reads until you apply a bundle or set a stamp rule')
    .option('--kubeconfig <file>', 'default: as kubectl finds it')
    .option(
      '--context <name>',
      'a cluster to serve; may repeat (default: the current context)',
      (name: string, earlier: UpFlags['context']) => repeated(name, earlier || []),
    )
    .option('--no-context', 'serve only the clusters that are added with "cluster add --relay"')
    .addOption(new Option('--sandbox', 'start a real API server to play with').conflicts(['kubeconfig', 'context']))
    .addOption(
      new Option('--sandbox-cluster <name>', 'as --sandbox, with a cluster labelled env=NAME for each; may repeat')
        .argParser(repeated)
        .conflicts(['kubeconfig', 'context']),
    )
    .option('--data-dir <folder>', "where history and desired state are kept (default: the user's data folder)")
    .option('--port <number>', 'on 127.0.0.1 (default: the last one used, else 7443, else any)', parsePort)
    .option('--sync-every <duration>', 'how often bundles are checked and stamps written', '1m')
    .addOption(redactOption())
    .option('--retention <duration>', 'how long history is kept (default: as last set, else 30d)');
  withSelectionOptions(up)
    .addHelpText(
      'after',
      examples(
        'tidemark up --context staging',
        'tidemark up --sandbox',
        'tidemark up --sandbox-cluster canary --sandbox-cluster prod',
      ),
    )
    .action(async (flags: UpFlags) => (await import('./up.ts')).up(flags));
}

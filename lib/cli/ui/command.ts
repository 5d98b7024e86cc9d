import type { Command } from 'commander';
import { apiOf } from '../api-client.ts';
import { examples, parsePort } from '../options.ts';
import type { UiFlags } from './ui.ts';

export function addUiCommand(program: Command): void {
  program
    .command('ui')
    .description('open the fleet and timeline page, signed in, until interrupted')
    .option('--no-open', 'only print the link')
    .option('--port <number>', 'on 127.0.0.1 (default: 7444, else any)', parsePort)
    .addHelpText('after', examples('tidemark ui', 'tidemark ui --no-open --port 8080'))
    .action(async (flags: UiFlags, command: Command) => (await import('./ui.ts')).ui(apiOf(command), flags));
}

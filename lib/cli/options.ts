// Flags, flag parsers and help text that several commands share.
import { InvalidArgumentError, Option, type Command } from 'commander';

/** `more` names the formats that a command has besides text and JSON. */
export function outputOption(...more: 'markdown'[]): Option {
  return new Option('-o, --output <format>', 'output format').choices(['text', 'json', ...more]).default('text');
}

/** Collects the values of an option that may repeat. */
export function repeated(value: string, previous: string[] = []): string[] {
  return [...previous, value];
}

/** Collects the values of an option that may repeat, and also splits `a,b`. */
export function commaSeparated(value: string, previous: string[] = []): string[] {
  return [...previous, ...value.split(',')];
}

/** Formats examples for `addHelpText('after', …)`. */
export function examples(...lines: string[]): string {
  return `\nExample${lines.length > 1 ? 's' : ''}:\n${lines.map((line) => `  ${line}`).join('\n')}`;
}

export function clusterOption(): Option {
  return new Option('--cluster <name>', 'may be left out when there is only one');
}

export function stackOption(): Option {
  return new Option('--stack <name>', 'the CloudFormation stack').env('TIDEMARK_STACK').default('tidemark-prod');
}

export interface SelectionFlags {
  include?: string[];
  exclude?: string[];
}

export function parsePort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError('A port is a number up to 65535.');
}

export function withSelectionOptions(command: Command): Command {
  return command
    .option('--include <resource>', 'record only these: a name as in kubectl, GROUP/* or *; may repeat', commaSeparated)
    .option('--exclude <resource>', 'do not record these; may repeat', commaSeparated);
}

export function redactOption(): Option {
  const help = 'keep a field out of history from now on, as KIND[/NAME]:PATH; RULE- removes one; may repeat';
  return new Option('--redact <rule>', help).argParser(repeated);
}

import { CommanderError } from 'commander';
import { codeOf, messageOf } from '../common/errors.ts';
import { EXIT, note } from './output.ts';
import { createProgram } from './program.ts';

function fail(error: unknown): never {
  // Commander has already said what it had to.
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? EXIT.fine : EXIT.error);
  const text = process.env['TIDEMARK_DEBUG'] && error instanceof Error ? error.stack : messageOf(error);
  // Some errors quote a log. Their further lines are indented, so that none passes for a message of its own.
  for (const line of `error: ${text}`.replace(/\n {0,2}/g, '\n  ').split('\n')) note(line);
  process.exit(EXIT.error);
}

// What a bundled package uses of Node is nothing that a user can change.
if (!process.noDeprecation) process.noDeprecation = true;
// A reader such as `head` may leave early, and that is no error.
process.stdout.on('error', (error) => (codeOf(error) === 'EPIPE' ? process.exit() : fail(error)));
process.on('uncaughtException', fail);
await createProgram().parseAsync().catch(fail);

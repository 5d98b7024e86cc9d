// The entry point. It runs the program, and turns any error into a message and an exit code.
import { CommanderError } from 'commander';
import { codeOf, messageOf } from '../common/errors.ts';
import { EXIT, note } from './output.ts';
import { createProgram } from './program.ts';

function fail(error: unknown): never {
  // Commander has already printed its help text or its error.
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? EXIT.fine : EXIT.error);
  const text = process.env['TIDEMARK_DEBUG'] && error instanceof Error ? error.stack : messageOf(error);
  // Some errors quote a log. Its lines are indented, so that none can be mistaken for a message from Tidemark.
  for (const line of `error: ${text}`.replace(/\n {0,2}/g, '\n  ').split('\n')) note(line);
  process.exit(EXIT.error);
}

// Users cannot do anything about deprecation warnings from bundled packages.
if (!process.noDeprecation) process.noDeprecation = true;
// A reader such as `head` may close the pipe early, which is not an error.
process.stdout.on('error', (error) => (codeOf(error) === 'EPIPE' ? process.exit() : fail(error)));
process.on('uncaughtException', fail);
await createProgram().parseAsync().catch(fail);

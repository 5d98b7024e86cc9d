// When a flag is given twice, Commander silently keeps the last value. This hook warns about that, or refuses it.
import type { Command, Option } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { note } from '../output.ts';

/**
 * For each command, the flags that select what it acts on. Repeating one is an error: `pause --cluster a --cluster b`
 * means both, so pausing only `b` would be wrong. Any other flag is a setting, which a later value overrides, as
 * scripts and aliases expect.
 */
const FILTERS: Record<string, string[]> = {
  apply: ['--cluster-selector', '--chart', '--config'],
  diff: ['--cluster-selector', '--chart', '--config'],
  status: ['--cluster'],
  verify: ['--cluster'],
  pause: ['--cluster'],
  resume: ['--cluster'],
  changes: ['--cluster', '--namespace', '--name', '--manager'],
  history: ['--manager'],
  export: ['--namespace'],
  'stamp set': ['--cluster', '--resource', '--namespace', '--selector', '--owner-kind', '--bundle'],
  'stamp list': ['--cluster'],
  'stamp remove': ['--cluster'],
};

/** Call this after every command has been added. Messages never quote a value, because it may be a token. */
export function guardRepeatedFlags(program: Command): void {
  const given = new Map<Option, { command: Command; values: Set<string> }>();
  const listen = (command: Command): void => {
    for (const option of command.options) {
      const values = new Set<string>();
      given.set(option, { command, values });
      command.on(`option:${option.name()}`, (value: string) => values.add(value));
    }
    command.commands.forEach(listen);
  };
  listen(program);

  program.hook('preAction', (_, running) => {
    const overridden: string[] = [];
    for (const [option, { command, values }] of given) {
      // A flag that is meant to repeat has collected its values in an array.
      if (values.size < 2 || Array.isArray(command.getOptionValue(option.attributeName()))) continue;
      const flag = option.long ?? option.flags;
      if (FILTERS[pathOf(command)]?.includes(flag)) {
        const remedy = flag.endsWith('selector') ? 'join the terms with commas' : 'run the command once for each';
        throw new StatusError(`${flag} takes one value here, and was given ${values.size}: ${remedy}`);
      }
      overridden.push(`${flag} was given more than once, and only the last one counts`);
    }
    // The forwarder's output must be JSON lines, so it logs these warnings itself.
    if (pathOf(running) === 'forward') running.setOptionValue('overridden', overridden);
    else for (const line of overridden) note(`warning: ${line}`);
  });
}

function pathOf(command: Command): string {
  return command.parent?.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name();
}

// Commander keeps the last value of a flag that is given twice, and says nothing.
import type { Command, Option } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { note } from '../output.ts';

/**
 * Flags that choose among many things, by command. `pause --cluster a --cluster b` means both, so to go on with `b`
 * alone would be wrong. Any other flag is a setting, which a later value overrides, as scripts and aliases expect.
 */
const FILTERS: Record<string, string[]> = {
  apply: ['--cluster-selector'],
  diff: ['--cluster-selector'],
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

/** Call it once every command has been added. Values are never quoted, since one may be a token. */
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
      // A flag that may repeat has kept them all, in a list.
      if (values.size < 2 || Array.isArray(command.getOptionValue(option.attributeName()))) continue;
      const flag = option.long ?? option.flags;
      if (FILTERS[pathOf(command)]?.includes(flag)) {
        const remedy = flag.endsWith('selector') ? 'join the terms with commas' : 'run the command once for each';
        throw new StatusError(`${flag} takes one value here, and was given ${values.size}: ${remedy}`);
      }
      overridden.push(`${flag} was given more than once, and only the last one counts`);
    }
    // Programs read the forwarder's output as JSON, so it logs these itself.
    if (pathOf(running) === 'forward') running.setOptionValue('overridden', overridden);
    else for (const line of overridden) note(`warning: ${line}`);
  });
}

function pathOf(command: Command): string {
  return command.parent?.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name();
}

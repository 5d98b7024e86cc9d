import type { Command } from 'commander';

/**
 * Commander looks for the program's own flags anywhere in a command line. So `apply --chart C --version 1.2` would
 * print Tidemark's version and exit 0. It passes `--version=1.2` on to the command, so the flag is rewritten that way.
 */
export function passChartVersion(program: Command): void {
  const parseOptions = program.parseOptions.bind(program);
  program.parseOptions = (args) => {
    const takesValue = (arg: string | undefined): boolean =>
      program.options.some(({ long, required }) => required && long === arg);
    const start = args.findIndex((arg, i) => !arg.startsWith('-') && !takesValue(args[i - 1]));
    if (!['apply', 'diff'].includes(args[start] ?? '')) return parseOptions(args);
    const mayHaveChart = args.some((arg) => /^--(chart|config)(=|$)/.test(arg));
    const rewritten = [...args];
    for (let at = start; at < rewritten.length; at++) {
      if (rewritten[at] !== '--version') continue;
      const value = rewritten[at + 1];
      if (value !== undefined && !value.startsWith('-')) rewritten.splice(at, 2, `--version=${value}`);
      else if (mayHaveChart) rewritten[at] = '--version=';
    }
    return parseOptions(rewritten);
  };
}

import { existsSync } from 'node:fs';
import { Option, type Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { ROLLOUT_SETTINGS } from '../bundles/rollout-flags.ts';
import type { BundleFlags } from '../bundles/upload.ts';
import { resolveContextNames } from '../pre-action/context-names.ts';
import { chooseSources, type SourceFlags } from '../sources/flags.ts';
import { mergeBundleFile } from './merge.ts';
import { readBundleFile } from './read.ts';

const USUAL_FILE = 'tidemark.yaml';
const SHOWN_NEGATIONS = ['--prune', '--rollout'];

/** Adds `--config`, and a `--no-` form of each switch. Call it after the command's switches have been added. */
export function withBundleFile(command: Command): Command {
  for (const { long = '' } of command.options.filter((option) => option.isBoolean())) {
    const negation = new Option(`--no-${long.slice(2)}`, 'override the bundle file; every switch has a --no- form');
    command.addOption(negation.hideHelp(!SHOWN_NEGATIONS.includes(long)));
  }
  return command.option('--config <file>', `a bundle file, such as ${USUAL_FILE}; flags override it`);
}

/** Works out what `apply` or `diff` is to do, from its flags and its bundle file. The command's options get the result. */
export async function resolveBundle<Flags extends BundleFlags>(
  command: Command,
): Promise<{ bundle: string; flags: Flags }> {
  const given = command.opts<SourceFlags & Record<string, unknown> & { config?: string }>();
  const { config } = given;
  if (given['rollout'] === false && ROLLOUT_SETTINGS.some((name) => given[name])) {
    throw new StatusError('--no-rollout cannot be used with the flags of a rollout, such as --stage or --wait-healthy');
  }
  const file = config === undefined ? undefined : await readBundleFile(config);
  const named = file && mergeBundleFile(command, file);
  if (command.getOptionValueSource('cluster') === 'config') await resolveContextNames(command);
  // A switch that is off is not sent, as if it had never been given.
  for (const [name, value] of Object.entries(command.opts())) {
    if (value === false) command.setOptionValue(name, undefined);
  }

  const hint = existsSync(USUAL_FILE) ? `. To use ./${USUAL_FILE}, pass --config ${USUAL_FILE}` : '';
  const missing = (what: string, key: string): StatusError =>
    new StatusError(config === undefined ? `${what}${hint}` : `${what}, or add "${key}" to ${config}`);
  const bundle = command.args[0] ?? named;
  if (bundle === undefined) throw missing("missing required argument 'bundle': give the bundle's name", 'bundle');
  const sources = chooseSources(given, file?.sources ?? []);
  if (sources.length === 0) throw missing('there are no manifests: pass -f, -k or --chart', 'sources');
  command.setOptionValue('sources', sources);
  return { bundle, flags: command.opts<Flags>() };
}

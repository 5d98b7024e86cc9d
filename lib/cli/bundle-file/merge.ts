import type { Command, Option } from 'commander';
import { messageOf } from '../../common/errors.ts';
import { Name, NamespaceName, validate } from '../../common/validate.ts';
import { parseLabelSelector } from '../../kube/labels.ts';
import { parseObjectSelector } from '../../kube/object-selector.ts';
import { parseIgnoreRule } from '../../patch/ignore.ts';
import { LARGE_PRUNE } from '../bundles/guards.ts';
import { ROLLOUT_SETTINGS, rolloutOptions } from '../bundles/rollout-flags.ts';
import { pruneOptions } from '../bundles/upload.ts';
import type { BundleFile } from './read.ts';
import { CHART_SETTINGS, PLURALS, YES } from './schema.ts';
import { itemsOf, refuseAt, textOf, type Setting } from './tree.ts';

const SOURCE_FLAGS = ['filename', 'kustomize', 'chart', ...CHART_SETTINGS];

/** A flag's value is checked later, mostly by the server. A file's is checked now too, while its line is known. */
const CHECKS: Record<string, (text: string, parsed: unknown) => unknown> = {
  bundle: (text) => validate(Name, text, "the bundle's name"),
  namespace: (text) => validate(NamespaceName, text, 'the value'),
  clusterSelector: (text) => parseLabelSelector(text),
  stage: (text) => parseLabelSelector(text),
  ignore: (text) => parseIgnoreRule(text),
  recreate: (text) => parseObjectSelector(text, 'the value'),
  createOnly: (text) => parseObjectSelector(text, 'the value'),
  allowDelete: (text) => pruneOptions({ prune: true, allowDelete: text.split(',') }),
  healthTimeout: (_, ms) => rolloutOptions({ rollout: true, healthTimeout: Number(ms) }),
  soak: (_, ms) => rolloutOptions({ rollout: true, soak: Number(ms) }),
};

/** Gives each option of `command` the file's value, unless a flag overrides it. Returns the file's name for the bundle. */
export function mergeBundleFile(command: Command, { settings }: BundleFile): string | undefined {
  const used = new Map<string, Setting>();
  const overridden = overriddenBy(command);
  for (const [key, setting] of settings) {
    const name = PLURALS[key] ?? key;
    const option = command.options.find((one) => one.attributeName() === name && !one.negate);
    // `diff` has no option for the keys that only `apply` uses.
    if (option === undefined || SOURCE_FLAGS.includes(name)) continue;
    const value = valueOf(key, setting, option);
    if (command.getOptionValueSource(name) === 'cli' || overridden.includes(name)) continue;
    command.setOptionValueWithSource(name, value, 'config');
    if (value !== undefined && value !== false) used.set(name, setting);
  }
  addDefaults(command);
  checkTogether(command, used);
  const bundle = settings.get('bundle');
  return bundle && String(valueOf('bundle', bundle));
}

/** Returns the file's settings that make no sense beside the flags that were given, and so give way to them. */
function overriddenBy(command: Command): string[] {
  const given = (name: string): unknown =>
    command.getOptionValueSource(name) === 'cli' ? command.getOptionValue(name) : undefined;
  return [
    ...(given('cluster') === undefined ? [] : ['clusterSelector']),
    ...(given('clusterSelector') === undefined ? [] : ['cluster']),
    ...(given('rollout') === false || given('observe') === true ? ['rollout', ...ROLLOUT_SETTINGS] : []),
    ...(ROLLOUT_SETTINGS.some((name) => given(name)) ? ['rollout'] : []),
  ];
}

function valueOf(key: string, setting: Setting, option?: Option): unknown {
  if (option?.isBoolean()) return YES.includes(textOf(setting));
  let value: unknown;
  for (const item of itemsOf(setting)) {
    const text = textOf(item);
    try {
      value = option?.parseArg ? option.parseArg(text, value) : text;
      CHECKS[PLURALS[key] ?? key]?.(text, value);
    } catch (error) {
      refuseAt(item, `${key}: ${messageOf(error)}`);
    }
  }
  return value;
}

function addDefaults(command: Command): void {
  const { rollout, observe, prune, maxPrune, recreate } = command.opts<Record<string, unknown>>();
  // An observer writes nothing, so it has nothing to roll out.
  if (rollout === undefined && !observe) command.setOptionValueWithSource('rollout', true, 'default');
  if (maxPrune === undefined && prune) command.setOptionValueWithSource('maxPrune', LARGE_PRUNE, 'default');
  // After `--no-prune`, the file's `allowDelete` may have nothing left to allow.
  const source = (name: string): unknown => command.getOptionValueSource(name);
  if (!prune && !recreate && source('prune') === 'cli' && source('allowDelete') === 'config') {
    command.setOptionValue('allowDelete', undefined);
  }
}

/** `used` has the file's settings that are in force. */
function checkTogether(command: Command, used: Map<string, Setting>): void {
  const { rollout, observe, stage, prune, recreate, allowDelete } = command.opts<Record<string, unknown>>();
  const refuse = (name: string, problem: string): void => {
    const setting = used.get(name);
    if (setting !== undefined) refuseAt(setting, `${name === 'stage' ? 'stages' : name} ${problem}`);
  };
  for (const name of ['rollout', ...ROLLOUT_SETTINGS]) {
    if (observe) refuse(name, 'cannot be used with observe, which writes nothing');
    if (rollout === false) refuse(name, 'needs a rollout, but rollout is false');
  }
  if (stage === undefined) refuse('manual', 'needs stages');
  if (allowDelete && !prune && !recreate) refuse('allowDelete', 'needs prune or recreate');
}

import { Option, type Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { DAY, formatDuration, parseDuration, SECOND } from '../../common/time.ts';
import type { Options } from '../../contract/bundles.ts';
import { DEFAULT_HEALTH_TIMEOUT, type RolloutOptions } from '../../contract/rollouts.ts';
import { repeated } from '../options.ts';

export interface RolloutFlags {
  rollout?: boolean;
  waitHealthy?: boolean;
  healthTimeout?: number;
  stage?: string[];
  soak?: number;
  manual?: boolean;
  rollbackOnFailure?: boolean;
  healthyWhen?: string[];
  degradedWhen?: string[];
}

/** The flags that imply a rollout, or need one. */
export const ROLLOUT_SETTINGS = ['waitHealthy', 'healthTimeout', 'stage', 'soak', 'manual', 'rollbackOnFailure'];

export function waitHealthyOption(more: string = ''): Option {
  return new Option('--wait-healthy', `watch until the revision is healthy, and exit 1 if it fails${more}`);
}

export function withRolloutFlags(command: Command): Command {
  const usual = formatDuration(DEFAULT_HEALTH_TIMEOUT);
  const waiting =
    command.name() === 'diff'
      ? new Option('--wait-healthy', 'the same as --rollout, since diff does not wait for health')
      : waitHealthyOption('; implies --rollout');
  return command
    .option('--rollout', 'write in order of health: hooks, then each wave, and the prune last')
    .addOption(waiting)
    .option('--health-timeout <duration>', `how long a cluster may wait at one step (default: ${usual})`, parseDuration)
    .option('--stage <selector>', 'clusters with these labels go first; may repeat; implies --rollout', repeated)
    .option('--soak <duration>', 'how long a stage must stay healthy before it ends', parseSoak)
    .option('--manual', 'start each later stage only at "tidemark promote"')
    .option('--rollback-on-failure', 'on failure, go back to the last revision that finished; implies --rollout')
    .option('--healthy-when <rule>', 'when an object is healthy, as KIND[/NAME]:CEL; may repeat', repeated)
    .option('--degraded-when <rule>', 'when an object has failed, as KIND[/NAME]:CEL; may repeat', repeated);
}

function parseSoak(text: string): number {
  return /^0[smhd]?$/.test(text) ? 0 : parseDuration(text);
}

type GivenOptions = Pick<Options, 'healthyWhen' | 'degradedWhen'> & { rollout?: Partial<RolloutOptions> };

/** What was not given stays undefined, and so is not sent: a server of an earlier release would refuse it. */
export function rolloutOptions(flags: RolloutFlags): GivenOptions {
  const { healthTimeout: healthTimeoutMs, soak: soakMs, manual, rollbackOnFailure } = flags;
  const stages = nonEmpty(flags.stage);
  const rules = { healthyWhen: nonEmpty(flags.healthyWhen), degradedWhen: nonEmpty(flags.degradedWhen) };
  if (manual && stages === undefined) throw new StatusError('--manual needs --stage');
  checkDuration('--health-timeout', healthTimeoutMs, SECOND);
  checkDuration('--soak', soakMs, 0);
  if (flags.rollout || flags.waitHealthy || stages !== undefined || rollbackOnFailure) {
    return { ...rules, rollout: { healthTimeoutMs, stages, soakMs, manual, rollbackOnFailure } };
  }
  const idle = soakMs === undefined ? healthTimeoutMs !== undefined && '--health-timeout' : '--soak';
  if (idle) throw new StatusError(`${idle} needs a rollout: add --rollout, --wait-healthy or --stage`);
  return rules;
}

function nonEmpty(values: string[] | undefined): string[] | undefined {
  return values?.length === 0 ? undefined : values;
}

function checkDuration(flag: string, ms: number | undefined, least: number): void {
  if (ms === undefined || (ms >= least && ms <= 30 * DAY)) return;
  throw new StatusError(`${flag} takes a duration from ${least / SECOND}s to 30d`);
}

import { formatDuration } from '../common/time.ts';
import type { Ending, Options } from '../contract/bundles.ts';

const RULES = [
  ['healthyWhen', '--healthy-when'],
  ['degradedWhen', '--degraded-when'],
] as const;

/** The safeguards of a rollout, and the health rules, that one revision has and the next does not. */
export function rolloutEndings(before: Options, after: Options): Ending[] {
  const endings: Ending[] = [];
  const add = (what: Ending['what'], message: string, names?: string[]): void =>
    void endings.push({ what, names, message });
  const [was, is] = [before.rollout, after.rollout];
  if (was && !is) {
    add('rollout', 'ends --rollout: objects are written and pruned without waiting for health, and no hook is run');
  }
  const stages = was?.stages.filter((selector) => !is?.stages.includes(selector)) ?? [];
  if (stages.length > 0) {
    const effect = is?.stages.length
      ? 'those clusters no longer have a stage of their own'
      : 'every cluster gets this revision at once';
    add('stages', `ends ${stages.map((selector) => `--stage ${selector}`).join(' ')}: ${effect}`, stages);
  }
  if (was?.soakMs && !is?.soakMs) {
    add('soak', `ends --soak ${formatDuration(was.soakMs)}: a stage no longer has to stay healthy`);
  }
  if (was?.manual && !is?.manual) add('manual', 'ends --manual: no stage waits for "tidemark promote"');
  if (was?.rollbackOnFailure && !is?.rollbackOnFailure) {
    add('rollbackOnFailure', 'ends --rollback-on-failure: a revision that fails stays where it was written');
  }
  for (const [key, flag] of RULES) {
    for (const rule of new Set(before[key]?.filter((one) => !after[key]?.includes(one)))) {
      add(key, `ends ${flag} ${rule}: health is no longer judged by that rule`, [rule]);
    }
  }
  return endings;
}

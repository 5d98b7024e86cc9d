// Refuses a rollout or a health rule that could not work, before anything is stored.
import { checkCovers } from '../../auth/policy.ts';
import { assignedNumber } from '../../bundles/assignment.ts';
import { findRevision, targets, type Desired, type Revision } from '../../bundles/bundles.ts';
import { listClusters, type Cluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import type { Options } from '../../contract/bundles.ts';
import { parseHealthRule, ruleSelects, type HealthRules } from '../../health/rules.ts';
import type { DraftHeader } from '../../reconcile/prune/count.ts';
import { findRestorable } from '../../rollouts/roll-back.ts';
import { newRollout, lastFinishedOf } from '../../rollouts/stages.ts';
import type { Services } from '../../store/services.ts';
import type { Caller } from '../caller.ts';
import { withFullKinds } from './kinds.ts';

export async function checkRollout(
  { services: { table, now }, token }: Caller,
  desired: Omit<Desired, 'index'>,
  current: Revision | undefined,
): Promise<void> {
  const { rollout: options, observe } = desired.options;
  if (options === undefined || desired.atOnce) return;
  if (observe) throw new StatusError('--observe writes nothing, so it cannot be rolled out');
  if (options.manual && options.stages.length === 0) throw new StatusError('--manual needs --stage');
  const lastFinished = newRollout(desired, current, await listClusters(table), now())?.lastFinished ?? 0;
  // The rollback is made in the author's name, so the author must be allowed to make it.
  if (options.rollbackOnFailure && current) checkCovers(token, await findRevision(table, current, lastFinished));
}

/** Says where `--rollback-on-failure` would do less, or more, than its name suggests. */
export async function rollbackWarnings(
  { table }: Services,
  { target, options, atOnce }: Omit<Desired, 'index'>,
  current: Revision | undefined,
): Promise<string[]> {
  if (!options.rollout?.rollbackOnFailure || atOnce) return [];
  const restorable = current && (await findRestorable(table, current, lastFinishedOf(current)));
  if (current === undefined || restorable === undefined)
    return ['--rollback-on-failure has no revision to go back to, so a failure only halts the rollout'];
  const clusters = (await listClusters(table)).filter((cluster) => targets(target, cluster));
  const added = clusters.filter((cluster) => !targets(restorable.target, cluster));
  const ahead = clusters.filter((one) => !added.includes(one) && assignedNumber(current, one) > restorable.number);
  const say = (some: readonly Cluster[], what: string): string[] =>
    some.length === 0
      ? []
      : [
          `--rollback-on-failure goes back to revision ${restorable.number}, ${what} ${listSome(some.map(({ name }) => name))}`,
        ];
  return [
    ...say(added, 'which would leave behind whatever was written to'),
    ...say(ahead, 'which is older than the unfinished one in'),
  ];
}

const FLAGS = { healthyWhen: '--healthy-when', degradedWhen: '--degraded-when' } as const;

/** The options' health rules, each with its kind in full. It has no member for a flag that was not given. */
export async function healthRulesOf(
  services: Services,
  options: Options,
  clusters: readonly Cluster[],
  headers: readonly DraftHeader[],
): Promise<HealthRules> {
  const resolved: HealthRules = {};
  for (const key of ['healthyWhen', 'degradedWhen'] as const) {
    const given = options[key];
    if (given === undefined) continue;
    for (const rule of given) parseHealthRule(rule, FLAGS[key]);
    const rules = await withFullKinds(services, given, clusters, headers);
    const idle = rules.find((rule) => !headers.some((one) => one.leftOut === undefined && ruleSelects(rule, one)));
    if (idle !== undefined)
      throw new StatusError(`${FLAGS[key]} ${idle.split(':', 1)[0]} matches no object of the bundle`);
    resolved[key] = rules;
  }
  return resolved;
}

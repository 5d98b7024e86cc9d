// What a hook's record says of its run, and the order of hooks. These functions are pure.
import type { HookIndexEntry, RevisionIndex } from '../../bundles/contents.ts';
import type { HookRun } from '../../inventory/hook-runs.ts';
import type { ObjectRecord } from '../../inventory/records.ts';
import { HOOK_PHASES, type HookPhase } from '../../manifests/hooks.ts';
import { kindId, type Typed } from '../../manifests/manifests.ts';
import { installRankOf } from '../order.ts';
import { stepsOf, type StepOptions } from '../rollout/steps.ts';

/** A hook runs once for each of these, in each cluster. */
export type HookTurn = Pick<HookRun, 'bundle' | 'revision' | 'phase'>;

/** The record's run for this turn. It is `past` if the record has gone on to a later phase or revision. */
export function runAt(record: ObjectRecord | undefined, turn: HookTurn): HookRun | 'past' | undefined {
  const run = record?.bundle === turn.bundle ? record.hookRun : undefined;
  if (run?.bundle !== turn.bundle) return undefined;
  const ahead = run.revision - turn.revision || HOOK_PHASES.indexOf(run.phase) - HOOK_PHASES.indexOf(turn.phase);
  return ahead === 0 ? run : ahead > 0 ? 'past' : undefined;
}

/**
 * The run failed before its object existed, as for a missing value. A cluster that joined after the rollout tries such a
 * hook again, since nothing else would ever get it past it.
 */
export function failedUnstarted({ state, uid, request }: HookRun): boolean {
  return state === 'failed' && uid === undefined && request === undefined;
}

/** Only Jobs and Pods are waited for, as in Helm. A hook of any other kind has succeeded once it is created. */
export function runsToAnEnd(object: Typed): boolean {
  return ['batch/Job', 'Pod'].includes(kindId(object));
}

/**
 * By weight, and then by name, as Helm does. Argo CD puts the kind before the name, and its users rely on that: a Job
 * `migrate` would otherwise wait for ever for its ServiceAccount `migrator`.
 */
export function inRunOrder(hooks: readonly HookIndexEntry[]): HookIndexEntry[] {
  const argoRank = (entry: HookIndexEntry): number => (entry.hook.tool === 'argo' ? installRankOf(entry) : 0);
  return hooks.toSorted(
    (a, b) =>
      a.hook.weight - b.hook.weight ||
      argoRank(a) - argoRank(b) ||
      Number(a.name > b.name) - Number(a.name < b.name) ||
      installRankOf(a) - installRankOf(b),
  );
}

/** Every run of a hook that a revision asks of one cluster, in order. */
export function plannedRuns(index: RevisionIndex, options: StepOptions): { entry: HookIndexEntry; phase: HookPhase }[] {
  return stepsOf(index, options).flatMap((step) =>
    step.kind === 'hooks' ? inRunOrder(step.entries).map((entry) => ({ entry, phase: step.phase })) : [],
  );
}

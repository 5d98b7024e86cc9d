// Sorts what the dry runs found into one list, gravest first. What is the same in several places is one effect.
import type { HookDiff, ObjectDiff } from '../../contract/diff.ts';
import { printReadableJson } from '../../kube/json.ts';
import { counted } from '../format.ts';
import type { DryRun } from './dry-run.ts';

/** Each kind with its tone, gravest first. */
export const EFFECT_TONES = {
  Delete: 'bad',
  Recreate: 'bad',
  Fail: 'bad',
  'Run hook': 'warn',
  Change: 'plain',
  Create: 'good',
  Skip: 'plain',
  'Leave running': 'plain',
} as const;
type EffectKind = keyof typeof EFFECT_TONES;

export interface DryRunEffect extends Pick<ObjectDiff, 'object' | 'before' | 'after'> {
  kind: EffectKind;
  notes: string[];
  places: string[];
}
type FoundEffect = Omit<DryRunEffect, 'places'>;

const KINDS: Record<ObjectDiff['action'] | HookDiff['action'], EffectKind> = {
  delete: 'Delete',
  fail: 'Fail',
  run: 'Run hook',
  patch: 'Change',
  create: 'Create',
  skip: 'Skip',
  keep: 'Leave running',
};

function ofObject({ object, action, recreate, reason, warnings = [], before, after }: ObjectDiff): FoundEffect {
  const notes = [...(reason ? [reason] : []), ...warnings.map((warning) => `warning: ${warning}`)];
  return { kind: recreate ? 'Recreate' : KINDS[action], object, notes, before, after };
}

function ofHook({ object, action, phase, reason, deletesFirst, deletedAfter = [], after }: HookDiff): FoundEffect {
  const notes = [
    `a ${phase} hook`,
    deletesFirst && 'the existing object is deleted first',
    reason,
    deletedAfter.length > 0 && `it is deleted once it has ${deletedAfter.join(' or ')}`,
  ];
  return { kind: KINDS[action], object, notes: notes.flatMap((note) => note || []), after };
}

export function effectsOf(runs: readonly DryRun[]): DryRunEffect[] {
  const effects = new Map<string, DryRunEffect>();
  for (const run of runs) {
    if ('error' in run) continue;
    for (const found of [...run.result.differences.map(ofObject), ...(run.result.hooks ?? []).map(ofHook)]) {
      const key = printReadableJson(found);
      const effect = effects.get(key) ?? { ...found, places: [] };
      effect.places.push(run.place);
      effects.set(key, effect);
    }
  }
  const order = Object.keys(EFFECT_TONES);
  return [...effects.values()].toSorted((a, b) => order.indexOf(a.kind) - order.indexOf(b.kind));
}

/** Counts an object once for each place. */
export function countEffects(effects: readonly DryRunEffect[], ...kinds: string[]): number {
  return effects.reduce((sum, { kind, places }) => sum + (kinds.includes(kind) ? places.length : 0), 0);
}

/** What the user must agree to apart from the action itself: any deletion, and going ahead without a whole preview. */
export function consentsFor(runs: readonly DryRun[]): string[] {
  const hooks = runs.flatMap((run) => ('error' in run ? [] : (run.result.hooks ?? [])));
  const deletions =
    countEffects(effectsOf(runs), 'Delete', 'Recreate') + hooks.filter((one) => one.deletesFirst).length;
  const unseen = runs.filter((run) => 'error' in run).length;
  return [
    ...(deletions > 0 ? [`Delete ${counted(deletions, 'object')}`] : []),
    ...(unseen > 0 ? [`Go ahead, though ${counted(unseen, 'dry run')} failed`] : []),
  ];
}

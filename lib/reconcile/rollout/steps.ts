// This folder takes one cluster through a revision that has `--rollout`. lib/rollouts decides which clusters may start.
import type { HookIndexEntry, IndexEntry, RevisionIndex } from '../../bundles/contents.ts';
import type { HookPhase } from '../../manifests/hooks.ts';
import { defines, kindId } from '../../manifests/manifests.ts';

export type RolloutStep = { name: string } & (
  | { kind: 'write'; entries: IndexEntry[] }
  | { kind: 'hooks'; phase: HookPhase; entries: HookIndexEntry[] }
  /** Waits until these objects are healthy. */
  | { kind: 'gate'; entries: IndexEntry[] }
);

export interface StepOptions {
  /** The cluster has never had the whole bundle, so Helm's install hooks run and not its upgrade hooks. */
  install?: boolean | undefined;
  /** See `Desired.atOnce`. */
  atOnce?: boolean | undefined;
}

/**
 * The steps of a revision, in order. Pruning follows the last.
 *
 *   pre hooks ─▶ write wave -1 ─▶ its Sync hooks ─▶ gate ─▶ write wave 0 ─▶ its Sync hooks ─▶ gate ─▶ post hooks
 *
 * A rollback runs no hooks and has only one gate, at the end: a broken wave must not keep the later ones from going back.
 */
export function stepsOf({ entries, hooks: allHooks }: RevisionIndex, options: StepOptions): RolloutStep[] {
  const { install } = options;
  // A cluster that joins after a rollback has nothing to go back from, and needs the hooks and the order.
  const atOnce = options.atOnce && !install;
  const hooksIn = (phase: HookPhase): HookIndexEntry[] =>
    atOnce ? [] : allHooks.filter(({ hook }) => (install ? hook.install : hook.upgrade).includes(phase));
  const [pre, sync] = [hooksIn('pre'), hooksIn('sync')];
  const first = neededEarly(entries, [
    ...pre.map((entry) => ({ entry, wave: -Infinity })),
    ...[...entries, ...sync].map((entry) => ({ entry, wave: waveOf(entry) })),
  ]);
  const byWave = new Map<number, IndexEntry[]>(sync.map((hook) => [waveOf(hook), []]));
  for (const entry of entries.filter((one) => !first.has(one))) {
    if (!byWave.has(waveOf(entry))) byWave.set(waveOf(entry), []);
    byWave.get(waveOf(entry))?.push(entry);
  }

  const steps: RolloutStep[] = [
    { kind: 'write', name: 'namespaces and CRDs', entries: [...first] },
    { kind: 'gate', name: 'namespaces and CRDs', entries: atOnce ? [] : [...first] },
    { kind: 'hooks', name: 'pre hooks', phase: 'pre', entries: pre },
    ...[...byWave]
      .sort(([a], [b]) => a - b)
      .flatMap(([wave, members]): RolloutStep[] => [
        { kind: 'write', name: `wave ${wave}`, entries: members },
        { kind: 'hooks', name: `wave ${wave}`, phase: 'sync', entries: sync.filter((one) => waveOf(one) === wave) },
        { kind: 'gate', name: `wave ${wave}`, entries: atOnce ? [] : members },
      ]),
    { kind: 'gate', name: 'all waves', entries: atOnce ? [...entries] : [] },
    { kind: 'hooks', name: 'post hooks', phase: 'post', entries: hooksIn('post') },
  ];
  return steps.filter((step) => step.entries.length > 0);
}

export function waveOf({ wave = 0 }: Pick<IndexEntry, 'wave'>): number {
  return wave;
}

/** The Namespaces and CRDs that a hook or an earlier wave cannot exist without. Argo CD moves those to the front too. */
function neededEarly(
  entries: readonly IndexEntry[],
  users: readonly { entry: IndexEntry; wave: number }[],
): Set<IndexEntry> {
  const isNeeded = (entry: IndexEntry, by: (user: IndexEntry) => boolean): boolean =>
    users.some((user) => user.wave < waveOf(entry) && by(user.entry));
  return new Set(
    entries.filter((entry) =>
      kindId(entry) === 'Namespace'
        ? isNeeded(entry, ({ namespace }) => namespace === entry.name)
        : entry.defines?.kind !== undefined && isNeeded(entry, (user) => defines(entry, user)),
    ),
  );
}

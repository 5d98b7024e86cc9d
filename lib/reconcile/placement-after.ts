// What a check's result changes in the placement. These functions are pure, since they run again after a write conflict.
import type { Placement, Progress } from '../inventory/placements.ts';
import type { CheckMessage } from '../work/reconcile.ts';
import type { CheckResult } from './apply-and-prune.ts';
import { laterProgress, withHoldups } from './rollout/progress.ts';

interface EndedCheck {
  result: Exclude<CheckResult, { kind: 'superseded' }>;
  message: CheckMessage;
  revision: number;
  isDeletion: boolean;
  askedAt: number | undefined;
  startedAt: number;
  checkedAt: number;
}

export function progressAfter(
  stored: Progress,
  { result, revision, startedAt, checkedAt }: EndedCheck,
): Progress | undefined {
  // Another worker found something wrong while this check ran, and may have seen the newer state.
  const isContradicted =
    stored.done && stored.holdups.length > 0 && stored.seenAt > startedAt && stored.seenAt <= checkedAt;
  if (result.kind !== 'failed')
    return isContradicted && stored.revision === revision ? stored : laterProgress(stored, result.progress);
  if (stored.revision !== revision) return stored;
  return withHoldups(stored, [{ health: 'Unknown', reason: result.problem }], checkedAt);
}

export function placementAfter(current: Placement, check: EndedCheck): Partial<Placement> {
  const { result, message, revision, askedAt, startedAt, checkedAt } = check;
  const answered = Math.max(current.answered ?? 0, askedAt ?? 0, message.askedAt ?? 0);
  const went = { checkedAt, ...(message.resume === undefined && { startedAt }), problem: undefined };
  switch (result.kind) {
    case 'failed':
      // A failed check must not make a scheduled one redundant, so `startedAt` is not set.
      return { checkedAt, problem: result.problem, answered };
    case 'interrupted':
    case 'compared':
      return went;
    case 'waiting':
      return { ...went, answered };
    case 'released':
      return { ...went, askedAt: undefined, leftAt: checkedAt, revision: current.revision ?? current.finished };
    case 'finished': {
      const hasNews = current.finished !== revision || askedAt !== undefined;
      return {
        ...went,
        finished: revision,
        uninstalled: check.isDeletion || undefined,
        answered,
        askedAt: undefined,
        pruned: hasNews ? result.pruned : current.pruned,
      };
    }
  }
}

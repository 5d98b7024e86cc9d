import { Option } from 'commander';
import { StatusError } from '../../common/errors.ts';
import type { Preview, PruneLimit } from '../../contract/bundles.ts';
import { confirm, findTerminal } from './confirm.ts';
import { describeEnding } from './notices.ts';

export interface GuardFlags {
  maxPrune?: PruneLimit;
  timeout: number;
}

/** A prune needs confirmation if it deletes more than five objects and also more than half of the bundle. */
export const LARGE_PRUNE = { objects: 5, percent: 50 };

export function maxPruneOption(): Option {
  const description = "refuse if more than N objects, or P% of the bundle's, would be deleted in a cluster";
  return new Option('--max-prune <limit>', description).argParser(parsePruneLimit);
}

function parsePruneLimit(text: string): PruneLimit {
  if (/^\d{1,9}$/.test(text)) return { objects: Number(text) };
  const percent = /^\d{1,3}(\.\d{1,6})?%$/.test(text) ? Number.parseFloat(text) : Infinity;
  if (percent <= 100) return { percent };
  throw new StatusError('--max-prune takes a number of objects, such as 10, or a share from 0% to 100%');
}

/** Returns a parser for a flag that takes a revision number. */
export function revisionNumber(flag: string, least: 0 | 1 = 1): (text: string) => number {
  return (text) => {
    if (/^(0|[1-9]\d{0,8})$/.test(text) && Number(text) >= least) return Number(text);
    throw new StatusError(
      `${flag} takes the number of a revision${least === 0 ? ', or 0 for none' : ''}: see "tidemark revisions"`,
    );
  };
}

/** The confirmation prompt for a large prune. It is used on a terminal when `--max-prune` is not given. */
export interface PruneQuestion {
  /** This is sent with the plan request. The server reports the prunes that exceed it. */
  reportPrune: PruneLimit;
  /**
   * Prompts if the plan has a large prune. Returns the limit to commit with, so that no more is deleted than the user
   * agreed to.
   */
  ask: (plan: Preview) => Promise<PruneLimit>;
}

export function pruneQuestion({ maxPrune, timeout }: GuardFlags, readsStdin: boolean): PruneQuestion | undefined {
  const terminal = maxPrune === undefined ? findTerminal(readsStdin) : undefined;
  if (terminal === undefined) return undefined;
  const ask = async ({ ends, prunes }: Preview): Promise<PruneLimit> => {
    if (prunes.length === 0) return LARGE_PRUNE;
    const lines = [...ends.map(describeEnding), ...prunes.map(({ message }) => `It would delete ${message}`)];
    if (!(await confirm(terminal, lines, 'Delete them?', timeout))) {
      throw new StatusError(
        'the prune was not confirmed, and nothing was stored. With --max-prune there is no question',
      );
    }
    return { ...LARGE_PRUNE, objects: Math.max(...prunes.map(({ count }) => count)) };
  };
  return { reportPrune: LARGE_PRUNE, ask };
}

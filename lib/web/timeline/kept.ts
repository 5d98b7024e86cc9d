// Keeps the chart on screen while a refresh is under way, and after one has failed.
import { useRef } from 'preact/hooks';
import { covers } from './coverage.ts';
import { subjectOf, type ChangesRequest, type Pages } from './load.ts';
import type { TimeRange } from './range.ts';

export interface ShownChanges {
  pages: Pages;
  range: TimeRange;
}

interface KeptChanges extends ShownChanges {
  request: ChangesRequest;
  words: string;
}

/**
 * Returns `latest` once it has loaded. Until then, an earlier reply stands in if it is for the same changes: a part of
 * its range, or a range in the same `words`, such as "1h". In that case the earlier range is drawn too.
 */
export function useKept(request: ChangesRequest | undefined, words: string, latest: ShownChanges): ShownChanges {
  const last = useRef<KeptChanges | undefined>(undefined);
  if (request === undefined) return latest;
  if (latest.pages.state === 'whole' || latest.pages.state === 'cut') {
    last.current = { ...latest, request, words };
    return latest;
  }
  const kept = last.current;
  if (kept === undefined || subjectOf(kept.request) !== subjectOf(request)) return latest;
  if (kept.words === words) return kept;
  const hasRange = kept.pages.state === 'whole' && covers(kept.request, kept.pages.askedAt ?? 0, request);
  return hasRange && latest.pages.state === 'failed' ? { pages: kept.pages, range: latest.range } : latest;
}

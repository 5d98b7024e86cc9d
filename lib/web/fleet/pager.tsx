import type { VNode } from 'preact';
import { IconButton } from '../icons.tsx';
import { usePageNumber } from './place.ts';

/** Cuts a list into pages. It returns the current page, and a control that says how many items there are in all. */
export function usePaged<T>(noun: string, items: readonly T[], size: number): [shown: T[], pager: VNode | null] {
  const [wanted, turnTo] = usePageNumber(noun);
  const last = Math.max(0, Math.ceil(items.length / size) - 1);
  const page = Math.min(wanted, last);
  const shown = items.slice(page * size, (page + 1) * size);
  const pager = (
    <div class="pager">
      <span class="muted" aria-live="polite">
        {page * size + 1}–{page * size + shown.length} of {items.length} {noun}
      </span>
      <div class="joined">
        <IconButton icon="earlier" label={`Previous ${noun}`} onClick={page > 0 ? () => turnTo(page - 1) : undefined} />
        <IconButton icon="later" label={`Next ${noun}`} onClick={page < last ? () => turnTo(page + 1) : undefined} />
      </div>
    </div>
  );
  return [shown, last > 0 ? pager : null];
}

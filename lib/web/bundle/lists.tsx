import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { counted } from '../format.ts';

const MORE_AT_ONCE = 200;

interface CutProps<T> {
  items: readonly T[];
  most: number;
  noun: string;
  class?: string;
  /** Renders one `li`. */
  children: (item: T) => VNode;
}

/** Shows the first items of a list, says how many more there are, and shows those on request. */
export function Cut<T>({ items, most, noun, class: className, children }: CutProps<T>): VNode | null {
  const [more, setMore] = useState(0);
  const hidden = items.length - most - more;
  if (items.length === 0) return null;
  return (
    <>
      <ul class={className}>{items.slice(0, most + more).map(children)}</ul>
      {items.length > most && (
        <button type="button" class="link rest" onClick={() => setMore(hidden > 0 ? more + MORE_AT_ONCE : 0)}>
          {hidden > 0 ? counted(hidden, `more ${noun}`) : 'Show fewer'}
        </button>
      )}
    </>
  );
}

interface FoldedProps {
  title: ComponentChildren;
  /** It follows this until the user opens or closes it. */
  isOpen?: boolean;
  children: ComponentChildren;
}

/** A disclosure that renders its content only while it is open. */
export function Folded({ title, isOpen = false, children }: FoldedProps): VNode {
  const [chosen, setChosen] = useState<boolean>();
  const open = chosen ?? isOpen;
  return (
    <details
      class="folded"
      open={open}
      onToggle={({ currentTarget }) => currentTarget.open !== open && setChosen(!open)}
    >
      <summary>{title}</summary>
      {open && children}
    </details>
  );
}

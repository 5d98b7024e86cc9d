// Keeps the reader's place in the browser's history entry, so that Back returns to the same pages and the same link.
import type { RefObject } from 'preact';
import { useEffect, useState } from 'preact/hooks';

interface KeptPlace {
  pages?: Record<string, number>;
  /** The link that was followed: its address, which of the links with that address it is, and its height on screen. */
  link?: { href: string; index: number; top: number };
}

function kept(): KeptPlace {
  return (history.state as KeptPlace | null) ?? {};
}

function keep(change: KeptPlace): void {
  history.replaceState({ ...kept(), ...change }, '');
}

export function usePageNumber(name: string): [number, (page: number) => void] {
  const [page, setPage] = useState(kept().pages?.[name] ?? 0);
  const turnTo = (next: number): void => {
    keep({ pages: { ...kept().pages, [name]: next } });
    setPage(next);
  };
  return [page, turnTo];
}

export function hasKeptLink(): boolean {
  return kept().link !== undefined;
}

function linksTo(within: Element, href: string): HTMLAnchorElement[] {
  return [...within.querySelectorAll('a')].filter(({ hash }) => hash === href);
}

/** Notes each link that is followed from `main`, and puts the focus back on it once the view is drawn again. */
export function useKeptLink(main: RefObject<HTMLElement | null>, isDrawn: boolean): void {
  useEffect(() => {
    const within = main.current;
    if (within === null || !isDrawn) return undefined;
    const { link } = kept();
    const found = link && linksTo(within, link.href)[link.index];
    if (found) {
      found.focus();
      scrollBy(0, found.getBoundingClientRect().top - link.top);
    }
    const note = ({ target }: MouseEvent): void => {
      const anchor = target instanceof Element ? target.closest('a') : null;
      if (anchor === null) return;
      const index = linksTo(within, anchor.hash).indexOf(anchor);
      keep({ link: { href: anchor.hash, index, top: anchor.getBoundingClientRect().top } });
    };
    within.addEventListener('click', note);
    return () => within.removeEventListener('click', note);
  }, [isDrawn]);
}

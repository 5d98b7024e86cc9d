// The page keeps its whole state in the URL's hash, which the browser never sends to a server.
import { useEffect, useLayoutEffect, useState } from 'preact/hooks';

const KEYS = [
  'view',
  'bundle',
  'filter',
  'cluster',
  'since',
  'until',
  'namespace',
  'kind',
  'name',
  'manager',
  'user',
  'include',
  'change',
  'tab',
  'from',
  'to',
] as const;

export type PageState = Partial<Record<(typeof KEYS)[number], string>>;

function currentView(): PageState {
  const params = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(KEYS.map((key) => [key, params.get(key) || undefined]));
}

export function hashOf(view: PageState): string {
  const pairs = KEYS.flatMap((key) => (view[key] ? [[key, view[key]]] : []));
  // Slashes, colons and commas are safe in a hash, and a link is easier to read with them unescaped.
  return `#${new URLSearchParams(pairs).toString().replace(/%(2F|3A|2C)/g, decodeURIComponent)}`;
}

/** Changes a part of the page's state. With `replace`, it adds no entry to the browser's history. */
export function go(change: PageState, how: 'push' | 'replace' = 'push'): void {
  const hash = hashOf({ ...currentView(), ...change });
  if (how === 'push') location.hash = hash;
  else location.replace(hash);
}

export function useView(): PageState {
  const [view, setView] = useState(currentView);
  useEffect(() => {
    const update = (): void => setView(currentView());
    addEventListener('hashchange', update);
    update();
    return () => removeEventListener('hashchange', update);
  }, []);
  // A change of hash keeps the window's scroll position, which means nothing in another view.
  useLayoutEffect(() => {
    scrollTo(0, 0);
  }, [view.view]);
  return view;
}

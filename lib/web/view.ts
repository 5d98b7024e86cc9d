// All that a view shows is in the URL's hash, which the browser sends to no server.
import { useEffect, useState } from 'preact/hooks';

const KEYS = [
  'view',
  'bundle',
  'cluster',
  'since',
  'until',
  'namespace',
  'kind',
  'name',
  'manager',
  'include',
  'change',
  'tab',
] as const;

export type PageState = Partial<Record<(typeof KEYS)[number], string>>;

function currentView(): PageState {
  const params = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(KEYS.map((key) => [key, params.get(key) || undefined]));
}

export function hashOf(view: PageState): string {
  const pairs = KEYS.flatMap((key) => (view[key] ? [[key, view[key]]] : []));
  // These are safe in a hash, and a link reads better with them.
  return `#${new URLSearchParams(pairs).toString().replace(/%(2F|3A|2C)/g, decodeURIComponent)}`;
}

/** Changes a part of the view. With `replace`, Back skips the view that is left. */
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
  return view;
}

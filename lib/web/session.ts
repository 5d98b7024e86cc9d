// The token is kept in session storage, so it lasts as long as the tab.
import { useLayoutEffect, useState } from 'preact/hooks';

export interface SignIn {
  token?: string;
  /** The reason why the user was signed out. */
  ended?: string;
}

const KEY = 'tidemark-token';
let session: SignIn = { token: withStorage((storage) => storage.getItem(KEY)) ?? undefined };
const listeners: ((session: SignIn) => void)[] = [];

/** Whether `tidemark ui` serves the page. Tidemark itself speaks only HTTPS. */
export const isProxied = location.protocol === 'http:';

export function onSessionChange(listener: (session: SignIn) => void): void {
  listeners.push(listener);
}

/** A browser that blocks storage throws. The token then lasts until a reload. */
function withStorage<T>(use: (storage: Storage) => T): T | undefined {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

export function currentToken(): string | undefined {
  return session.token;
}

/** Takes a token, or a whole link from `tidemark ui`. */
export function signIn(text: string): void {
  const token = (/[#&]token=([^&]*)/.exec(text)?.[1] ?? text).trim();
  if (!/^[\x21-\x7e]{1,200}$/.test(token)) return signOut('that is not a token');
  withStorage((storage) => storage.setItem(KEY, token));
  session = { token };
  for (const listener of listeners) listener(session);
}

export function signOut(ended?: string): void {
  withStorage((storage) => storage.removeItem(KEY));
  session = { ended };
  for (const listener of listeners) listener(session);
}

function takeTokenFromUrl(): void {
  const params = new URLSearchParams(location.hash.slice(1));
  const token = params.get('token');
  if (token === null) return;
  params.delete('token');
  history.replaceState(null, '', `#${params.toString()}`);
  signIn(token);
}

takeTokenFromUrl();
addEventListener('hashchange', takeTokenFromUrl);

export function useSession(): SignIn {
  const [state, setState] = useState(session);
  useLayoutEffect(() => onSessionChange(setState), []);
  return state;
}

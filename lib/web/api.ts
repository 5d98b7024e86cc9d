import { useEffect, useState } from 'preact/hooks';
import { messageOf } from '../common/errors.ts';
import { MINUTE } from '../common/time.ts';
import { parseJson, textIn } from '../kube/json.ts';
import { currentToken, signOut } from './session.ts';

export type SearchParameters = Record<string, string | undefined>;

const TIMEOUT = 2 * MINUTE;
let endpoint: string | null = null;

/** Returns the page's address for sharing. Behind `tidemark ui`, the proxy gives the real endpoint in a header. */
export function sharedAddress(): string {
  return endpoint === null ? `${location.origin}${location.pathname}` : `${endpoint}/`;
}

export function urlOf(segments: readonly string[], query: SearchParameters = {}): string {
  const given = Object.entries(query).filter((pair): pair is [string, string] => Boolean(pair[1]));
  return `v1/${segments.map(encodeURIComponent).join('/')}?${new URLSearchParams(given).toString()}`;
}

export async function get<T>(url: string, signal: AbortSignal): Promise<T> {
  const token = currentToken();
  const timeout = AbortSignal.timeout(TIMEOUT);
  let reply: Response;
  let text: string;
  try {
    const headers = { authorization: `Bearer ${token}` };
    reply = await fetch(url, { headers, signal: AbortSignal.any([signal, timeout]) });
    text = await reply.text();
  } catch {
    throw new Error(timeout.aborted ? 'Tidemark did not answer in time' : `cannot reach Tidemark at ${location.host}`);
  }
  endpoint = reply.headers.get('tidemark-endpoint') ?? endpoint;
  if (reply.ok) return parseJson(text) as T;
  const message = statusMessage(text) ?? `the server answered HTTP ${reply.status}`;
  if (reply.status === 401 && token === currentToken()) signOut(message);
  throw new Error(message);
}

function statusMessage(text: string): string | undefined {
  try {
    return textIn(parseJson(text), 'message');
  } catch {
    return undefined;
  }
}

export interface Fetched<T> {
  data?: T;
  error?: string;
  /** The time at which the data arrived. */
  at?: number;
  reload: () => void;
}

/**
 * Fetches a URL. While it loads, there is neither `data` nor `error`. Changing `round` fetches again, and keeps the old
 * data until the new data arrives.
 */
export function useGet<T>(url: string, round: number = 0): Fetched<T> {
  const [state, setState] = useState<Omit<Fetched<T>, 'reload'> & { url?: string }>({});
  const [attempt, setAttempt] = useState(0);
  useEffect(() => {
    const unmounted = new AbortController();
    get<T>(url, unmounted.signal).then(
      (data) => unmounted.signal.aborted || setState({ url, data, at: Date.now() }),
      (error: unknown) => unmounted.signal.aborted || setState({ url, error: messageOf(error) }),
    );
    return () => unmounted.abort();
  }, [url, round, attempt]);
  const reload = (): void => {
    setState({});
    setAttempt(attempt + 1);
  };
  return state.url === url ? { ...state, reload } : { reload };
}

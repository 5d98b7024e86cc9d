// Every request of the page goes through here, and so does every rule about refreshing.
import { QueryClient, useQuery } from '@tanstack/preact-query';
import { OUTCOME_UNKNOWN, StatusError } from '../common/errors.ts';
import { MINUTE, SECOND } from '../common/time.ts';
import { parseJson, textIn } from '../kube/json.ts';
import { currentToken, isProxied, onSessionChange, signOut } from './session.ts';

export type SearchParameters = Record<string, string | undefined>;

const TIMEOUT = 2 * MINUTE;
const RETRY_EVERY = 10 * SECOND;
let endpoint: string | null = null;

export const cache = new QueryClient({
  defaultOptions: {
    queries: {
      // A failure is shown at once. The next refresh is the retry.
      retry: false,
      // 127.0.0.1 answers even when the browser believes that it is offline.
      networkMode: 'always',
      // Sharing copies objects key by key, and a cluster's object can have the key `__proto__`.
      structuralSharing: false,
    },
  },
});
cache.mount();
onSessionChange(() => cache.clear());

/** Returns the page's address for sharing. Behind `tidemark ui`, the proxy gives the real endpoint in a header. */
export function sharedAddress(): string {
  return endpoint === null ? `${location.origin}${location.pathname}` : `${endpoint}/`;
}

export function urlOf(segments: readonly string[], query: SearchParameters = {}): string {
  const given = Object.entries(query).filter((pair): pair is [string, string] => Boolean(pair[1]));
  return `v1/${segments.map(encodeURIComponent).join('/')}?${new URLSearchParams(given).toString()}`;
}

async function send<T>(method: string, url: string, body?: unknown, signal?: AbortSignal): Promise<T> {
  const token = currentToken();
  const timeout = AbortSignal.timeout(TIMEOUT);
  let reply: Response;
  let text: string;
  try {
    reply = await fetch(url, {
      method,
      headers: {
        authorization: `Bearer ${token}`,
        ...(method === 'GET' ? {} : { 'content-type': 'application/json' }),
      },
      body: body === undefined ? undefined : JSON.stringify(body),
      // Under the page's own policy, `no-referrer`, a browser may send a write with `Origin: null`.
      referrerPolicy: 'same-origin',
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
    text = await reply.text();
  } catch {
    const hint = isProxied ? ': "tidemark ui" may have been stopped' : '';
    const cause = timeout.aborted
      ? 'Tidemark did not answer in time'
      : `cannot reach Tidemark at ${location.host}${hint}`;
    throw new StatusError(cause, 503);
  }
  endpoint = reply.headers.get('tidemark-endpoint') ?? endpoint;
  if (reply.ok) return parseJson(text) as T;
  const message = statusMessage(text) ?? `the server answered HTTP ${reply.status}`;
  if (reply.status === 401 && token === currentToken()) signOut(message);
  throw new StatusError(message, reply.status);
}

function statusMessage(text: string): string | undefined {
  try {
    return textIn(parseJson(text), 'message');
  } catch {
    return undefined;
  }
}

/** Makes one GET, past the cache. It throws a `StatusError`. */
export function get<T>(url: string, signal: AbortSignal): Promise<T> {
  return send('GET', url, undefined, signal);
}

/** Sends a write once, and throws a `StatusError` if it fails. Either way, all that is on screen is fetched again. */
export function write<T>(method: 'POST' | 'PUT' | 'DELETE', url: string, body?: unknown): Promise<T> {
  const explain = (error: unknown): never => {
    // Only a refusal is sure to have changed nothing. The proxy of `tidemark ui` may have said so already.
    if (!(error instanceof StatusError) || error.code < 500 || error.message.endsWith(OUTCOME_UNKNOWN)) throw error;
    throw new StatusError(`${error.message}. ${OUTCOME_UNKNOWN}`, error.code);
  };
  return send<T>(method, url, body).catch(explain).finally(refreshAll);
}

/** Asks what a write would do. It throws a `StatusError`. */
export function postDryRun<T>(url: string, body: unknown): Promise<T> {
  return send('POST', url, body);
}

/** Fetches again what every `useGet` on screen shows. */
export function refreshAll(): void {
  void cache.invalidateQueries();
}

export interface Fetched<T> {
  /** The last reply. It stays when a refresh fails. */
  data?: T;
  /** Why the last request failed. */
  error?: string;
  /** The last request got a 404. */
  isGone?: boolean;
  /** The time at which the data arrived. */
  at?: number;
  /** The refresh period, if there is one. */
  every?: number;
  isBusy: boolean;
  reload: () => void;
}

/** How to fetch what takes several requests. The URL then only names it in the cache. */
interface InParts<T> {
  /** It passes to `show` what it has so far, which is used unless a whole result is there already. */
  read: (signal: AbortSignal, show: (part: T) => void) => Promise<T>;
  isWhole: (data: T) => boolean;
}

function readParts<T>(url: string | undefined, { read, isWhole }: InParts<T>, signal: AbortSignal): Promise<T> {
  return read(signal, (part) => {
    const shown = cache.getQueryData<T>([url]);
    if (!signal.aborted && (shown === undefined || !isWhole(shown))) cache.setQueryData<T>([url], part);
  });
}

/**
 * Fetches a URL, and again each `every` milliseconds while the tab is visible, whatever the last answer was. Without
 * `every`, it goes on asking only during an outage. Without a URL, it asks for nothing. With `isFixed`,
 * a component that appears later shares the reply, and does not ask again.
 */
export function useGet<T>(
  url: string | undefined,
  { every, isFixed, parts }: { every?: number; isFixed?: boolean; parts?: InParts<T> } = {},
): Fetched<T> {
  const { data, error, dataUpdatedAt, isFetching, refetch } = useQuery<T, StatusError>(
    {
      queryKey: [url],
      queryFn: ({ signal }) => (parts ? readParts(url, parts, signal) : get<T>(url ?? '', signal)),
      staleTime: isFixed ? Infinity : 0,
      enabled: url !== undefined,
      refetchInterval: ({ state }) => {
        const isOutage = state.error !== null && (state.error.code >= 500 || state.error.code === 429);
        return isOutage ? Math.min(every ?? Infinity, RETRY_EVERY) : (every ?? false);
      },
      refetchOnWindowFocus: every !== undefined,
    },
    cache,
  );
  const at = dataUpdatedAt || undefined;
  return {
    data,
    error: error?.message,
    isGone: error?.code === 404,
    at,
    every,
    isBusy: isFetching,
    reload: () => void refetch(),
  };
}

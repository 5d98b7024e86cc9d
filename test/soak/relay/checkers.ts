import type { ProxiedRequest } from '../../support/fault-proxy.ts';
import type { Verdict } from '../checkers.ts';

/** A query parameter, which is different in each request of a worker. */
export const MARK = 'soakMark';
/** A header, which only the relay's client sets. */
export const VIA_RELAY = 'x-soak-relay';

/** A worker's request reaches the API server by the relay, and at most once. The recording only reads, with no mark. */
export function checkRelayed({ method, path, headers }: ProxiedRequest, seen: Set<string>): Verdict | undefined {
  const [place, query] = path.split('?');
  const mark = new URLSearchParams(query).get(MARK);
  if (mark === null && method === 'GET') return undefined;
  if (mark === null || !(VIA_RELAY in headers)) return { wrong: `${method} ${place} did not come through the relay` };
  if (seen.has(mark)) return { wrong: `${method} ${place} was sent twice` };
  seen.add(mark);
  return { fine: method === 'GET' ? 'reads that ran once' : 'writes that ran once' };
}

/** Some callers go on after a 403, so a request that the relay's rules have missed would otherwise not show. */
export function checkNotRefused(logLine: string): Verdict | undefined {
  return logLine.startsWith('refused to relay') ? { wrong: `the forwarder ${logLine}` } : undefined;
}

export function checkNothingLeft(items: number, when: string): Verdict {
  return items === 0 ? { fine: `no item left ${when}` } : { wrong: `${items} of the relay's items are left ${when}` };
}

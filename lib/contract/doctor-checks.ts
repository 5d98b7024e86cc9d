import type { Link, LinkCheck } from './doctor.ts';

export type Finding = Omit<LinkCheck, 'link' | 'cluster'>;

export const LINK_TITLES: Record<Link, string> = {
  url: 'URL',
  token: 'token',
  names: 'odd names',
  table: 'table',
  bucket: 'bucket',
  sync: 'sync queue',
  reconcile: 'reconcile queue',
  compact: 'compact queue',
  bus: 'bus',
  ingest: 'ingest queue',
  repair: 'repair queue',
  notify: 'notify queue',
  forwarder: 'forwarder',
  cluster: 'API server',
  rights: 'rights',
  stamps: 'stamp rights',
};

export function passed(detail: string): Finding {
  return { state: 'OK', detail };
}

export function failed(detail: string, remedy: string): Finding {
  return { state: 'Failed', detail, remedy };
}

export function blockedBy(link: Link): Finding {
  return { state: 'NotChecked', detail: `needs the ${LINK_TITLES[link]}` };
}

export function msSince(start: number): number {
  return Math.round(performance.now() - start);
}

export async function timed<F extends Finding>(link: Link, check: () => Promise<F>): Promise<F & LinkCheck> {
  const start = performance.now();
  const finding = await check();
  return { link, ms: msSince(start), ...finding };
}

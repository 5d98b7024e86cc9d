// Audited writes in the table. The writes of one batch that ended in one minute are one item, so that a batch costs
// about one request, and a reader asks only for the minutes around a change.
import { createHash } from 'node:crypto';
import { chunked, firstOf } from '../common/streams.ts';
import { DAY, MINUTE, rfc3339 } from '../common/time.ts';
import { queryDocs, toItem } from '../store/documents.ts';
import type { Item, Query, Table } from '../store/table.ts';
import type { AuditedWrite } from './events.ts';

/** A write's text is bounded, and this many nearly always fit in an item. */
const WRITES_PER_ITEM = 400;
const MAX_ITEM_BYTES = 300_000;
const MAX_WRITES_PER_MINUTE = 50_000;

function partitionOf(cluster: string): string {
  return `audit#${cluster}`;
}

function minuteOf(time: number): string {
  return rfc3339(time).slice(0, 16);
}

/**
 * An item's key has the hash of its content, so a batch that comes twice is stored once. A write that is dated over a
 * day ahead is left out, since it would outlast the retention. Returns how many were stored.
 */
export async function storeWrites(
  table: Table,
  cluster: string,
  writes: readonly AuditedWrite[],
  now: number,
): Promise<number> {
  const timely = writes.filter(({ end }) => end < now + DAY);
  const items = new Map<string, Item>();
  const add = (minute: string, some: AuditedWrite[]): void => {
    const text = JSON.stringify(some);
    if (Buffer.byteLength(text) > MAX_ITEM_BYTES) {
      for (const half of chunked(some, Math.ceil(some.length / 2))) add(minute, half);
      return;
    }
    const sk = `${minute}#${createHash('sha256').update(text).digest('base64url').slice(0, 22)}`;
    items.set(sk, toItem({ pk: partitionOf(cluster), sk }, some));
  };
  const byMinute = new Map<string, AuditedWrite[]>();
  for (const write of timely) {
    const minute = minuteOf(write.end);
    if (byMinute.get(minute)?.push(write) === undefined) byMinute.set(minute, [write]);
  }
  for (const [minute, all] of byMinute) for (const some of chunked(all, WRITES_PER_ITEM)) add(minute, some);
  await table.putMany([...items.values()]);
  return timely.length;
}

/** The start of the first minute that has a write, or undefined if the cluster has no audit source. */
export async function auditedSince(table: Table, cluster: string): Promise<number | undefined> {
  const first = await firstOf(table.query({ pk: partitionOf(cluster), pageSize: 1, only: ['format'] }));
  return first && Date.parse(`${first.sk.split('#')[0]}:00Z`);
}

/** The writes that ended in a minute, counted from 1970. Undefined if there are too many to hold. */
export async function writesInMinute(
  table: Table,
  cluster: string,
  minute: number,
): Promise<AuditedWrite[] | undefined> {
  const writes: AuditedWrite[] = [];
  const query = { pk: partitionOf(cluster), prefix: `${minuteOf(minute * MINUTE)}#` };
  for await (const { value } of queryDocs<AuditedWrite[]>(table, query)) {
    if (writes.push(...value) > MAX_WRITES_PER_MINUTE) return undefined;
  }
  return writes;
}

/** A query for the minutes that ended before `time`. With no time it finds all. */
export function expiredAudit(cluster: string, time?: number): Query {
  return { pk: partitionOf(cluster), ...(time === undefined ? {} : { to: minuteOf(Math.max(time, 0)) }) };
}

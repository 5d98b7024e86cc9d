import { rfc3339 } from '../common/time.ts';
import type { WriteRecord } from '../contract/status.ts';
import { padVersion } from '../kube/version.ts';
import { queryDocs, toItem } from '../store/documents.ts';
import type { Query, Table } from '../store/table.ts';

function partitionOf(cluster: string): string {
  return `repairs#${cluster}`;
}

function dayOf(time: number): string {
  return rfc3339(time).slice(0, 10);
}

/**
 * Notes why Tidemark wrote a version, so that `changes` can show it. Keys start with the day, so that expiry is one
 * range.
 */
export async function noteWrite(table: Table, cluster: string, id: string, write: WriteRecord): Promise<void> {
  const sk = `${dayOf(write.at)}#${id}#${padVersion(write.writtenVersion)}`;
  await table.put(toItem({ pk: partitionOf(cluster), sk }, write));
}

/** The writes of one day to the objects whose id starts with `prefix`, each with that id. */
export async function* writesOn(
  table: Table,
  cluster: string,
  time: number,
  prefix: string,
): AsyncGenerator<[string, WriteRecord]> {
  const day = `${dayOf(time)}#`;
  for await (const { key, value } of queryDocs<WriteRecord>(table, {
    pk: partitionOf(cluster),
    prefix: day + prefix,
  })) {
    yield [key.sk.slice(day.length, key.sk.lastIndexOf('#')), value];
  }
}

/** A query for the writes of the days that ended before `time`. With no time it finds all. */
export function expiredWrites(cluster: string, time?: number): Query {
  return { pk: partitionOf(cluster), ...(time === undefined ? {} : { to: dayOf(time) }) };
}

import { backoff, sleep } from '../common/wait.ts';
import { parseJson, printReadableJson } from '../kube/json.ts';
import { checkFormat, CODEC, compress, decompress, FORMAT } from '../wire/format.ts';
import { IS_NEW, type Condition, type Item, type Key, type Query, type Table } from './table.ts';

/**
 * A small mutable JSON record. `serial` works like a resourceVersion: it changes with each write, and the next write is
 * conditional on it.
 */
export interface Doc<T> {
  key: Key;
  value: T;
  serial: string;
}

// Small values are not compressed. Within one write unit that costs nothing, and they can be read in the AWS console.
const PLAIN_BYTES = 700;
const MAX_STORED_BYTES = 380_000;
const MAX_ATTEMPTS = 12;

/** Only Tidemark writes documents, so this checks the format number and does not validate the value. */
export function toDoc<T>(item: Item): Doc<T> {
  const { pk, sk, format, json, serial } = item;
  checkFormat(format, `the item ${pk} ${sk}`);
  const value = parseJson(Buffer.isBuffer(json) ? decompress(json) : String(json)) as T;
  return { key: { pk, sk }, value, serial: String(serial) };
}

export function toItem(key: Key, value: unknown): Item & { serial: string } {
  const text = printReadableJson(value);
  const json = Buffer.byteLength(text) > PLAIN_BYTES ? compress(Buffer.from(text)) : text;
  if (json.length > MAX_STORED_BYTES) throw new Error(`the item ${key.pk} ${key.sk} is too large: store it as a blob`);
  const codec = typeof json === 'string' ? undefined : CODEC;
  return { pk: key.pk, sk: key.sk, format: FORMAT, codec, json, serial: crypto.randomUUID().slice(-12) };
}

export async function readDoc<T>(table: Table, key: Key): Promise<Doc<T> | undefined> {
  const item = await table.get(key);
  return item && toDoc<T>(item);
}

export async function* queryDocs<T>(table: Table, query: Query): AsyncGenerator<Doc<T>> {
  for await (const item of table.query(query)) yield toDoc<T>(item);
}

/** Replaces `seen`, or creates the document if `seen` is undefined. Returns undefined if another writer came first. */
export async function writeDoc<T>(
  table: Table,
  key: Key,
  value: T,
  seen: Pick<Doc<T>, 'serial'> | undefined,
): Promise<Doc<T> | undefined> {
  const item = toItem(key, value);
  const unchanged: Condition = seen === undefined ? IS_NEW : { equals: ['serial', seen.serial] };
  // The SDK retries a write whose reply was lost. That retry finds our own serial, which must not count as a conflict.
  const resent: Condition = { equals: ['serial', item.serial] };
  return (await table.put(item, { any: [unchanged, resent] })) ? { key, value, serial: item.serial } : undefined;
}

/** Returns false if the document has changed since it was read. */
export async function deleteDoc(table: Table, seen: Doc<unknown>): Promise<boolean> {
  return table.delete(seen.key, { any: [{ equals: ['serial', seen.serial] }, IS_NEW] });
}

/**
 * Reads, changes and writes a document, and retries on a conflict, like client-go's RetryOnConflict. To write nothing,
 * `change` returns its argument or undefined.
 */
export async function changeDoc<T, Next extends T | undefined = T>(
  table: Table,
  key: Key,
  change: (current: T | undefined) => Next | Promise<Next>,
): Promise<Next> {
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const seen = await readDoc<T>(table, key);
    const next = await change(seen?.value);
    if (next === undefined || next === seen?.value || (await writeDoc<T>(table, key, next, seen))) return next;
    await sleep(backoff(attempt, 5, 500));
  }
  throw new Error(`the item ${key.pk} ${key.sk} changed ${MAX_ATTEMPTS} times while it was being written`);
}

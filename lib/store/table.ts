// lib/store has the interfaces to the table, its bucket, the queues and the encryption keys, and the documents and blobs
// that are built on the table. lib/aws and lib/local implement the interfaces. It may import common, kube and wire.
import type { HasTime } from '../common/deadline.ts';
import type { Bucket } from './bucket.ts';

export type Key = { pk: string; sk: string };
export type Item = Key & Attributes;

export interface Query {
  pk: string;
  /** Returns only sort keys that start with this. `from` and `to` are whole sort keys, and narrow the range further. */
  prefix?: string;
  /** The range includes both `from` and `to`. */
  from?: string;
  to?: string;
  descending?: boolean;
  /** The number of items in each request. It is not a limit: the iteration goes on until the caller stops. */
  pageSize?: number;
  /** Returns only the key and these attributes. This saves bytes, but not read units. */
  only?: string[];
}

/** This character sorts after any text in a key. */
export const LAST = '\u{10FFFF}';

/** The condition for creating an item. */
export const IS_NEW: Condition = { absent: 'pk' };

export type Value = string | number | boolean | Buffer;
export type Attributes = Record<string, Value | undefined>;

export type Condition =
  | { absent: string }
  | { present: string }
  | { equals: [name: string, value: Value] }
  | { below: [name: string, value: Value] }
  | { all: Condition[] }
  | { any: Condition[] };

export interface ItemUpdate {
  /** `undefined` removes the attribute. */
  set?: Attributes;
  add?: Record<string, number>;
}

/**
 * The one table, in which everything is stored or pointed to. Every read is consistent.
 *
 * A write returns false, and does not throw, when its condition fails. The AWS SDK retries a call whose reply was lost,
 * so false can also mean that an earlier attempt of the same call took effect.
 */
export interface Table {
  /** Holds the large bytes that items of this table point to. */
  readonly bucket: Bucket;
  get(key: Key): Promise<Item | undefined>;
  /** Returns the items that exist, in no particular order. The keys must be distinct. */
  getMany(keys: readonly Key[]): Promise<Item[]>;
  query(query: Query): AsyncGenerator<Item>;
  put(item: Item, condition?: Condition): Promise<boolean>;
  /** Returns the item after the change, or undefined if the condition failed. */
  update(key: Key, changes: ItemUpdate, condition?: Condition): Promise<Item | undefined>;
  delete(key: Key, condition?: Condition): Promise<boolean>;
  /** This is not atomic: a crash can leave some items written. The keys must be distinct. */
  putMany(items: readonly Item[]): Promise<void>;
  deleteMany(keys: readonly Key[]): Promise<void>;
  /** Deletes what the query finds, and returns how many items that was. */
  deleteAll(query: Query): Promise<number>;
  /**
   * Deletes what the query finds until the time is up, and spares the items that `keep` accepts. Each call makes some
   * progress. `stoppedAt` is the sort key to continue from, and is absent when nothing is left.
   */
  deleteWhile(
    hasTime: HasTime,
    query: Query,
    keep?: (item: Item) => boolean,
  ): Promise<{ count: number; stoppedAt?: string }>;
  /** Deletes what each query finds, in order. Returns false if the time ran out first. */
  clear(hasTime: HasTime, queries: readonly Query[]): Promise<boolean>;
  /** Removes what was overwritten or deleted from the table's own files. Only local mode has such files. */
  dropOldBytes?: (() => Promise<void>) | undefined;
}

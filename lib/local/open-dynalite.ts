// dynalite is made for tests. This file makes it fit to run for months, with data that matters.
import type { Server } from 'node:http';
import dynalite from 'dynalite';
import stores, { type Level, type Store } from 'dynalite/db/index.js';
import { sleep } from '../common/wait.ts';

/** LevelDB maps each open file, of 2 MiB, into memory. By default it keeps 1,000 open. */
const MAX_OPEN_FILES = 80;
/** A query reads at most 1 MB, which takes far less than this many milliseconds. */
const QUERY_TIME = 250;

/**
 * Matches the stored form of log batches, stream heads, forwarder status (whose partition is `pulses`) and relayed
 * requests. A user's text cannot match, because its quotes would be escaped.
 */
const RESENDABLE_ITEM = /"pk":\{"S":"(log|heads|pulses|relay)#/;

/** Returns a server that is not listening yet. It keeps its data in `path`, or in memory if there is none. */
export async function openDynalite(path: string | undefined): Promise<{ server: Server; store: Store }> {
  const { server, store } = createServer(path);
  const level = store.db;
  closeIterators(level);
  flushWrites(level);
  readInThread(level);
  const open = level._open.bind(level);
  level._open = (options) => open({ ...options, maxOpenFiles: MAX_OPEN_FILES });
  await level.open();
  return { server, store };
}

/** dynalite does not expose its LevelDB, so this creates the store first and makes dynalite use it. */
function createServer(path: string | undefined): { server: Server; store: Store } {
  const { create } = stores;
  const store = create({ path, createTableMs: 0 });
  stores.create = () => store;
  try {
    return { server: dynalite({}), store };
  } finally {
    stores.create = create;
  }
}

/**
 * Fixes a leak. dynalite 4.0.0 ends a query by calling `return` on its iterator, but abstract-level names that method
 * `close`. An open iterator keeps its memory, and every file that the database had when it was created.
 */
function closeIterators(level: Level): void {
  const values = level.values.bind(level);
  level.values = (options) => {
    const iterator = values(options);
    return Object.assign(iterator, { return: () => iterator.close() });
  };
}

/** LevelDB finds an item in less time than it takes to wake another thread and hear back from it. */
function readInThread(level: Level): void {
  level._get = async (key, options) => level._getSync(key, options);
}

/**
 * Flushes each write to disk before it is acknowledged. If a power cut lost a revision, Tidemark would put the cluster
 * back to the previous one. New history is the exception: a flush would delay every repair, and the forwarder sends
 * lost history again.
 */
function flushWrites(level: Level): void {
  const [put, del] = [level._put.bind(level), level._del.bind(level)];
  level._put = (key, value, options) => put(key, value, { ...options, sync: !RESENDABLE_ITEM.test(String(value)) });
  level._del = (key, options) => del(key, { ...options, sync: true });
}

/**
 * LevelDB keeps an overwritten or deleted value until it merges the file that holds it with a newer one, and a file at
 * its last level is merged only if a newer one overlaps it. Deleting a key at each end makes a file that overlaps all.
 */
export async function dropOldBytes(level: Level): Promise<void> {
  const [first, last, options] = [Buffer.of(0), Buffer.of(255), { keyEncoding: 'buffer' } as const];
  if (level.compactRange === undefined) return;
  // This only writes the newest values, which are in LevelDB's log, to a file.
  await level.compactRange(first, first, options);
  // A query that began before a value was erased would keep it alive.
  await sleep(QUERY_TIME);
  for (const key of [first, last]) await level.del(key, options);
  await level.compactRange(first, last, options);
  // A file that a query still had open is deleted only by the next compaction.
  await sleep(QUERY_TIME);
  await level.compactRange(first, first, options);
}

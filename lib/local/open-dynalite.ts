// dynalite is made for tests. This file makes it fit to run for months, with data that matters.
import type { Server } from 'node:http';
import dynalite from 'dynalite';
import stores, { type Level, type Store } from 'dynalite/db/index.js';

/** LevelDB maps each open file, of 2 MiB, into memory. By default it keeps 1,000 open. */
const MAX_OPEN_FILES = 80;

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

// dynalite is made for tests. This file makes it fit to run for months, with data that matters.
import type { Server } from 'node:http';
import dynalite from 'dynalite';
import stores, { type Level } from 'dynalite/db/index.js';

/** LevelDB maps each open file, of 2 MiB, into memory. By default it keeps 1,000 open. */
const MAX_OPEN_FILES = 80;

/** Matches an item as dynalite stores it. In a text value these quotes would be escaped. */
const NEWEST_HISTORY = /"pk":\{"S":"(log|heads|pulses)#/;

/** A server that is not listening yet, with its data in `path` or else in memory. */
export async function openDynalite(path: string | undefined): Promise<Server> {
  const { server, level } = createServer(path);
  closeIterators(level);
  flushWrites(level);
  const open = level._open.bind(level);
  level._open = (options) => open({ ...options, maxOpenFiles: MAX_OPEN_FILES });
  await level.open();
  return server;
}

/** dynalite does not expose its LevelDB, so it is taken as it is made. */
function createServer(path: string | undefined): { server: Server; level: Level } {
  const { create } = stores;
  const store = create({ path, createTableMs: 0 });
  stores.create = () => store;
  try {
    return { server: dynalite({}), level: store.db };
  } finally {
    stores.create = create;
  }
}

/**
 * dynalite 4.0.0 ends a query by calling its iterator's `return`, which abstract-level calls `close`. An iterator that
 * stays open holds on to its memory, and to every file that the database had when it was made.
 */
function closeIterators(level: Level): void {
  const values = level.values.bind(level);
  level.values = (options) => {
    const iterator = values(options);
    return Object.assign(iterator, { return: () => iterator.close() });
  };
}

/**
 * A write is on disk before it is answered. If a power cut lost a revision, the cluster would be written back to the one
 * before. Only the newest history is not flushed at once: each repair waits for it, and the forwarder sends it again.
 */
function flushWrites(level: Level): void {
  const [put, del] = [level._put.bind(level), level._del.bind(level)];
  level._put = (key, value, options) => put(key, value, { ...options, sync: !NEWEST_HISTORY.test(String(value)) });
  level._del = (key, options) => del(key, { ...options, sync: true });
}

declare module 'dynalite' {
  import type { Server } from 'node:http';

  export default function dynalite(options: { path?: string; createTableMs?: number }): Server;
}

declare module 'dynalite/db/index.js' {
  /** The parts of an abstract-level database that `open-dynalite.ts` changes. */
  export interface Level {
    open(): Promise<void>;
    values(options: object): { close(): Promise<void> };
    /** A database in memory has none. */
    compactRange?(start: Buffer, end: Buffer, options: { keyEncoding: 'buffer' }): Promise<void>;
    del(key: Buffer, options: { keyEncoding: 'buffer' }): Promise<void>;
    _open(options: object): Promise<void>;
    _get(key: unknown, options: object): Promise<unknown>;
    _getSync(key: unknown, options: object): unknown;
    _put(key: unknown, value: unknown, options: object): Promise<void>;
    _del(key: unknown, options: object): Promise<void>;
  }

  export interface Store {
    db: Level;
    getTable(name: string, done: (error: Error | null, table?: object) => void): void;
  }

  const stores: { create: (options: object) => Store };
  export default stores;
}

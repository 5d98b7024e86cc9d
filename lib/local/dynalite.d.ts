declare module 'dynalite' {
  import type { Server } from 'node:http';

  export default function dynalite(options: { path?: string; createTableMs?: number }): Server;
}

declare module 'dynalite/db/index.js' {
  /** The parts of an abstract-level database that `open-dynalite.ts` changes. */
  export interface Level {
    open(): Promise<void>;
    values(options: object): { close(): Promise<void> };
    _open(options: object): Promise<void>;
    _put(key: unknown, value: unknown, options: object): Promise<void>;
    _del(key: unknown, options: object): Promise<void>;
  }

  const stores: { create: (options: object) => { db: Level } };
  export default stores;
}

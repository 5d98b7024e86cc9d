import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import type { Body } from './objects.ts';

export interface TableSize {
  /** How many there are, by the first word of the partition. */
  items: Record<string, number>;
  disk: number;
  memory: number;
}

export interface TableProcess {
  port: number;
  accessKeyId: string;
  bucketPath: string;
  measure(): Promise<TableSize>;
  stop(): Promise<void>;
}

/** Starts table-main.ts, which runs for the whole soak. */
export async function startTable(path: string): Promise<TableProcess> {
  const child = fork(join(import.meta.dirname, 'table-main.ts'), [path], { execArgv: ['--expose-gc'], detached: true });
  const ended = once(child, 'exit');
  async function answer(): Promise<Body> {
    const message = await Promise.race([once(child, 'message'), ended.then(() => undefined)]);
    if (message === undefined) throw new Error("the table's process has ended");
    return message[0];
  }
  return {
    ...(await answer()),
    measure: () => (child.send('measure', () => undefined), answer()),
    async stop() {
      child.kill('SIGKILL');
      await ended;
    },
  };
}

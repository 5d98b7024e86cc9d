import { createServer, type AddressInfo } from 'node:net';
import { SECOND } from '../../common/time.ts';
import { sleep } from '../../common/wait.ts';
import { PortTaken } from './child.ts';

const ATTEMPTS = 5;
const RELEASE_TIMEOUT = 2 * SECOND;

/** Returns a loopback port that is free now. Another process can still take it before it is used. */
export function freePort(): Promise<number> {
  return probe(0);
}

/** Waits briefly for the port, because the programs of a killed sandbox take a little time to exit. */
export async function becomesFree(port: number): Promise<boolean> {
  for (const deadline = Date.now() + RELEASE_TIMEOUT; Date.now() < deadline; await sleep(100)) {
    if ((await probe(port).catch(() => undefined)) === port) return true;
  }
  return false;
}

export async function retryingPortRaces<T>(start: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await start();
    } catch (error) {
      if (!(error instanceof PortTaken) || attempt === ATTEMPTS) throw error;
    }
  }
}

function probe(port: number): Promise<number> {
  return new Promise((resolve, reject) => {
    const server = createServer((socket) => socket.destroy());
    server.once('error', reject);
    server.listen(port, '127.0.0.1', () => {
      const bound = (server.address() as AddressInfo).port;
      server.close(() => resolve(bound));
    });
  });
}

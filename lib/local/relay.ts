import { EventEmitter, once } from 'node:events';
import { SECOND } from '../common/time.ts';
import { sleep, withSignal } from '../common/wait.ts';
import type { RelayServices } from '../store/relay.ts';

const LONG_POLL = 20 * SECOND;
/** Past this the oldest id is dropped. Its worker announces it again, if it still waits. */
const MAX_QUEUED = 1000;
const IDS_PER_POLL = 32;

/** An in-memory stand-in for the relay's SQS queues. */
export function localRelay(secret: Buffer): RelayServices {
  const queues = new Map<string, Set<string>>();
  const announced = new EventEmitter().setMaxListeners(0);
  // A cluster could be named "error", which an EventEmitter treats in a way of its own.
  const eventOf = (cluster: string): string => `queue ${cluster}`;

  function takeIds(cluster: string): string[] {
    const queue = queues.get(cluster) ?? new Set();
    const ids = [...queue].slice(0, IDS_PER_POLL);
    for (const id of ids) queue.delete(id);
    return ids;
  }

  async function receive(cluster: string, gone: AbortSignal): Promise<string[]> {
    if (!queues.get(cluster)?.size) {
      await withSignal(gone, (signal) =>
        Promise.race([once(announced, eventOf(cluster), { signal }).catch(() => undefined), sleep(LONG_POLL, signal)]),
      );
    }
    return gone.aborted ? [] : takeIds(cluster);
  }

  return {
    secret: async () => secret,
    createQueue: async () => undefined,
    deleteQueue: async (cluster) => void queues.delete(cluster),
    async announce(cluster, id) {
      const queue = (queues.get(cluster) ?? new Set()).add(id);
      queues.set(cluster, queue);
      if (queue.size > MAX_QUEUED) queue.delete(queue.values().next().value ?? id);
      announced.emit(eventOf(cluster));
    },
    local: { receive, replies: new EventEmitter() },
  };
}

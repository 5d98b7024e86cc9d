import { LostRequest } from '../kube/client.ts';
import { isTransient } from '../store/errors.ts';
import type { RelayServices } from '../store/relay.ts';
import { CLIENT_SETTINGS, onFirstUse, setting } from './deployed.ts';
import { causeWithoutArns } from './errors.ts';
import type { ReadSecret } from './secrets.ts';

/** The relay's services for `api`, `reconcile` and `sync`. A stack with no relayed cluster never reads the secret. */
export function deployedRelay(readSecret: ReadSecret): RelayServices {
  const queues = onFirstUse(async () => {
    const { relayQueues } = await import('./relay-queues.ts');
    return relayQueues(CLIENT_SETTINGS, setting('TIDEMARK_STACK'), setting('TIDEMARK_RECONCILE_QUEUE'));
  });
  return {
    async secret() {
      const text = await readSecret(setting('TIDEMARK_RELAY_SECRET')).catch(failedTo("read the relay's secret"));
      if (text.length < 43) throw new Error("the relay's secret must be at least 43 characters of random text");
      return Buffer.from(text);
    },
    createQueue: async (cluster) => (await queues()).createQueue(cluster),
    deleteQueue: async (cluster) => (await queues()).deleteQueue(cluster),
    announce: async (cluster, id) =>
      (await queues()).announce(cluster, id).catch(failedTo(`send to the queue of ${cluster}`)),
  };
}

/** A refusal by AWS is no fault of the object that was being written, so it makes the cluster `Unknown`. */
function failedTo(action: string): (error: unknown) => never {
  return (error) => {
    if (error instanceof LostRequest || isTransient(error)) throw error;
    throw new LostRequest(`cannot ${action}: ${causeWithoutArns(error)}`);
  };
}

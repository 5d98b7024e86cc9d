// The relay's end in the product's process: it marks each request, and can strike the queue.
import { once, EventEmitter } from 'node:events';
import type { ClusterServices } from '../../../lib/clusters/clusters.ts';
import { SECOND } from '../../../lib/common/time.ts';
import { sleep } from '../../../lib/common/wait.ts';
import type { KubeClient } from '../../../lib/kube/client.ts';
import { relayOf } from '../../../lib/store/relay.ts';
import { RELAYED_TIMEOUT, type IdFault } from '../protocol.ts';
import { MARK } from './checkers.ts';

/** The API server ignores the mark. By it the soak can tell a request that ran twice from two that are alike. */
export function markRequests(services: ClusterServices): void {
  const { connect } = services;
  const marked = new WeakMap<KubeClient, KubeClient>();
  services.connect = async (cluster) => {
    const client = await connect(cluster);
    const send: KubeClient['send'] = (request) =>
      client.send({
        ...request,
        query: { ...request.query, [MARK]: crypto.randomUUID() },
        timeoutMs: Math.min(request.timeoutMs ?? Infinity, RELAYED_TIMEOUT),
      });
    const known = marked.get(client) ?? { ...client, send };
    marked.set(client, known);
    return known;
  };
}

/** Gives a way to strike the next id that is announced, if one comes soon. */
export function tapQueue(services: ClusterServices, say: (text: string) => void): (fault: IdFault) => Promise<boolean> {
  const relay = relayOf(services);
  const announce = relay.announce.bind(relay);
  const passed = new EventEmitter().setMaxListeners(0);
  const armed = new Set<IdFault & { done: (happened: boolean) => void }>();

  async function strike({ how, delayMs }: IdFault, send: () => Promise<void>): Promise<boolean> {
    if (how === 'dropped') return true;
    if (how === 'repeated') await send();
    const wasOvertaken =
      how === 'reordered' &&
      (await once(passed, 'id', { signal: AbortSignal.timeout(SECOND / 2) }).then(Boolean, () => false));
    if (how !== 'reordered') await sleep(delayMs);
    await send();
    return how !== 'reordered' || wasOvertaken;
  }

  relay.announce = async (cluster, id) => {
    say(JSON.stringify({ cluster, id }));
    const [fault] = armed;
    if (fault === undefined) return announce(cluster, id).then(() => void passed.emit('id'));
    armed.delete(fault);
    void strike(fault, () => announce(cluster, id)).then(fault.done);
  };
  return (fault) =>
    new Promise((done) => {
      const waiting = { ...fault, done };
      armed.add(waiting);
      setTimeout(() => armed.delete(waiting) && done(false), 2 * SECOND);
    });
}

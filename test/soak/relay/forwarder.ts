import type { Log, LogFields } from '../../../lib/common/log.ts';
import { relayControlFor } from '../../../lib/forwarder/control.ts';
import { Relay } from '../../../lib/forwarder/relay.ts';
import { createClient, type KubeClient } from '../../../lib/kube/client.ts';
import { CLUSTER, type Server } from '../protocol.ts';
import { VIA_RELAY } from './checkers.ts';

export interface RelaySetup {
  tidemark: Server;
  cluster: Server;
}

export type Say = (where: string, text: string) => void;

const PLACES: [RegExp, string][] = [
  [/\/requests$/, "the relay's queue"],
  [/\/claim$/, 'relayed requests'],
];

/** The forwarder's relay as `tidemark forward` sets it up. It says all that it gets from Tidemark. */
export function startRelay({ tidemark, cluster }: RelaySetup, say: Say): { stop(): Promise<void> } {
  const connect = ({ server, ca, token }: Server, more: object = {}): KubeClient =>
    createClient(server, async () => ({ ca, headers: { authorization: `Bearer ${token}`, ...more } }));
  const [api, client] = [connect(tidemark), connect(cluster, { [VIA_RELAY]: 'true' })];
  const send: KubeClient['send'] = async (request) => {
    const where = PLACES.find(([pattern]) => pattern.test(request.path))?.[1] ?? 'API replies';
    const reply = await api.send(request);
    say(where, reply.body.toString());
    return reply;
  };
  const line = (message: string, fields?: LogFields): void => say('log lines', `${message} ${JSON.stringify(fields)}`);
  const log: Log = { info: line, warn: line, error: line, metric: () => undefined };
  const control = relayControlFor({ ...api, send }, CLUSTER);
  const relay = new Relay({
    cluster: CLUSTER,
    client,
    control,
    queueOf: () => (signal) => control.receive(signal),
    log,
  });
  return { stop: () => relay.stop().then(() => [api, client].forEach((one) => one.close())) };
}

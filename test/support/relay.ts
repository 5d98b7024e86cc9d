import { controlFor, apiBus, relayControlFor, type RelayControl } from '../../lib/forwarder/control.ts';
import { Forwarder } from '../../lib/forwarder/forwarder.ts';
import { Relay } from '../../lib/forwarder/relay.ts';
import { LOCAL_INTERVALS } from '../../lib/forwarder/settings.ts';
import { randomBytes } from 'node:crypto';
import { putCluster, type ClusterServices } from '../../lib/clusters/clusters.ts';
import { StatusError } from '../../lib/common/errors.ts';
import type { Log } from '../../lib/common/log.ts';
import type { Token } from '../../lib/contract/tokens.ts';
import { createClient, type KubeClient } from '../../lib/kube/client.ts';
import { localRelay } from '../../lib/local/relay.ts';
import { relayConnector } from '../../lib/relay/client.ts';
import { answerRequest, claimRequest, startRelay } from '../../lib/service/relay.ts';

/** With this, `startTidemark` and `openRig` reach every cluster through the relay. See vitest.relay.config.ts. */
export const IS_RELAYED = process.env['TIDEMARK_TEST_RELAY'] === '1';

interface RelayOptions {
  endpoint: string;
  ca: string;
  token: string;
  cluster: string;
  client: KubeClient;
  log: Log;
  /** Puts faults between the relay and Tidemark. */
  through?: (control: RelayControl) => RelayControl;
}

/** A forwarder's relay in this process, which calls Tidemark over HTTPS. With `include`, it also records. */
export async function startTestRelay(options: RelayOptions, include?: string[]) {
  const { endpoint, ca, token, cluster, client, log, through = (control) => control } = options;
  const api = createClient(endpoint, async () => ({ ca, headers: { authorization: `Bearer ${token}` } }));
  const control = through(relayControlFor(api, cluster));
  const relay = new Relay({ cluster, client, control, queueOf: () => (signal) => control.receive(signal), log });
  const refusal = await relay.firstRefusal;
  const forwarder =
    include &&
    new Forwarder({
      cluster,
      client,
      log,
      control: controlFor(api, cluster),
      bus: apiBus(api, cluster),
      selection: { include, exclude: [] },
      intervals: LOCAL_INTERVALS,
    });
  async function stop() {
    await Promise.all([relay.stop(), forwarder?.stop()]);
    api.close();
  }
  return { relay, forwarder, refusal, stop };
}

/** Makes `services` reach a cluster through a relay that calls the use cases directly. Gives a way to stop it. */
export async function relayInto(services: ClusterServices, cluster: string, client: KubeClient) {
  const queue = localRelay(randomBytes(32));
  const taken = new Map<string, () => void>();
  services.relay = {
    ...queue,
    // With no heartbeats, a request that waited a moment would be given up as one for an absent forwarder.
    announce: (name, id) => new Promise((resolve) => (taken.set(id, resolve), void queue.announce(name, id))),
  };
  const connect = relayConnector(services);
  services.connect = async (one) => (one.access.type === 'relay' ? connect(one) : client);
  const token: Token = { id: 'f1', name: 'f', role: 'forwarder', clusters: [cluster], createdAt: 0, createdBy: 'test' };
  const caller = { services, token };
  const unlessGone = (error: unknown) =>
    error instanceof StatusError && error.code === 410 ? undefined : Promise.reject(error);
  const control: RelayControl = {
    start: (uid) => startRelay(caller, cluster, uid),
    receive: (signal) => queue.local!.receive(cluster, signal),
    take: (id, claim) => claimRequest(caller, { cluster, id }, claim).catch(unlessGone).finally(taken.get(id)),
    answer: async (id, part) =>
      (await answerRequest(caller, { cluster, id }, part).then(() => true, unlessGone)) ?? false,
  };
  await putCluster(services, cluster, { access: { type: 'relay' } });
  const relay = new Relay({
    cluster,
    client,
    control,
    queueOf: () => (signal) => control.receive(signal),
    log: services.log,
  });
  await relay.firstRefusal;
  return () => relay.stop();
}

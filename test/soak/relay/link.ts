//  product ◀─ proxy ◀─ the relay's process ─▶ proxy ─▶ kube-apiserver
import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createClient, type KubeClient } from '../../../lib/kube/client.ts';
import { startFaultProxy, type FaultProxy } from '../../support/fault-proxy.ts';
import type { Listener, Product } from '../product.ts';
import { CLUSTER, type Server, type Setup } from '../protocol.ts';
import { insist } from '../within.ts';
import { startRelay } from './forwarder.ts';

export interface RelayLink {
  toTidemark: FaultProxy;
  /** Has the forwarder's token, and meets no fault. */
  asForwarder: KubeClient;
  start(): void;
  kill(): Promise<void>;
  /** One more relay, in the soak's own process. It serves the product, or else the twin, which has its own queue. */
  replica(twin?: Product): { stop(): Promise<void> };
  stop(): Promise<void>;
}

/** Changes the running product's cluster over to the relay, and waits until that is connected. */
export async function startLink(product: Product, setup: Setup, listener: Listener): Promise<RelayLink> {
  const { tls } = setup.identity;
  const changed = await product.request('PUT', `/v1/clusters/${CLUSTER}`, { access: { type: 'relay' } });
  const made = await product.request('POST', '/v1/tokens', { name: 'relay', role: 'forwarder', clusters: [CLUSTER] });
  if (changed.status !== 200 || made.status >= 300)
    throw new Error(`cannot change over to the relay: ${changed.body?.message ?? made.body?.message}`);
  // The product has another port after each start.
  const target = {
    ca: tls.cert,
    get server() {
      return product.endpoint;
    },
  };
  const [toTidemark, plain] = await Promise.all([startFaultProxy(target, tls), startFaultProxy(target, tls)]);
  const tidemark: Server = { server: toTidemark.url, ca: tls.cert, token: made.body.secret };
  const cluster = setup.clusters[CLUSTER] as Server;
  const access = { ca: tls.cert, headers: { authorization: `Bearer ${tidemark.token}` } };
  let child: ChildProcess | undefined;

  const link: RelayLink = {
    toTidemark,
    asForwarder: createClient(plain.url, async () => access),
    start() {
      const env = { ...process.env, NODE_COMPILE_CACHE: setup.cacheDir };
      const options = { env, execArgv: [], silent: true, detached: true };
      const started = (child = fork(join(import.meta.dirname, 'forwarder-main.ts'), options));
      let output = '';
      for (const stream of [started.stdout, started.stderr]) stream?.on('data', (text) => (output += text));
      started.on('message', ({ where, text }: { where: string; text: string }) => listener.said(where, text));
      started.once('close', () => {
        if (output !== '') listener.said('log lines', output);
        if (child === started) listener.died(`its relay: ${output}`);
      });
      started.send({ tidemark, cluster }, () => undefined);
    },
    async kill() {
      const killed = child;
      child = undefined;
      if (killed?.kill('SIGKILL')) await once(killed, 'exit');
    },
    replica: (twin) =>
      startRelay({ tidemark: { ...tidemark, server: twin?.endpoint ?? tidemark.server }, cluster }, (...said) =>
        listener.said(...said),
      ),
    async stop() {
      await link.kill();
      link.asForwarder.close();
      await Promise.all([toTidemark.stop(), plain.stop()]);
    },
  };
  link.start();
  await insist('the relay does not connect', async () =>
    toTidemark.requests.some(({ path }) => path.endsWith('/requests')),
  ).catch((error: unknown) => link.stop().then(() => Promise.reject(error)));
  return link;
}

import { randomBytes } from 'node:crypto';
import { ScanCommand } from '@aws-sdk/client-dynamodb';
import * as v from 'valibot';
import { bundleRoutes } from '../../lib/api/bundles.ts';
import { unmarshalItem } from '../../lib/aws/expressions.ts';
import { loopbackClient } from '../../lib/aws/loopback.ts';
import { putCluster, requireCluster, type ClusterServices } from '../../lib/clusters/clusters.ts';
import type { Token } from '../../lib/contract/tokens.ts';
import { startDatabase, TABLE_NAME } from '../../lib/local/database.ts';
import { Keyring } from '../../lib/store/keyring.ts';
import { queueChecks, ReconcileMessageSchema, type ReconcileMessage } from '../../lib/work/reconcile.ts';
import { reconcile } from '../../lib/workers/reconcile.ts';
import type { ClusterProxy } from '../support/fault-proxy.ts';
import { IS_RELAYED, relayInto } from '../support/relay.ts';

export const ADMIN: Token = { id: 'a1', name: 'root', role: 'admin', createdAt: 0, createdBy: 'test' };

/** The routes and the worker on a real table and cluster, with a queue that the test drains and no forwarder. */
export async function openRig(proxy: ClusterProxy) {
  const database = await startDatabase();
  const dynamo = loopbackClient(database.port, database.accessKeyId);
  // Discovery is cached with the client, and each test starts without it.
  const client = { ...proxy.client };
  const keys = [{ id: 'k1', secret: randomBytes(32) }];
  const queue: ReconcileMessage[] = [];
  const said: string[] = [];
  const say = (...parts: unknown[]) => void said.push(JSON.stringify(parts));
  const clock = { ahead: 0 };
  const work = (message: ReconcileMessage, ms = 300_000) => reconcile(services, message, services.now() + ms);
  const services: ClusterServices = {
    table: database.table,
    keyring: new Keyring(async () => keys),
    log: { info: say, warn: say, error: say, metric: say },
    now: () => Date.now() + clock.ahead,
    syncEveryMs: 60_000,
    connect: async () => client,
    queues: {
      async send(_queue, messages) {
        say(messages);
        for (const message of messages.map(({ body }) => v.parse(ReconcileMessageSchema, body))) {
          if (message.type === 'job') await work(message);
          else queue.push(message);
        }
      },
    },
  };
  await putCluster(services, 'one', { access: { type: 'local' } });
  const stopRelay = IS_RELAYED ? await relayInto(services, 'one', client) : undefined;

  async function call(method: string, path: string, body: object = {}, token = ADMIN) {
    const url = new URL(path, 'https://127.0.0.1');
    const segments = url.pathname.split('/');
    const route = bundleRoutes.find(
      (one) => one.method === method && new RegExp(`^${one.path.replace(/:\w+/g, '[^/]+')}$`).test(url.pathname),
    )!;
    const reply = await route.handle({
      method,
      segments,
      services,
      token,
      query: url.searchParams,
      headers: {},
      body: Buffer.from(JSON.stringify(body)),
      deadline: services.now() + 60_000,
      signal: new AbortController().signal,
      param: (name) => segments[route.path.split('/').indexOf(`:${name}`)]!,
      rest: [],
    });
    said.push(reply.body as string);
    return JSON.parse(reply.body as string);
  }

  async function propose(bundle: string, objects: object[], settings: object = {}, token = ADMIN) {
    const base = (await call('GET', `/v1/bundles/${bundle}/revisions`, {}, token).catch(() => undefined))?.revisions[0]
      .number;
    const manifests = objects.map((object, i) => ({ object, source: `app.yaml:${i + 1}` }));
    const { piece, digests } = await call('POST', `/v1/bundles/${bundle}/pieces`, { base, manifests }, token);
    const listed = manifests.map(({ source }, i) => ({ source, digest: digests[i] }));
    return { target: { clusters: ['one'] }, ...settings, base, pieces: piece ? [piece] : [], objects: listed };
  }

  async function commit(...[bundle, objects, settings, token]: Parameters<typeof propose>) {
    return call('POST', `/v1/bundles/${bundle}/revisions`, await propose(bundle, objects, settings, token), token);
  }

  async function drain() {
    for (let message; (message = queue.shift());) await work(message);
  }

  return {
    services,
    proxy,
    queue,
    /** Every log line, queue message and reply. */
    said,
    clock,
    call,
    propose,
    commit,
    work,
    drain,
    async apply(...args: Parameters<typeof propose>) {
      const committed = await commit(...args);
      await drain();
      return committed;
    },
    async sync(name = 'one') {
      await queueChecks(services, await requireCluster(services.table, name), 'tick');
      await drain();
    },
    /** The bundle's status in its first cluster. With no forwarder, each object's own state is `lastKnown`. */
    status: async (bundle: string, token = ADMIN) =>
      (await call('GET', `/v1/bundles/${bundle}`, {}, token)).clusters[0],
    async items() {
      const items = [];
      let start;
      do {
        const page = await dynamo.send(new ScanCommand({ TableName: TABLE_NAME, ExclusiveStartKey: start }));
        items.push(...page.Items!.map(unmarshalItem));
        start = page.LastEvaluatedKey;
      } while (start);
      return items;
    },
    async stop() {
      await stopRelay?.();
      dynamo.destroy();
      await database.stop();
    },
  };
}

export type Rig = Awaited<ReturnType<typeof openRig>>;

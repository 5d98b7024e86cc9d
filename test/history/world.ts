// A stream's true history, the messages that forwarders would send of it, and a table to deliver them to.
import { respond } from '../../lib/api/router.ts';
import { storeToken } from '../../lib/auth/tokens.ts';
import { putCluster } from '../../lib/clusters/clusters.ts';
import { collect } from '../../lib/common/streams.ts';
import type { Role } from '../../lib/contract/tokens.ts';
import { Outbox } from '../../lib/forwarder/outbox.ts';
import { openEpoch } from '../../lib/history/model/epochs.ts';
import { readStream } from '../../lib/history/model/streams.ts';
import type { KeyRange, View } from '../../lib/history/read/view.ts';
import { padVersion } from '../../lib/kube/version.ts';
import type { Table } from '../../lib/store/table.ts';
import { makeBlob } from '../../lib/wire/blob.ts';
import type { BusEntry } from '../../lib/wire/bus.ts';
import { compareKeys, cutPages, packChanges, type Change, type Entry } from '../../lib/wire/entries.ts';
import type { Disconnect, Bookmark, ApiResource } from '../../lib/wire/messages.ts';
import { makeIndex, makePage } from '../../lib/wire/pages.ts';
import { compact } from '../../lib/workers/compact.ts';
import { ingest, parseDelivery } from '../../lib/workers/ingest.ts';
import { testServices } from '../support/store.ts';

export const API_RESOURCE: ApiResource = {
  group: '',
  version: 'v1',
  name: 'configmaps',
  singularName: 'configmap',
  kind: 'ConfigMap',
  namespaced: true,
  verbs: ['list', 'watch'],
  shortNames: ['cm'],
  categories: [],
};

const START = Date.UTC(2026, 0, 1);

/** The cluster makes one version a second. */
export const timeOf = (version: number) => START + version * 1000;

export class Truth {
  readonly changes: Change[] = [];
  readonly #live = new Set<string>();

  keys() {
    return [...this.#live];
  }

  write(version: number, key: string, data: string) {
    this.#record(version, key, this.#live.has(key) ? 'MODIFIED' : 'ADDED', data);
    this.#live.add(key);
  }

  delete(version: number, key: string) {
    this.#record(version, key, 'DELETED', '');
    this.#live.delete(key);
  }

  between(from: number, to: number) {
    return this.changes.filter(({ version }) => from < Number(version) && Number(version) <= to);
  }

  at(version: number): Entry[] {
    const last = new Map(this.between(0, version).map((change) => [change.key, change]));
    const present = [...last.values()].filter(({ type }) => type !== 'DELETED');
    return present.sort((a, b) => Buffer.compare(Buffer.from(a.key), Buffer.from(b.key)));
  }

  #record(version: number, key: string, type: Change['type'], data: string) {
    const [namespace, name] = key.split('/');
    const body = Buffer.from(
      JSON.stringify({ metadata: { name, namespace, resourceVersion: `${version}` }, data: { data } }),
    );
    this.changes.push({ key, version: `${version}`, labels: {}, bare: true, body, type, time: timeOf(version) });
  }
}

export type World = Awaited<ReturnType<typeof newWorld>>;

export async function newWorld(table: Table, cluster: string, retentionMs?: number) {
  const services = testServices(table, { now: START });
  await putCluster(services, cluster, { retentionMs });
  await openEpoch(table, undefined, { cluster, uid: 'uid', reason: 'test', startedAt: START });
  return streamIn(services, cluster, API_RESOURCE);
}

/** One resource of a cluster that `newWorld` has made. */
export function streamIn(services: ReturnType<typeof testServices>, cluster: string, apiResource: ApiResource) {
  const { table } = services;
  const id = { cluster, epoch: 1, resource: apiResource.name };
  const truth = new Truth();

  async function sent(send: (outbox: Outbox) => Promise<void>) {
    const entries: BusEntry[] = [];
    await send(new Outbox({ send: async (entry) => void entries.push(entry) }, cluster, 1));
    return entries;
  }

  return {
    id,
    services,
    truth,
    baseline: (at: number, time = timeOf(at)) =>
      sent(async (outbox) => {
        const version = `${at}`;
        const entries = truth.at(at).map((entry) => ({ ...entry, unindexedVersions: [] }));
        const pages = cutPages(entries.sort((a, b) => compareKeys(a.key, b.key)));
        const made = await Promise.all(pages.map((some) => makePage(version, some)));
        for (const { blob } of made) await outbox.sendParts(id.resource, blob);
        const index = await outbox.carry(
          id.resource,
          makeIndex(
            version,
            made.map(({ page }) => page),
          ),
        );
        await outbox.send({ type: 'baseline', ...index, version, time, shape: apiResource });
      }),
    batch: (from: number, to: number, changes = truth.between(from, to), away?: Disconnect) =>
      sent(async (outbox) => {
        const body = await outbox.carry(id.resource, makeBlob(padVersion(`${to}`), packChanges(changes)));
        await outbox.send({ type: 'batch', ...body, apiVersion: 'v1', from: `${from}`, to: `${to}`, away });
      }),
    heartbeat: (end: number, version: number, isGone = false) =>
      sent((outbox) => {
        const time = timeOf(version) + 500;
        const bookmark = { end: `${end}`, version: `${version}`, time };
        return outbox.sendHeartbeat({
          time,
          everyMs: 1000,
          server: {},
          streams: [[id.resource, bookmark]],
          problems: [],
          gone: isGone ? [id.resource] : [],
        });
      }),
    /** A heartbeat with the times of a clock that may be wrong. */
    heartbeatAt: (time: number, bookmark: Bookmark) =>
      sent((outbox) =>
        outbox.sendHeartbeat({
          time,
          everyMs: 1000,
          server: {},
          streams: [[id.resource, bookmark]],
          problems: [],
          gone: [],
        }),
      ),
    /** Delivers entries as the bus does, with the time at which it accepted them. */
    async deliverAt(sentAt: number, entries: BusEntry[]) {
      services.clock.now = sentAt;
      for (const { Source, Detail } of entries) {
        const time = new Date(sentAt).toISOString();
        await ingest(services, parseDelivery({ source: Source, time, detail: JSON.parse(Detail) }));
      }
    },
    /** A route of the API, as an admin unless `role` is given. */
    async call(
      method: string,
      path: string,
      {
        deadline = Infinity,
        table: via = table,
        body = {},
        role = 'admin' as Role,
        namespaces = undefined as string[] | undefined,
      } = {},
    ) {
      const secret = [cluster + role, ...(namespaces ?? [])].join('-');
      await storeToken(table, secret, { name: 'root', role, namespaces, createdAt: 0, createdBy: 'test' });
      const url = new URL(path, 'https://127.0.0.1');
      const reply = await respond(
        { ...services, table: via },
        {
          method,
          segments: url.pathname.split('/').slice(1),
          query: url.searchParams,
          headers: { authorization: `Bearer ${secret}` },
          body: Buffer.from(method === 'GET' ? '' : JSON.stringify(body)),
          deadline,
          signal: AbortSignal.abort(),
        },
      );
      const given = reply.body;
      const text = (typeof given === 'string' || Buffer.isBuffer(given) ? [given] : await collect(given)).join('');
      return { status: reply.status, warning: reply.headers?.['warning'], body: JSON.parse(text) };
    },
    async deliver(...entries: (BusEntry | BusEntry[])[]) {
      for (const { Source, Detail } of entries.flat()) {
        await ingest(services, parseDelivery({ source: Source, detail: JSON.parse(Detail) }));
      }
    },
    compact: () => compact(services, { type: 'stream', ...id }, Infinity),
    stream: async (from = table) => (await readStream(from, id))!,
  };
}

export async function entriesOf(view: View, range?: KeyRange) {
  return (await collect(view.scan(range))).flat();
}

/** Enough to tell any two states apart. */
export function summary(entries: readonly Entry[]) {
  return entries.map(
    ({ key, version, body }) => `${key}@${version} ${body.length} ${body.toString('utf8', body.length - 24)}`,
  );
}

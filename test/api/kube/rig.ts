import { spawn } from 'node:child_process';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, inject } from 'vitest';
import { collect } from '../../../lib/common/streams.ts';
import { compactStream } from '../../../lib/history/maintain/compact.ts';
import { readHead } from '../../../lib/history/model/head.ts';
import { snapshotsFrom } from '../../../lib/history/model/snapshots.ts';
import type { KubeClient } from '../../../lib/kube/client.ts';
import { parseJson } from '../../../lib/kube/json.ts';
import type { TestCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';
import { startTidemark } from '../../support/tidemark.ts';

const as = (kind: string) => `application/json;as=${kind};v=v1;g=meta.k8s.io`;
export const TABLE = as('Table');
export const METADATA = as('PartialObjectMetadata');
export const METADATA_LIST = as('PartialObjectMetadataList');

/** This is named like an EKS context. kubectl sends the slash unescaped, and the rest looks like a Kubernetes path. */
export const CLUSTER = 'arn:aws:eks:eu-west-1:1:cluster/api';

type Headers = Record<string, string>;

export const namesOf = (list) => list.items.map((item) => item.metadata.name);

/** Tokens are opaque, so only whether a list has one can be compared. */
export function withoutToken(reply) {
  return { ...reply, metadata: { ...reply.metadata, continue: Boolean(reply.metadata.continue) } };
}

/** `events` grows as they arrive. */
export async function openWatch(client: KubeClient, path: string, headers?: Headers) {
  const { status, body } = await client.open({ path, headers, timeoutMs: 120_000 });
  expect(status).toBe(200);
  const events: { type: string; object: Awaited<ReturnType<TestCluster['ok']>> }[] = [];
  const lines = createInterface({ input: body }).on(
    'line',
    (line) => line && events.push(parseJson(line) as (typeof events)[number]),
  );
  const ended = new Promise((resolve, reject) => lines.once('close', resolve).once('error', reject));
  ended.catch(() => undefined);
  return { events, ended, stop: () => void body.destroy() };
}

export type Rig = Awaited<ReturnType<typeof openRig>>;

/** Tidemark recording `include` of one cluster. Paths are those of Kubernetes, with or without `/at/WHEN` in front. */
export async function openRig(cluster: TestCluster, include: string[]) {
  const tidemark = await startTidemark({ clusters: { [CLUSTER]: cluster }, selection: { include } });
  const prefix = `/clusters/${encodeURIComponent(CLUSTER)}`;
  const get = (path: string, headers?: Headers) => tidemark.request('GET', prefix + path, undefined, headers);
  const watch = (path: string, headers?: Headers) => openWatch(tidemark.client, prefix + path, headers);

  /** Runs kubectl in a folder of its own, so that no run sees the discovery that another cached. */
  function kubeconfig(when?: string) {
    const file = join(mkdtempSync(join(dirname(tidemark.config), 'kube-')), 'config');
    const server = `${tidemark.endpoint}${prefix}${when ? `/at/${when}` : ''}`;
    const config = {
      'current-context': 'c',
      clusters: [{ name: 'c', cluster: { server, 'certificate-authority-data': btoa(tidemark.ca) } }],
      users: [{ name: 'c', user: { token: tidemark.token } }],
      contexts: [{ name: 'c', context: { cluster: 'c', user: 'c' } }],
    };
    writeFileSync(file, JSON.stringify(config));
    return file;
  }

  function flagsFor(when?: string) {
    const file = kubeconfig(when);
    return ['--kubeconfig', file, '--cache-dir', dirname(file)];
  }

  return {
    tidemark,
    prefix,
    get,
    watch,
    kubeconfig,
    stop: () => tidemark.stop(),
    kubectl: (args: string[], when?: string, input?: string) =>
      cluster.kubectl([...flagsFor(when), ...args], { input }),
    spawnKubectl(args: string[]) {
      const child = spawn(inject('binaries').kubectl, [...flagsFor(), ...args], {
        stdio: ['ignore', 'pipe', 'inherit'],
      });
      let output = '';
      child.stdout.on('data', (chunk) => (output += chunk));
      return { output: () => output, stop: () => void child.kill() };
    },
    /** The events of a watch that ends by itself. */
    async watchAll(path: string, headers?: Headers) {
      const { events, ended } = await watch(path, headers);
      await ended;
      return events;
    },
    /** Waits until the collection is recorded up to `version`. */
    reach: (path: string, version: string) =>
      eventually(async () => {
        const { body } = await get(`${path}?limit=1&resourceVersionMatch=NotOlderThan&resourceVersion=${version}`);
        expect(body).toHaveProperty('items');
      }),
    async countSnapshots(resource: string) {
      return (await collect(snapshotsFrom(tidemark.services.table, { cluster: CLUSTER, epoch: 1, resource }, '1')))
        .length;
    },
    async snapshotNow(resource: string) {
      const { table } = tidemark.services;
      const head = await readHead(table, { cluster: CLUSTER, epoch: 1, resource });
      await compactStream(table, head!, { force: true, hasTime: () => true });
    },
    async withoutForwarder(task: () => Promise<void>) {
      const { local } = tidemark;
      await local.forwarders.get(CLUSTER)?.stop();
      await task();
      local.forwarders.set(CLUSTER, local.forward(CLUSTER, cluster.client));
    },
  };
}

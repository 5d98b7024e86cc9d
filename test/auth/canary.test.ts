import { globSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { DynamoTable } from '../../lib/aws/dynamodb.ts';
import { loopbackClient } from '../../lib/aws/loopback.ts';
import { compactStream } from '../../lib/history/maintain/compact.ts';
import { listHeads } from '../../lib/history/model/head.ts';
import { TABLE_NAME } from '../../lib/local/database.ts';
import { FolderBucket } from '../../lib/local/folder-bucket.ts';
import { LocalQueue } from '../../lib/local/queue.ts';
import { startCluster, type PrivateCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startFaultProxy, type FaultProxy } from '../support/fault-proxy.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { decoded, unpacked } from '../support/unpacked.ts';

const CANARY = 'canary-of-auth';
/** This value takes the same path in a ConfigMap, which proves that the search can find a value that is there. */
const CONTROL = 'control-value';

const queued = vi.spyOn(LocalQueue.prototype, 'send');
let cluster: PrivateCluster;
let tidemark: TestTidemark;
let tableProxy: FaultProxy;

beforeAll(async () => {
  // On the shared cluster it would record and search the megabytes that other tests write.
  cluster = await startCluster();
  tidemark = await startTidemark({
    clusters: { c: cluster },
    selection: { include: ['secrets', 'cm'] },
    async table({ port, accessKeyId, bucketPath }) {
      tableProxy = await startFaultProxy({ server: `http://127.0.0.1:${port}` });
      return new DynamoTable(
        loopbackClient(Number(new URL(tableProxy.url).port), accessKeyId),
        TABLE_NAME,
        // Every batch and every snapshot's pages go to the bucket.
        new FolderBucket(bucketPath, 1),
      );
    },
  });
});
afterAll(async () => {
  await tidemark.stop();
  await Promise.all([tableProxy.stop(), cluster.stop()]);
});

test("a Secret's value is in no event, queue message, table item, object of the bucket, log line or reply", async () => {
  const namespace = await cluster.namespace();
  const path = `/api/v1/namespaces/${namespace}/secrets`;
  const secret = (name: string, step: string, more = {}) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name, namespace, annotations: { note: `${CANARY}-note-${step}` } },
    stringData: { password: `${CANARY}-${step}` },
    data: { [step]: btoa(`${CANARY}-data`) },
    ...more,
  });
  const control = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'control', namespace },
    binaryData: { key: btoa(CONTROL) },
  };
  const replies: string[] = [];
  async function run(args: string[], ...objects: object[]) {
    const input = objects.map((object) => JSON.stringify(object)).join('\n');
    const { code, stdout, stderr } = await tidemark.cli(args, { input });
    replies.push(stdout, stderr);
    return code;
  }
  const apply = ['apply', 'vault', '-f', '-', '--wait'];

  await cluster.kubectl(['apply', '-f', '-'], { input: JSON.stringify(secret('adopted', 'kubectl')) });
  expect(await run(apply, control, secret('adopted', 'one'), secret('made', 'one'))).toBe(0);
  await cluster.ok('PATCH', `${path}/made`, { stringData: { password: `${CANARY}-by-hand`, extra: CANARY } });
  await eventually(async () =>
    expect(atob((await cluster.ok('GET', `${path}/made`)).data.password)).toBe(`${CANARY}-one`),
  );
  for (const output of ['text', 'json']) {
    expect(
      await run(['diff', 'vault', '-f', '-', '-o', output], control, secret('made', 'two'), secret('new', 'two')),
    ).toBe(1);
  }
  // The API server's errors for these requests quote the whole object.
  const refused = [
    secret('made', 'three', { misspelled: CANARY }),
    secret('other', 'three', { type: 'kubernetes.io/tls', misspelled: 1 }),
  ];
  expect(await run(apply, control, ...refused)).not.toBe(0);
  expect(await run(apply, secret('bad', 'four', { data: { key: `${CANARY} is not base64` } }))).not.toBe(0);
  await run(['status', 'vault', '-o', 'json']);
  await run(['rollback', 'vault', '--to', '1']);
  await run(['stamp', 'set', 'rule', '--resource', 'secrets', '-n', namespace, '--every', '1h']);
  await tidemark.sync();
  for (const args of [
    ['status', 'vault', '-o', 'json'],
    ['revisions', 'vault', '-o', 'json'],
    ['verify', '-o', 'json'],
  ])
    await run(args);
  expect(await run(['kubectl', '--', 'get', 'secrets,cm', '-n', namespace, '-o', 'json'])).toBe(0);

  const { table } = tidemark.services;
  for (const head of await listHeads(table, { cluster: 'c', epoch: 1 })) {
    await compactStream(table, head, { force: true, hasTime: () => true });
  }
  const { bucketPath } = tidemark.database;
  const inBucket = (kind: string) =>
    // A file that is still being written has a longer name.
    globSync(`${kind}/*/*-${'?'.repeat(32)}`, { cwd: bucketPath }).map((key) =>
      String(unpacked(readFileSync(join(bucketPath, key)))),
    );
  const messages = queued.mock.calls.map(([body]) => body);
  const seen = {
    events: messages.filter((body) => body.includes('detail-type')),
    work: messages.filter((body) => !body.includes('detail-type')),
    // Search every write, so that items which have since been replaced are included.
    table: tableProxy.requests.map(({ body }) => body),
    batches: inBucket('batches'),
    packs: inBucket('packs'),
    log: tidemark.log.lines.map((line) => JSON.stringify(line)),
    replies,
  };
  const opened = Object.entries(seen).map(([place, texts]) => ({
    place,
    forms: texts.map((text) => decoded(Buffer.from(text))),
  }));
  const holding = (word: string) =>
    opened.flatMap(({ place, forms }) => (forms.some((form) => form.includes(word)) ? place : []));
  expect(holding(CONTROL)).toEqual(['events', 'table', 'batches', 'packs', 'replies']);
  expect(holding('vault')).toEqual(['work', 'table', 'log', 'replies']);
  expect(holding('"name":"adopted"')).toEqual(expect.arrayContaining(['batches', 'packs']));
  expect(holding(CANARY)).toEqual([]);
});

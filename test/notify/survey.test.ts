import { afterAll, beforeAll, expect, test } from 'vitest';
import { clusterKey } from '../../lib/clusters/clusters.ts';
import { collect } from '../../lib/common/streams.ts';
import { addToInventory } from '../../lib/inventory/inventory.ts';
import { recordKey } from '../../lib/inventory/records.ts';
import { noticesOf, type EventNotice } from '../../lib/notices/notices.ts';
import { receiverKey } from '../../lib/notices/receivers.ts';
import { queryDocs, toItem } from '../../lib/store/documents.ts';
import { mergeNotify, NotifyMessageSchema } from '../../lib/work/notify.ts';
import { notify } from '../../lib/workers/notify.ts';
import { validate } from '../../lib/common/validate.ts';
import { startStore, testServices, type TestStore } from '../support/store.ts';

let store: TestStore;
beforeAll(async () => {
  store = await startStore();
});
afterAll(() => store.stop());

const whole = { type: 'objects', cluster: 'c', bundle: 'b' } as const;

test('a survey with no time left stops, and later messages tell of each remaining object once', async () => {
  const services = testServices(store.table());
  const { table, queued } = services;
  const names = Array.from({ length: 260 }, (_, i) => `o${1000 + i}`);
  const failing = [0, 248, 249, 250, 259].map((i) => names[i]!);
  const recordOf = (name: string) => {
    const status = { state: failing.includes(name) ? 'Failed' : 'InSync' };
    return toItem(recordKey('c', name), { apiVersion: 'v1', kind: 'ConfigMap', name, bundle: 'b', verdict: status });
  };
  await table.putMany([
    toItem(clusterKey('c'), { name: 'c' }),
    toItem(receiverKey('ops'), { name: 'ops', id: 'r', on: ['failed'] }),
    ...names.map(recordOf),
  ]);
  await addToInventory(table, 'c', 'b', names);
  const told = async () =>
    (await collect(queryDocs<EventNotice>(table, noticesOf('r')))).map(({ value }) => value.event.object!.name).sort();
  const surveys = () =>
    queued.notify
      .splice(0)
      .map(({ body }) => validate(NotifyMessageSchema, body, 'the message'))
      .filter(({ type }) => type === 'objects');

  await notify(services, whole, Date.now());
  expect(await told()).toEqual(failing.slice(0, 2));
  const rest = surveys();
  expect(rest).toHaveLength(1);
  await notify(services, rest[0]!, Date.now());
  expect([await told(), surveys()]).toEqual([failing, []]);
});

test('of two surveys that wait to resume, the one that has come further goes on', () => {
  const [near, far] = [
    { ...whole, after: 'a' },
    { ...whole, after: 'b' },
  ];
  expect([mergeNotify(near, far), mergeNotify(far, near)]).toEqual([far, far]);
});

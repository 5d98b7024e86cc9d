import { afterAll, beforeAll, expect, test } from 'vitest';
import { storeWrites } from '../../lib/audit/store.ts';
import { HOUR, rfc3339 } from '../../lib/common/time.ts';
import { newNotice } from '../../lib/notices/notices.ts';
import { withAuthors } from '../../lib/notify/authors.ts';
import { newWorld, timeOf } from '../history/world.ts';
import { startStore, type TestStore } from '../support/store.ts';

let store: TestStore;
beforeAll(async () => void (store = await startStore()));
afterAll(() => store.stop());

const object = { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'shop', name: 'web' };

/** Records each writer's version, and says who is named for the drift at the last one. */
async function named(cluster: string, drift: object, ...versions: [writer: string, ports: object[]][]) {
  const world = await newWorld(store.table(), cluster);
  const { services, truth } = world;
  await world.deliver(await world.baseline(1));
  for (const [i, [manager, ports]] of versions.entries()) {
    const [version, time] = [i + 2, timeOf(i + 2)];
    const fieldsV1 = { 'f:spec': { 'f:ports': { 'k:{"port":80}': { '.': {}, 'f:to': {} } } } };
    const managedFields = [{ manager, time: rfc3339(time), fieldsV1 }];
    const metadata = { name: 'web', namespace: 'shop', resourceVersion: `${version}`, managedFields };
    truth.write(version, 'shop/web', '');
    truth.changes.at(-1)!.body = Buffer.from(JSON.stringify({ metadata, spec: { ports } }));
    const write = { user: manager, manager, resource: 'configmaps', namespace: 'shop', name: 'web' };
    const how = i === 0 ? ({ verb: 'create' } as const) : ({ verb: 'update', basedOn: `${version - 1}` } as const);
    await storeWrites(
      services.table,
      cluster,
      [{ ...write, ...how, version: `${version}`, start: time, end: time }],
      time,
    );
  }
  const last = versions.length + 1;
  await world.deliver(await world.batch(1, last));
  services.clock.now = timeOf(last) + HOUR;
  const event = { type: 'drift', state: 'Drifted', cluster, object, ...drift } as const;
  const notice = newNotice(timeOf(last), event, { seenAt: { epoch: 1, version: `${last}` } });
  const events = await withAuthors(services, [notice]);
  return events === 'wait' ? events : events[0]?.users?.map(({ name }) => name);
}

const [meant, drifted, extra] = [
  { port: 80, to: 8080 },
  { port: 80, to: 9 },
  { port: 443, to: 8443 },
];

test('a drift in one element of a list is not put down to who later added another', async () => {
  const drift = { fields: ['spec.ports[*].to'] };
  expect(await named('one', drift, ['helm', [meant]], ['ann', [drifted]], ['ann', [drifted, extra]])).toEqual(['ann']);
  expect(await named('two', drift, ['helm', [meant]], ['ann', [drifted]], ['bob', [drifted, extra]])).toBeUndefined();
  const repaired: Parameters<typeof named>[2][] = [
    ['helm', [meant]],
    ['bob', [drifted]],
    ['tidemark', [meant]],
  ];
  expect(await named('again', drift, ...repaired, ['ann', [drifted]])).toEqual(['ann']);
});

test('a drift whose paths history cannot show is not put down to who created the object', async () => {
  const inOtherVersion = { object: { ...object, apiVersion: 'v2' }, fields: ['spec.target'] };
  for (const [i, drift] of [inOtherVersion, { fields: [] }].entries())
    expect(await named(`blind-${i}`, drift, ['helm', [meant]], ['ann', [drifted]])).toBeUndefined();
  expect(await named('created', { fields: ['spec.ports[*].to'] }, ['helm', [drifted]])).toEqual(['helm']);
});

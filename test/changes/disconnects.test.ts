// A change that was seen late says how early it can have happened.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { rfc3339 } from '../../lib/common/time.ts';
import { putDisconnect } from '../../lib/history/model/disconnects.ts';
import { API_RESOURCE, newWorld, streamIn, timeOf, type World } from '../history/world.ts';
import { startStore, type TestStore } from '../support/store.ts';

let store: TestStore;
let world: World;

const ask = (route: string) => world.call('GET', `/v1/clusters/late/${route}`);
const range = (from: number, to: number) => `changes?since=${rfc3339(timeOf(from))}&until=${rfc3339(timeOf(to))}`;
const spansOf = ({ body }) =>
  body.items.filter(({ type }) => type === 'change').map(({ version, earliest }) => [Number(version), earliest]);
const SPANS = [
  [200, undefined],
  [500, timeOf(200)],
  [503, timeOf(200)],
  [520, undefined],
  [900, timeOf(600.5)],
];

// The cluster makes one version a second. The forwarder is away from 200 to 500, and 600 to 900 is a gap.
beforeAll(async () => {
  store = await startStore();
  world = streamIn((await newWorld(store.table(), 'late')).services, 'late', API_RESOURCE);
  for (const version of [1, 200, 500, 503, 520, 700]) world.truth.write(version, 'shop/app-config', `${version}`);
  await world.deliver(await world.baseline(10), await world.batch(10, 200));
  for (let brief = 20; brief < 140; brief++)
    await putDisconnect(world.services.table, world.id, { from: timeOf(brief) - 50, to: timeOf(brief) });
  await world.deliver(await world.batch(200, 520, undefined, { from: timeOf(200), to: timeOf(500) }));
  await world.deliver(await world.heartbeat(520, 600), await world.baseline(900));
  world.services.clock.now = timeOf(5000);
});
afterAll(() => store.stop());

test('changes and history give the same spans, on every page', async () => {
  expect(spansOf(await ask(range(11, 900)))).toEqual(SPANS);
  expect(spansOf(await ask(range(502, 510)))).toEqual([SPANS[2]]);
  const first = await ask(`${range(11, 900)}&limit=1`);
  expect(spansOf(await ask(`${range(11, 900)}&continue=${first.body.continue}`))).toEqual(SPANS.slice(1));
  const history = await ask(`history?kind=${API_RESOURCE.name}&namespace=shop&name=app-config`);
  expect(spansOf(history)).toEqual([[10, undefined], ...SPANS].reverse());
  expect(spansOf(await ask(`${range(300, 505)}&net=true`))).toEqual([[503, undefined]]);
});

test('a range names the absences that it overlaps, even after many brief ones', async () => {
  const away = { from: timeOf(200), to: timeOf(500) };
  expect((await ask(range(300, 400))).body).toMatchObject({ items: [], absences: [away] });
  expect((await ask(range(11, 400))).body.warnings.join()).toContain('the forwarder was away');
  expect((await ask(range(502, 510))).body.absences).toBeUndefined();
  expect((await ask(range(4000, 4500))).body.absences).toEqual([{ from: timeOf(900) }]);
});

test('history starts at a given version, and a part of a name matches', async () => {
  const history = `history?kind=${API_RESOURCE.name}&namespace=shop&name=app-config&limit=1`;
  for (const span of SPANS) expect(spansOf(await ask(`${history}&epoch=1&version=${span[0]}`))).toEqual([span]);
  expect((await ask(`${history}&version=500`)).status).toBe(400);
  const count = async (filter: string) => spansOf(await ask(`${range(11, 900)}&${filter}`)).length;
  const filters = ['nameContains=P-CON', 'nameContains=hop/app', 'nameContains=shop', 'name=app', 'managerContains=x'];
  expect(await Promise.all(filters.map(count))).toEqual([5, 5, 0, 0, 0]);
});

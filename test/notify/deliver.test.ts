import { randomBytes } from 'node:crypto';
import { Webhook } from 'standardwebhooks';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { collect } from '../../lib/common/streams.ts';
import { DAY, MINUTE, SECOND } from '../../lib/common/time.ts';
import { newNotice, noticesPartition, postNotices } from '../../lib/notices/notices.ts';
import { findReceiver, type Receiver } from '../../lib/notices/receivers.ts';
import { deliver } from '../../lib/notify/deliver.ts';
import { MAX_ATTEMPTS } from '../../lib/notify/outbox.ts';
import { checkedLookup } from '../../lib/notify/post.ts';
import { tell } from '../../lib/notify/told.ts';
import { getReceivers, removeReceiver, setReceiver, testReceiver } from '../../lib/service/receivers.ts';
import { readDoc } from '../../lib/store/documents.ts';
import { Keyring } from '../../lib/store/keyring.ts';
import { startReceiver, type TestReceiver } from '../support/receiver.ts';
import { startStore, testServices, type TestStore } from '../support/store.ts';

let store: TestStore;
let services: ReturnType<typeof testServices>;
let hook: TestReceiver;
let receiver: Receiver;
let secret: string;

const caller = (more = {}) =>
  ({ services: { ...services, ...more }, token: { name: 'admin', role: 'admin' } }) as never;
const set = (url = `${hook.url}/hidden-path?hidden-query`, more = {}) =>
  setReceiver(caller(more), 'ops', { url, format: 'json', on: ['drift'] });
const listed = async () => (await getReceivers(caller()))[0]!;
const drifts = (count: number) =>
  Array.from({ length: count }, () =>
    newNotice(services.now(), { type: 'drift', state: 'Repaired', cluster: 'c', bundle: 'b' }),
  );
const post = (count = 1) => postNotices(services, [receiver], drifts(count));
const counts = () => hook.requests.map(({ body }) => body.count);
const stored = () => collect(services.table.query({ pk: noticesPartition(receiver.id) }));

/** Runs the worker now, and again after each of these times. */
async function run(...waits: number[]) {
  for (const ms of [0, ...waits]) {
    services.clock.now += ms;
    await deliver(services, receiver);
  }
}

beforeAll(async () => {
  store = await startStore();
});
beforeEach(async () => {
  services = testServices(store.table());
  Object.assign(services.queues, { sendAt: () => undefined });
  hook = await startReceiver();
  await services.table.deleteAll({ pk: 'receivers' });
  secret = (await set()).secret!;
  receiver = (await findReceiver(services.table, 'ops'))!;
});
afterEach(() => hook.stop());
afterAll(() => store.stop());

test('1,000 drifts in a minute are five notifications, with true counts', async () => {
  for (let second = 0; second < 80; second++) {
    if (second < 60) await post(second < 40 ? 17 : 16);
    await run();
    services.clock.now += SECOND;
  }
  expect([counts().length, counts().reduce((a, b) => a + b)]).toEqual([5, 1000]);
  for (const { text } of hook.requests) expect(Buffer.byteLength(text)).toBeLessThan(20_000);
});

test('a retry has the same id and body, waits for Retry-After, and follows no redirect', async () => {
  const location = `${hook.url}/elsewhere`;
  hook.answers.push({ status: 429, headers: { 'retry-after': '60' } }, { status: 307, headers: { location } });
  await post();
  await run(SECOND, 59 * SECOND);
  expect(await listed()).toMatchObject({ waiting: 1, lastDelivery: { ok: false, error: 'it answered 429' } });
  await run(SECOND);
  expect((await listed()).lastDelivery?.error).toContain('no redirect');
  await run(4 * SECOND, DAY);
  expect(hook.requests).toHaveLength(3);
  expect(new Set(hook.requests.map((one) => one.path + one.headers['webhook-id'] + one.text)).size).toBe(1);
  for (const { text, headers } of hook.requests) new Webhook(secret).verify(text, headers);
  expect(await listed()).toMatchObject({ waiting: 0, lastDelivery: { ok: true, status: 204 } });
  expect(JSON.stringify([await listed(), services.log.lines, receiver, await stored()])).not.toMatch(/hidden|whsec/);
});

test('a receiver that stays down holds two items, and is later told how much it lost', async () => {
  hook.answers.push(...Array(MAX_ATTEMPTS).fill({ status: 500 }));
  await post(3);
  await run(SECOND);
  await post(450);
  await run(...Array(MAX_ATTEMPTS - 1).fill(5 * MINUTE));
  expect((await stored()).map(({ sk }) => sk)).toEqual(['last', 'outbox']);
  await run(DAY);
  expect(counts()).toEqual([...Array(MAX_ATTEMPTS).fill(3), 450]);
  expect(hook.requests.at(-1)!.body.lost).toBe(3);
});

test('what was given up on is listed, and is told though no later event comes', async () => {
  hook.answers.push(...Array(MAX_ATTEMPTS + 1).fill({ status: 500 }));
  await post(3);
  await run(...Array(MAX_ATTEMPTS).fill(5 * MINUTE));
  expect(await listed()).toMatchObject({ waiting: 0, lost: 3 });
  await run(DAY, DAY, DAY);
  expect(hook.requests).toHaveLength(MAX_ATTEMPTS + 2);
  expect(hook.requests.at(-1)!.body).toMatchObject({ type: 'lost', lost: 3, count: 0, command: 'tidemark status' });
  expect((await listed()).lost).toBe(0);
});

test('word of a loss holds no event back, and is given up on too until the receiver is set again', async () => {
  hook.answers.push(...Array(3 * MAX_ATTEMPTS + 1).fill({ status: 500 }));
  await post(3);
  await run(...Array(MAX_ATTEMPTS + 1).fill(5 * MINUTE));
  await post(2).then(() => run(SECOND));
  expect(hook.requests.slice(-2).map(({ body }) => [body.count, body.lost])).toEqual([
    [0, 3],
    [2, 3],
  ]);
  await run(...Array(2 * MAX_ATTEMPTS + 2).fill(DAY));
  expect([hook.requests.length, (await listed()).lost]).toEqual([3 * MAX_ATTEMPTS + 1, 5]);
  await set().then(() => run());
  expect(hook.requests.at(-1)).toMatchObject({ body: { type: 'lost', lost: 5 } });
  expect((await listed()).lost).toBe(0);
});

test('a 410 holds events back until the receiver is set again, which keeps its secret', async () => {
  hook.answers.push({ status: 410 });
  for (const _ of [1, 2]) await post().then(() => run(MINUTE));
  await run(MINUTE);
  expect([counts(), await listed()]).toMatchObject([[1], { stopped: true, waiting: 2, nextAttemptAt: undefined }]);
  expect(await set()).toMatchObject({ outcome: 'changed', secret: undefined });
  await post(2).then(() => run(MINUTE));
  expect(counts()).toEqual([1, 1, 3]);
  new Webhook(secret).verify(hook.requests[1]!.text, hook.requests[1]!.headers);
  expect((await set(`${hook.url}/other`)).secret).toMatch(/^whsec_/);
});

test('three workers at once send a notification once', async () => {
  await post(5);
  for (const _ of [1, 2, 3]) {
    await Promise.all([run(), run(), run()]);
    services.clock.now += MINUTE;
  }
  expect(counts()).toEqual([5]);
});

test.each([1, 2, 3, 4, 5, 6, 7, 8])('a crash before write %i loses nothing, and counts nothing twice', async (at) => {
  let writes = 0;
  const { table } = services;
  for (const method of ['put', 'putMany', 'deleteMany'] as const) {
    const real = table[method].bind(table) as (...args: unknown[]) => Promise<never>;
    vi.spyOn(table, method).mockImplementation((...args) =>
      ++writes === at ? Promise.reject(new Error('crash')) : real(...args),
    );
  }
  const key = { pk: 'told#c', sk: `crash ${at}` };
  const crashes: unknown[] = [];
  for (const _ of [1, 2, 3]) {
    const seen = await readDoc<never>(table, key);
    await tell(services, [receiver], { key, seen }, 'told', seen ? [] : drifts(2)).catch((error) =>
      crashes.push(error),
    );
    await run(MINUTE).catch((error) => crashes.push(error));
  }
  expect(crashes).toHaveLength(1);
  expect([...new Map(hook.requests.map(({ body }) => [body.id, body.count])).values()]).toEqual([2]);
});

test('a clock that was ahead does not hold a notification back', async () => {
  hook.answers.push({ status: 500 });
  await post().then(() => run(DAY, -DAY));
  await post().then(() => run(MINUTE));
  expect(counts()).toEqual([1, 1, 1]);
});

test('the bus gets a notification once, and its failure does not stop the receiver', async () => {
  const send = vi.fn<() => Promise<void>>().mockRejectedValueOnce(new Error('down'));
  Object.assign(services, { bus: { send } });
  hook.answers.push({ status: 500 }, { status: 500 });
  await post().then(() => run(MINUTE, MINUTE, MINUTE));
  const entry = { Source: 'tidemark.notifications', DetailType: 'drift', Detail: hook.requests[2]!.text };
  expect(send.mock.calls).toEqual([[entry], [entry]]);
});

test('the bus is tried again after the receiver has answered, and the receiver is not', async () => {
  const send = vi.fn<() => Promise<void>>().mockRejectedValueOnce(new Error('down'));
  Object.assign(services, { bus: { send } });
  await post().then(() => run(MINUTE, MINUTE, MINUTE));
  const entry = { Source: 'tidemark.notifications', DetailType: 'drift', Detail: hook.requests[0]!.text };
  expect([send.mock.calls, counts()]).toEqual([[[entry], [entry]], [1]]);
});

test('a bus that stays down delays no receiver, and each notification that it misses is logged', async () => {
  const send = vi.fn<() => Promise<void>>().mockRejectedValue(new Error('down'));
  Object.assign(services, { bus: { send } });
  for (let i = 0; i < 7; i++) await post().then(() => run(3 * SECOND));
  expect(counts()).toHaveLength(7);
  await run(...Array(MAX_ATTEMPTS).fill(5 * MINUTE));
  send.mockClear();
  await run(DAY);
  const missed = services.log.lines.filter(({ level }) => level === 'error').map(({ id }) => String(id));
  expect([send.mock.calls, missed.sort()]).toEqual([[], hook.requests.map(({ body }) => body.id).sort()]);
});

test('a URL opens after a key rotation, and one whose key is gone can be set again', async () => {
  const keys = [{ id: 'k7', secret: randomBytes(32) }];
  const keyring = new Keyring(async () => keys);
  expect((await testReceiver(caller({ keyring }), 'ops')).error).toContain('"k1" is gone');
  await set(hook.url, { keyring });
  keys.push({ id: 'k8', secret: randomBytes(32) });
  expect((await testReceiver(caller({ keyring }), 'ops')).ok).toBe(true);
});

test('on AWS a loopback receiver is refused when it is set, when it is dialled, and once its name is resolved', async () => {
  const stack = 'tidemark-prod';
  await expect(set(hook.url.replace('http', 'https'), { stack })).rejects.toThrow('its address is not public');
  expect([(await testReceiver(caller({ stack }), 'ops')).ok, hook.requests]).toEqual([false, []]);
  for (const all of [true, false]) {
    const resolve = (rule) => new Promise((done) => checkedLookup(rule)('localhost', { all }, done));
    expect([await resolve('public'), await resolve('any')]).toEqual([expect.any(Error), null]);
  }
});

test('removing a receiver leaves nothing, even of a notice that comes after it', async () => {
  await post().then(() => run(MINUTE));
  await removeReceiver(caller(), 'ops');
  expect(await stored()).toEqual([]);
  await post().then(() => run(MINUTE));
  expect([await stored(), counts()]).toEqual([[], [1]]);
});

import { expect, test } from 'vitest';
import { HOUR } from '../../lib/common/time.ts';
import { configMap } from './manifests.ts';
import { created } from './subject.ts';

const AHEAD = () => Date.now() + 2 * HOUR;

test('a write that failed while the clock was ahead does not wait for that time to come', async () => {
  const it = await created(configMap({ a: '1' }));
  it.onRequest = async () => ({ status: 503, headers: {}, body: Buffer.from('{"message":"a webhook is down"}') });
  expect((await it.apply(configMap({ a: '2' }), { now: AHEAD() })).kind).toBe('failed');
  it.onRequest = (_, send) => send();
  expect((await it.again()).kind).toBe('patched');
});

test('nor does a field that was contested then', async () => {
  const it = await created(configMap({ a: '1' }));
  const counter = { path: 'data.a', manager: 'operator', echoes: 10, level: 40, trips: 1 };
  it.lastApplied = {
    ...it.lastApplied,
    repairCounters: [{ ...counter, repairedAt: AHEAD(), retryAt: AHEAD() + 30_000 }],
  };
  await it.edit({ data: { a: 'edited' } }, 'operator');
  expect((await it.again()).kind).toBe('patched');
  await it.edit({ data: { a: 'edited' } }, 'operator');
  expect((await it.again()).kind).toBe('patched');
});

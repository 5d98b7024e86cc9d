import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { forwarderSessionName, relayQueueName } from '../../lib/aws/relay-names.ts';
import { renewedIdentity } from '../../lib/aws/renewed-credentials.ts';
import { StatusError } from '../../lib/common/errors.ts';
import { MINUTE } from '../../lib/common/time.ts';

beforeEach(() => {
  vi.useFakeTimers({ toFake: ['Date', 'performance'] });
  onTestFinished(() => void vi.useRealTimers());
});

/** Starts with the key k0. Each renewal gives the next, unless `failure` is set. */
function forwarder() {
  const api = { calls: 0, failure: undefined as Error | undefined };
  const issued = () => ({
    accessKeyId: `k${api.calls}`,
    secretAccessKey: 'dummy',
    sessionToken: 'dummy',
    lifetimeMs: 15 * MINUTE,
    bus: 'arn:aws:events:eu-west-1:111122223333:event-bus/b',
  });
  const identity = renewedIdentity(async () => {
    api.calls++;
    if (api.failure) throw api.failure;
    return issued();
  }, issued());
  async function keyAfter(minutes: number) {
    vi.advanceTimersByTime(minutes * MINUTE);
    const { accessKeyId } = await identity.credentials();
    await new Promise(setImmediate);
    return accessKeyId;
  }
  return { api, identity, keyAfter };
}

test('credentials are renewed at half their life, and no call waits for that', async () => {
  const { api, identity, keyAfter } = forwarder();
  expect([await keyAfter(7), api.calls]).toEqual(['k0', 0]);
  expect([await keyAfter(1), await keyAfter(0), api.calls]).toEqual(['k0', 'k1', 1]);
  expect(await identity.region()).toBe('eu-west-1');
});

test('while Tidemark is down they are used until shortly before they expire', async () => {
  const { api, keyAfter } = forwarder();
  api.failure = new StatusError('down', 503);
  expect([await keyAfter(8), await keyAfter(0), api.calls]).toEqual(['k0', 'k0', 1]);
  expect([await keyAfter(5), api.calls]).toEqual(['k0', 2]);
  await expect(keyAfter(1)).rejects.toThrow('down');
  api.failure = undefined;
  expect(await keyAfter(0)).toBe('k4');
});

test('they are not used again once the token is refused', async () => {
  const { api, keyAfter } = forwarder();
  api.failure = new StatusError('revoked', 401);
  await keyAfter(8);
  await expect(keyAfter(0)).rejects.toThrow('revoked');
});

test('neither a sleep of the machine nor a clock that is set back keeps expired ones in use', async () => {
  const { api, keyAfter } = forwarder();
  vi.setSystemTime(Date.now() + 60 * MINUTE);
  expect([await Promise.all([keyAfter(0), keyAfter(0)]), api.calls]).toEqual([['k1', 'k1'], 1]);
  vi.setSystemTime(Date.now() - 60 * MINUTE);
  expect(await keyAfter(15)).toBe('k2');
});

test.each(['tidemark-prod', 's'.repeat(60)])('in the stack %s, each cluster has names that AWS accepts', (stack) => {
  const clusters = ['a', 'A', 'a.b', 'a-b', 'arn:aws:eks:x/y+z=@', 'x'.repeat(200), `${'x'.repeat(199)}y`];
  const queues = clusters.map((cluster) => relayQueueName(stack, cluster));
  expect(new Set(queues).size).toBe(clusters.length);
  for (const name of queues)
    expect([name, name.startsWith(`${stack}_relay_`)]).toEqual([expect.stringMatching(/^[\w-]{1,80}$/), true]);
  for (const cluster of clusters) expect(forwarderSessionName(cluster)).toMatch(/^[\w-]{2,64}$/);
});

test("a queue's name stays the same from release to release", () => {
  expect(relayQueueName('tidemark-prod', 'a')).toBe('tidemark-prod_relay_a-ca978112ca1bbdca');
});

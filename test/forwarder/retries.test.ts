// When a forwarder tries again. The waits are recorded and skipped.
import pLimit from 'p-limit';
import { afterEach, expect, test, vi } from 'vitest';
import { MINUTE, SECOND } from '../../lib/common/time.ts';
import { Acknowledgements } from '../../lib/forwarder/acknowledgements.ts';
import { Heartbeats } from '../../lib/forwarder/heartbeats.ts';
import { Outbox } from '../../lib/forwarder/outbox.ts';
import { Reflector } from '../../lib/forwarder/reflector.ts';
import { LOCAL_INTERVALS } from '../../lib/forwarder/settings.ts';
import { Unreachable } from '../../lib/kube/client.ts';
import { discoverVersion } from '../../lib/kube/discovery.ts';
import { sharedCluster } from '../support/cluster.ts';

const waits = vi.hoisted((): number[] => []);
vi.mock('../../lib/common/wait.ts', async (original) => ({
  ...(await original()),
  sleep: async (ms: number) => void waits.push(ms),
}));
afterEach(() => vi.useRealTimers());

const log = { info: () => undefined, warn: () => undefined };
const times = <T>(count: number, value: T) => Array<T>(count).fill(value);

/** Each attempt meets the next of `troubles`: no server, or a status. Gives the waits up to the baseline that follows. */
async function waitsThrough(troubles: ('down' | number)[]) {
  const { client } = await sharedCluster();
  const resource = (await discoverVersion(client, 'v1')).find(({ name }) => name === 'limitranges');
  const stopped = new AbortController();
  let trouble;
  const troubled = (method, body) => async (request) => {
    // Only the check that versions have not gone back asks for a single object.
    if (trouble === undefined || request.query?.limit === '1') return client[method](request);
    return { status: trouble, headers: {}, body };
  };
  const bus = { send: async ({ DetailType }) => (DetailType === 'baseline' ? stopped.abort() : undefined) };
  const deps = {
    client: {
      ...client,
      send: troubled('send', Buffer.from('{}')),
      open: troubled('open', [Buffer.from('{}')]),
    },
    async checkCluster() {
      trouble = troubles.shift();
      if (trouble === 'down') throw new Unreachable('down');
    },
    outbox: new Outbox(bus, 'c', 1),
    baselines: pLimit(1),
    digestKey: Buffer.alloc(32),
    ruleSet: () => ({ id: '', rules: [] }),
    intervals: LOCAL_INTERVALS,
    watchSeconds: () => 5,
    log,
  };
  waits.length = 0;
  const position = { resource: 'limitranges', apiVersion: 'v1', end: '1', version: '1', time: 0 };
  await new Reflector(deps, resource, position).run(stopped.signal);
  return waits.slice(0, -1);
}

test.each([
  ['an error and then a 410', [...times(14, 'down'), 503, 410]],
  ['a 410 and then an error', [...times(14, 'down'), 410, 503]],
  ['a baseline that had failed before', [410, 503, ...times(14, 'down')]],
])('an outage of the cluster does not lengthen the waits after it: %s', async (_name, troubles) => {
  expect(Math.max(...(await waitsThrough(troubles)))).toBeLessThanOrEqual(2 * SECOND);
});

test('watches that keep failing do not lengthen the wait for a baseline, but baselines that do', async () => {
  const afterWatches = await waitsThrough([...times(14, 503), 410]);
  expect(afterWatches.at(-2)).toBeGreaterThanOrEqual(MINUTE / 4);
  expect(Math.max(...afterWatches)).toBeLessThanOrEqual(MINUTE / 2);
  expect((await waitsThrough([410, ...times(14, 503)])).at(-1)).toBeGreaterThanOrEqual(2.5 * MINUTE);
});

test.each([{ crd: { uid: 'u', generation: 2 } }, {}])('a new baseline gets the whole ack timeout: %j', async (more) => {
  vi.useFakeTimers({ toFake: ['performance'] });
  const crd = { uid: 'u', generation: 1 };
  const recorded = { resource: 'cogs', apiVersion: 'v1', end: '5', version: '5', time: 0, baseline: '5', crd };
  const progress = { position: { ...recorded, end: '6' }, connected: true };
  const reflector = { id: 'cogs', progress };
  const restart = vi.fn<() => Promise<object>>(async () => reflector);
  const heartbeats = new Heartbeats();
  const acks = new Acknowledgements({ log, intervals: LOCAL_INTERVALS }, { all: [reflector], restart }, heartbeats);
  async function pollFor(seconds: number) {
    for (let second = 0; second < seconds; second++) {
      vi.advanceTimersByTime(SECOND);
      const now = performance.now();
      heartbeats.sent(now, now);
      await acks.compare([progress.position], { streams: [recorded], heardAt: now }, now);
    }
  }
  await pollFor(9);
  progress.position = { ...recorded, end: '9', version: '9', baseline: '9', ...more };
  await pollFor(9);
  expect(restart).not.toHaveBeenCalled();
  await pollFor(4);
  expect(restart).toHaveBeenCalledOnce();
});

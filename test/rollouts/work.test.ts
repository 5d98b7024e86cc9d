import { expect, test } from 'vitest';
import { putCluster } from '../../lib/clusters/clusters.ts';
import { queueRollouts } from '../../lib/work/rollout.ts';
import { deployment } from '../reconcile/samples.ts';
import { namespace, rig, useRig } from '../reconcile/setup.ts';

/* Many names for one API server, and no forwarder. A ConfigMap has no status, so it is healthy once it is written. */
useRig();

const flags = (value: string) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'flags' },
  data: { value },
});
const revisionsOf = async (bundle: string) => (await rig.call('GET', `/v1/bundles/${bundle}/revisions`)).revisions;

async function addClusters(group: string, count: number) {
  for (let i = 0; i < count; i++) {
    await putCluster(rig.services, `${group}-${i}`, {
      access: { type: 'local' },
      labels: { group, stage: `${i % 3}` },
    });
  }
}

test('the placements that a rollout reads grow in proportion to its clusters, even if one is slow', async () => {
  const { table } = rig.services;
  const getMany = table.getMany.bind(table);
  let read = 0;
  table.getMany = (keys) => ((read += keys.filter(({ pk }) => pk.startsWith('placements#')).length), getMany(keys));

  const perCluster = async (group: string, count: number) => {
    await addClusters(group, count);
    read = 0;
    const options = { rollout: { stages: ['stage=0', 'stage=1'] } };
    await rig.commit(group, [flags('1')], { namespace, target: { selector: `group=${group}` }, options });
    // Each report is handled before the next cluster is checked, which is the most costly order.
    while (rig.queue.length > 0) {
      const next = Math.max(
        0,
        rig.queue.findIndex(({ type }) => type === 'rollout'),
      );
      await rig.work(rig.queue.splice(next, 1)[0]!);
    }
    expect((await revisionsOf(group))[0].rollout).toMatchObject({ phase: 'Finished', stage: 3 });
    return read / count;
  };
  expect(await perCluster('many', 30)).toBeLessThanOrEqual(1.2 * (await perCluster('few', 9)));
});

test('a gate that cannot see an object looks again by itself, ever less often', async () => {
  const delays: number[] = [];
  rig.services.queues.sendAt = (_queue, { body }, time) => {
    if (body.type === 'check') delays.push(time - rig.services.now());
  };
  await rig.apply('shop', [deployment('web', 'app:1')], { namespace, options: { rollout: {} } });
  const first = delays.at(-1)!;
  rig.clock.ahead = 4 * 60_000;
  await rig.sync();
  expect(delays.at(-1)).toBeGreaterThan(first + 30_000);
});

test('with every message lost the schedule goes on, and two workers roll back only once', async () => {
  await addClusters('all', 2);
  const settings = { namespace, target: { selector: 'group=all' } };
  await rig.apply('shop', [flags('1')], settings);
  const options = { rollout: { stages: ['stage=0'], rollbackOnFailure: true } };
  await rig.commit('shop', [flags('2')], { ...settings, options });

  // No check ever reports, not even the one that is asked for when the timeout passes.
  rig.queue.length = 0;
  rig.clock.ahead = 13 * 60_000;
  await queueRollouts(rig.services, 'tick');
  const [message] = rig.queue.splice(0);
  await rig.work(message!);
  expect(rig.queue.splice(0)).toMatchObject([{ type: 'check', cluster: 'all-0' }]);
  rig.clock.ahead += 2 * 60_000;
  await Promise.all([rig.work(message!), rig.work(message!)]);
  await rig.work(message!);
  await rig.drain();
  expect(await revisionsOf('shop')).toMatchObject([
    { number: 3, restores: 1, undoes: 2 },
    { number: 2, rollout: { phase: 'Failed', stage: 1 } },
    { number: 1 },
  ]);
  await queueRollouts(rig.services, 'tick');
  expect(rig.queue).toEqual([]);
});

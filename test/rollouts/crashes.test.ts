import { expect, test, vi } from 'vitest';
import { queueRollouts } from '../../lib/work/rollout.ts';
import { cluster, configMaps, liveNames, namespace, rig, useRig, writes } from '../reconcile/setup.ts';

/* What the soak of rollouts found. There is no forwarder, so a Deployment is never seen healthy, and its rollout times out. */
useRig();

const configMap = (name: string, value = '1') => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  data: { value },
});
const neverHealthy = {
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'web' },
  spec: {
    selector: { matchLabels: { app: 'web' } },
    template: { metadata: { labels: { app: 'web' } }, spec: { containers: [{ name: 'web', image: 'app' }] } },
  },
};

/** The next check dies at its first write to the table once `isTime` holds. That write takes effect if `after` is set. */
async function crashOnce(isTime: (item: { sk: string }) => boolean, after = false) {
  const { table } = rig.services;
  const put = table.put.bind(table);
  let isDead = false;
  const spy = vi.spyOn(table, 'put').mockImplementation(async (item, condition) => {
    if (!isDead && !isTime(item)) return put(item, condition);
    if (!isDead && after) await put(item, condition);
    isDead = true;
    throw Object.assign(new Error('killed'), { $metadata: {} });
  });
  await expect(rig.drain()).rejects.toThrow('killed');
  spy.mockRestore();
}

async function timeOut() {
  for (let i = 0; i < 3; i++) {
    rig.clock.ahead += 13 * 60_000;
    await queueRollouts(rig.services, 'tick');
    await rig.drain();
  }
}

async function commitBadRevision() {
  await rig.apply('shop', [configMap('old')], { namespace, options: { prune: true } });
  const options = { prune: true, rollout: { rollbackOnFailure: true } };
  await rig.commit('shop', [configMap('old'), configMap('new'), neverHealthy], { namespace, options });
}

test.each([true, false])(
  'a rollback prunes what was created just before a crash (checked again: %s)',
  async (again) => {
    await commitBadRevision();
    await crashOnce(() => writes().some(({ body }) => body.includes('"new"')));
    expect(await liveNames()).toEqual(['new', 'old']);
    if (again) await rig.sync();
    else {
      // No check runs until the rollout has failed.
      for (let i = 0; i < 3; i++) {
        rig.queue.length = 0;
        rig.clock.ahead += 13 * 60_000;
        await rig.work({ type: 'rollout', bundle: 'shop' });
      }
      await rig.sync();
    }
    await timeOut();
    expect((await rig.call('GET', '/v1/bundles/shop/revisions')).revisions[0].undoes).toBe(2);
    expect(await liveNames()).toEqual(['old']);
  },
);

test('but not what someone else created after a crash just before the creation', async () => {
  await commitBadRevision();
  await crashOnce(({ sk }) => sk.endsWith('new') && rig.proxy.requests.some(({ path }) => path.includes('/new')), true);
  await cluster.ok('POST', configMaps(), configMap('new', 'theirs'));
  await rig.sync();
  await timeOut();
  expect((await rig.call('GET', '/v1/bundles/shop/revisions')).revisions[0].undoes).toBe(2);
  expect(await liveNames()).toEqual(['new', 'old']);
});

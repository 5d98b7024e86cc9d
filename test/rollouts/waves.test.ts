import { randomBytes } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { collect } from '../../lib/common/streams.ts';
import { writesOn } from '../../lib/inventory/writes.ts';
import { queueBundles } from '../../lib/work/reconcile.ts';
import { eventually } from '../support/eventually.ts';
import { configMap, newBundle, prod, prodProxy, tidemark, useFleet, web } from './fleet.ts';

const GROUP = `g${randomBytes(4).toString('hex')}.example.com`;
useFleet(['customresourcedefinitions', `${GROUP}/*`]);

const IN_PROD = { clusters: ['prod'] };
const STUCK = [{ type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded' }];
const waitingAt = (step: string) => ({ clusters: [{ rollout: { state: 'Rolling', step } }] });

describe('one cluster', () => {
  test('a wave and the prune wait for health, at no request, and what they have not reached is still repaired', async () => {
    const shop = await newBundle(IN_PROD);
    const options = { rollout: {}, prune: true };
    await shop.apply([configMap('old'), web('app:1'), configMap('late', '1', 1)], options);
    await shop.until(waitingAt('wave 0'));
    expect(await shop.valueIn(prod, 'late')).toBeUndefined();
    await shop.reportInProd('app:1');
    await shop.until({ state: 'InSync', health: 'Healthy', rollout: { phase: 'Finished' } });

    // The Deployment's status still says that all is well, but it is that of the generation before.
    await shop.apply([configMap('new'), web('app:2'), configMap('late', '2', 1)], options);
    await shop.until({ health: 'Progressing', ...waitingAt('wave 0') });
    await prod.ok('PATCH', shop.configMapPath('late'), { data: { value: 'by hand' } });
    await prod.ok('DELETE', shop.configMapPath('old'));
    await eventually(async () => {
      expect([await shop.valueIn(prod, 'late'), await shop.valueIn(prod, 'old')]).toEqual(['1', '1']);
    });

    // Until history has the two repairs, a check rightly asks the cluster about them.
    await eventually(async () => {
      for (const path of ['late', 'old'].map(shop.configMapPath)) {
        expect((await tidemark.request('GET', `/clusters/prod${path}`)).body).toEqual(await prod.ok('GET', path));
      }
    });
    await tidemark.idle();
    const requests = () =>
      prodProxy.requests.filter(({ path }) => path.includes(shop.name)).map(({ method }) => method);
    const before = requests().length;
    await shop.reportInProd('app:2', 0);
    await shop.until({ clusters: [{ rollout: { holdups: [{ reason: expect.stringContaining('available') }] } }] });
    expect(requests().slice(before)).toEqual([]);

    await shop.reportInProd('app:2');
    await shop.until({ state: 'InSync', rollout: { phase: 'Finished' }, clusters: [{ dropped: [] }] });
    expect([await shop.valueIn(prod, 'late'), await shop.valueIn(prod, 'old')]).toEqual(['2', undefined]);
  });

  test('a failure halts it for good, and the same apply is a new attempt', async () => {
    const shop = await newBundle(IN_PROD);
    const objects = [web('app:1'), configMap('late', '1', 1)];
    await shop.apply(objects, { rollout: { rollbackOnFailure: true } });
    await shop.reportInProd('app:1', 0, STUCK);
    const { rollout } = await shop.until({
      state: 'Failed',
      cause: 'rolloutFailed',
      health: 'Degraded',
      rollout: { phase: 'Failed' },
    });
    // No revision has finished, so there is none to go back to.
    expect(rollout.failure).toMatchObject({ cluster: 'prod', timedOut: false });
    expect(rollout.failure.restores).toBeUndefined();

    await shop.reportInProd('app:1');
    await shop.until({
      revision: 1,
      clusters: [{ rollout: { state: 'Halted' }, objects: [{ health: 'Healthy' }, {}] }],
    });
    expect((await shop.send('POST', '/promote', {})).body.message).toContain('has failed');
    expect(await shop.valueIn(prod, 'late')).toBeUndefined();

    expect(await shop.apply(objects, { rollout: { rollbackOnFailure: true } })).toMatchObject({ number: 2 });
    await shop.until({ state: 'InSync', rollout: { phase: 'Finished' } });
    expect(await shop.valueIn(prod, 'late')).toBe('1');
  });

  test('a failure from before a revision does not fail it', async () => {
    const shop = await newBundle(IN_PROD);
    await shop.apply([web('app:1')], { rollout: {} });
    await shop.reportInProd('app:1', 0, STUCK);
    await shop.until({ rollout: { phase: 'Failed' } });
    await shop.apply([web('app:1'), configMap('was-missing')], { rollout: {} });
    const holdups = [{ reason: expect.stringContaining('it had failed before this revision') }];
    await shop.until({ rollout: { phase: 'Progressing' }, clusters: [{ rollout: { holdups } }] });
    await shop.reportInProd('app:1');
    await shop.until({ rollout: { phase: 'Finished' } });
  });

  test('a rollback after a failure deletes what the revision created, and not what it adopted', async () => {
    const shop = await newBundle(IN_PROD);
    await prod.ok('POST', shop.configMapPath('').slice(0, -1), configMap('adopted'));
    await shop.apply([configMap('flag')], { prune: true });
    const options = { rollout: { rollbackOnFailure: true }, degradedWhen: ['ConfigMap/flag:data.value == "bad"'] };
    await shop.apply([configMap('flag', 'bad'), configMap('adopted'), configMap('created')], options);
    await shop.until({ revision: 3, state: 'InSync', clusters: [{ dropped: [{ name: 'adopted' }] }] });
    expect([await shop.valueIn(prod, 'adopted'), await shop.valueIn(prod, 'created')]).toEqual(['1', undefined]);
  });

  test('a write that was refused is not made once the rollout has failed', async () => {
    const shop = await newBundle(IN_PROD);
    const isIt = ({ method, path }) => method === 'POST' && path.includes(shop.name);
    const refusal = prodProxy.inject(isIt, { fail: { status: 403, body: { message: 'not now' } } }, Infinity);
    await shop.apply([configMap('flag')], { rollout: { healthTimeoutMs: 1000 } });
    await shop.until({ rollout: { phase: 'Failed' } });
    refusal.lift();
    const { checkedAt } = (await shop.status()).clusters[0];
    await queueBundles(tidemark.services, [{ cluster: 'prod', bundle: shop.name, retry: true }], 'test');
    await eventually(async () => expect((await shop.status()).clusters[0].checkedAt).toBeGreaterThan(checkedAt));
    expect(await shop.valueIn(prod, 'flag')).toBeUndefined();
  });

  test('nothing is pruned while a wave that had passed is no longer healthy', async () => {
    const shop = await newBundle(IN_PROD);
    await shop.apply([configMap('old')]);
    await shop.until({ state: 'InSync' });
    const options = { rollout: {}, prune: true, healthyWhen: ['ConfigMap/late:"ready" in data'] };
    await shop.apply([web('app:1'), configMap('late', '1', 1)], options);
    await shop.reportInProd('app:1');
    await shop.until(waitingAt('wave 1'));
    await shop.reportInProd('app:1', 0);
    await shop.until({ clusters: [{ objects: [{ health: 'Progressing' }, {}] }] });
    await prod.ok('PATCH', shop.configMapPath('late'), { data: { ready: 'yes' } });
    await shop.until({ clusters: [{ rollout: { holdups: [{ object: { name: 'web' } }] } }] });
    expect(await shop.valueIn(prod, 'old')).toBe('1');
    await shop.reportInProd('app:1');
    await shop.until({ state: 'InSync', clusters: [{ dropped: [] }] });
  });

  test('a manifest that the server calls invalid fails it without a wait', async () => {
    const shop = await newBundle(IN_PROD);
    await shop.apply([web('app:1', { replicas: -1 })], { rollout: {} });
    const { rollout } = await shop.until({ rollout: { phase: 'Failed' } });
    expect(rollout.failure.reason).toContain('spec.replicas');
  });

  test('a soak starts again when pods stop being ready, but not for a scaling or a stamp', async () => {
    const shop = await newBundle(IN_PROD);
    await shop.apply([web('app:1')], { rollout: { soakMs: 3_600_000 } });
    await shop.reportInProd('app:1');
    const { soakEndsAt } = (await shop.until({ rollout: { phase: 'Soaking' } })).rollout;

    await prod.ok('PATCH', shop.webPath, { metadata: { annotations: { stamp: 'now' } }, spec: { replicas: 3 } });
    await shop.reportInProd('app:1', 1);
    const scaled = await shop.until({ clusters: [{ objects: [{ healthReason: expect.stringContaining('1 of 3') }] }] });
    await shop.reportInProd('app:1', 3);
    const { clusters } = await shop.until({ health: 'Healthy' });
    await eventually(async () => {
      expect((await shop.status()).clusters[0].checkedAt).toBeGreaterThan(scaled.clusters[0].checkedAt);
    });
    expect(clusters[0].rollout.state).toBe('Done');
    expect((await shop.status()).rollout).toMatchObject({ phase: 'Soaking', soakEndsAt });

    // Once a check has seen it healthy at this generation, fewer ready pods are a lapse.
    await eventually(async () => {
      await shop.reportInProd('app:1', 3);
      await new Promise((resolve) => setTimeout(resolve, 300));
      await shop.reportInProd('app:1', 2);
      await eventually(async () => expect((await shop.status()).rollout.phase).toBe('Progressing'), {
        timeoutMs: 3000,
      });
    });
    expect((await shop.send('POST', '/promote', {})).body.message).toContain('prod is not healthy');
    await shop.reportInProd('app:1', 3);
    expect((await shop.until({ rollout: { phase: 'Soaking' } })).rollout.soakEndsAt).toBeGreaterThan(soakEndsAt);
    expect((await shop.ok('POST', '/promote', {})).rollout.phase).toBe('Finished');
  });

  test('a custom resource is given time to answer a write, since its status may be from before', async () => {
    const shop = await newBundle(IN_PROD);
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    const versions = [{ name: 'v1', served: true, storage: true, schema, subresources: { status: {} } }];
    const crd = {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `stores.${GROUP}` },
      spec: { group: GROUP, scope: 'Namespaced', names: { kind: 'Store', plural: 'stores' }, versions },
    };
    const store = (size: number) => ({
      apiVersion: `${GROUP}/v1`,
      kind: 'Store',
      metadata: { name: 'db' },
      spec: { size },
    });
    const path = `/apis/${GROUP}/v1/namespaces/${shop.name}/stores/db`;
    const report = (status: string) =>
      prod.ok('PATCH', `${path}/status`, { status: { conditions: [{ type: 'Ready', status }] } });

    // With no controller it passes in the end, and is named.
    await shop.apply([crd, store(1), configMap('late', '1', 1)], { rollout: {} });
    await shop.until({ health: 'Unjudged', rollout: { phase: 'Finished' } });
    await report('True');
    await shop.until({ health: 'Healthy' });

    await shop.apply([crd, store(2), configMap('late', '2', 1)], { rollout: {} });
    await shop.until({ revision: 2, rollout: { phase: 'Finished' } });
    const writes = await collect(writesOn(tidemark.services.table, 'prod', Date.now(), ''));
    const [first, second] = ['db', 'late'].map(
      (name) => writes.find(([id, { revision }]) => id.endsWith(`${shop.name}/${name}`) && revision === 2)![1].at,
    );
    expect(second! - first!).toBeGreaterThanOrEqual(3000);
    await prod.ok('DELETE', `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/stores.${GROUP}`);
  });

  test('a rule overrides health, with or without a rollout', async () => {
    const shop = await newBundle(IN_PROD);
    await shop.apply([configMap('flag', 'off')], { healthyWhen: ['cm/flag:data.value == "on"'] });
    await shop.until({ state: 'InSync', health: 'Progressing' });
    await shop.apply([configMap('flag', 'bad')], { rollout: {}, degradedWhen: ['ConfigMap:data.value == "bad"'] });
    const { rollout } = await shop.until({ health: 'Degraded', rollout: { phase: 'Failed' } });
    expect(rollout.failure.reason).toContain('--degraded-when is true');
  });
});

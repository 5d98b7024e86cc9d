import { describe, expect, test } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { canary, configMap, label, newBundle, prod, prodProxy, tidemark, useFleet, web } from './fleet.ts';

useFleet();

const stages = ['env=canary'];
const FINISHED = { state: 'InSync', rollout: { phase: 'Finished' } };
const AWAITING = { cause: 'rollingOut', rollout: { phase: 'AwaitingPromotion', stage: 1 } };

describe('stages', () => {
  test('a bad image stops at the canary and is rolled back once, while prod is repaired to its own revision', async () => {
    const shop = await newBundle();
    await shop.apply([web('app:1'), configMap('flags')], { rollout: { stages, soakMs: 200 } });
    await shop.reportInProd('app:1');
    await shop.until(FINISHED);

    const rollout = { stages, rollbackOnFailure: true };
    await shop.apply([web('app:does-not-exist', { progressDeadlineSeconds: 3 }), configMap('flags', '2')], { rollout });
    await prod.ok('PATCH', shop.configMapPath('flags'), { data: { value: 'by hand' } });
    await eventually(async () => expect(await shop.valueIn(prod, 'flags')).toBe('1'));

    const { rolledBack } = await shop.until({ revision: 3, health: 'Healthy', ...FINISHED });
    expect(rolledBack).toMatchObject({
      revision: 2,
      phase: 'Failed',
      stage: 1,
      failure: { cluster: 'canary', restores: 1 },
    });
    expect(rolledBack.failure.reason).toMatch(/ImagePullBackOff|ErrImagePull/);
    expect([await shop.imageIn(canary), await shop.valueIn(canary, 'flags')]).toEqual(['app:1', '1']);
    expect(prodProxy.requests.filter(({ body }) => body.includes('does-not-exist'))).toEqual([]);
    const { revisions } = await shop.ok('GET', '/revisions');
    expect(revisions.map(({ undoes, rollout: { phase } }) => [undoes, phase])).toEqual([
      [2, 'Finished'],
      [undefined, 'Failed'],
      [undefined, 'Finished'],
    ]);

    // The revision before the current one is the bad one. It must be asked for by number, and pass its stages.
    expect((await shop.send('POST', '/rollback', {})).body.message).toContain('revision 2 failed: pass --to');
    expect((await shop.ok('POST', '/rollback', { to: 2 })).rollout.stages).toHaveLength(2);
  });

  test('--manual waits for promote, and a newer revision or a rollback cuts in', async () => {
    const shop = await newBundle();
    const options = { rollout: { stages, manual: true } };
    await shop.apply([configMap('flags', '1')], options);
    await shop.until({ state: 'Pending', ...AWAITING, clusters: [{ revision: 1 }, { revision: 0, state: 'Pending' }] });
    const limited = await tidemark.newToken({ role: 'operator', clusters: ['canary'] });
    expect((await shop.send('POST', '/promote', {}, limited)).status).toBe(403);
    expect((await shop.ok('GET', '', undefined, limited)).rollout).toBeUndefined();
    expect((await shop.send('POST', '/promote', { ifRevision: 2 })).status).toBe(409);
    await shop.ok('POST', '/promote', {});
    await shop.until(FINISHED);

    for (const revision of [2, 3]) {
      await shop.apply([configMap('flags', String(revision))], options);
      await shop.until({ ...AWAITING, clusters: [{ revision }, { revision: 1, state: 'InSync' }] });
    }
    expect((await shop.ok('GET', '/manifests?cluster=prod')).revision).toBe(1);
    expect([await shop.valueIn(canary, 'flags'), await shop.valueIn(prod, 'flags')]).toEqual(['3', '1']);
    await shop.ok('POST', '/rollback', { to: 1 });
    await shop.until({ ...FINISHED, clusters: [{ revision: 4 }, { revision: 4 }] });
    expect(await shop.valueIn(canary, 'flags')).toBe('1');
  });

  test('a paused cluster holds its stage until the timeout, is named, and does not start afterwards', async () => {
    const shop = await newBundle();
    await shop.apply([configMap('flags', '1')]);
    await shop.until({ state: 'InSync' });
    await tidemark.request('PUT', '/v1/pauses', { cluster: 'canary', bundle: shop.name, reason: 'upgrade' });
    await shop.apply([configMap('flags', '2')], { rollout: { stages, healthTimeoutMs: 1000 } });
    const { rollout } = await shop.until({ rollout: { phase: 'Failed' } });
    expect(rollout.failure).toMatchObject({
      timedOut: true,
      reason: expect.stringMatching(/^canary .*paused.*upgrade/),
    });

    await tidemark.request('DELETE', `/v1/pauses?cluster=canary&bundle=${shop.name}`);
    await canary.ok('PATCH', shop.configMapPath('flags'), { data: { value: 'by hand' } });
    await eventually(async () => expect(await shop.valueIn(canary, 'flags')).toBe('1'));
    expect(await shop.valueIn(prod, 'flags')).toBe('1');
  });

  test('a cluster that joins gets the last revision that finished, and the new one when that has finished too', async () => {
    const shop = await newBundle({ selector: 'joins' });
    await label('canary', 'joins', 'yes');
    await shop.apply([configMap('flags', '1')]);
    await shop.apply([configMap('flags', '2')], { rollout: { soakMs: 3_600_000 } });
    await shop.until({ rollout: { phase: 'Soaking' } });
    await label('prod', 'joins', 'yes');
    await tidemark.local.runtime.tick();
    await eventually(async () => expect(await shop.valueIn(prod, 'flags')).toBe('1'));
    await shop.ok('POST', '/promote', {});
    await eventually(async () => expect(await shop.valueIn(prod, 'flags')).toBe('2'));
  });

  test('an object that moves to a bundle in stages is not pruned where that bundle has not arrived', async () => {
    const [shop, other] = [await newBundle(), await newBundle()];
    const elsewhere = { namespace: shop.name };
    await shop.apply([configMap('stays'), configMap('moves')], { prune: true });
    await other.apply([configMap('own')], {}, undefined, elsewhere);
    await Promise.all([shop.until({ state: 'InSync' }), other.until({ state: 'InSync' })]);
    const { uid } = (await prod.ok('GET', shop.configMapPath('moves'))).metadata;

    await tidemark.request('PUT', '/v1/pauses', { cluster: 'canary', bundle: other.name });
    await other.apply(
      [configMap('own'), configMap('moves')],
      { prune: true, rollout: { stages } },
      undefined,
      elsewhere,
    );
    await shop.apply([configMap('stays')], { prune: true });
    await shop.until({ state: 'InSync', revision: 2 });
    await tidemark.request('DELETE', `/v1/pauses?cluster=canary&bundle=${other.name}`);
    await other.until(FINISHED);
    expect((await prod.ok('GET', shop.configMapPath('moves'))).metadata.uid).toBe(uid);
  });

  test.each([
    [
      { rollout: { stages: ['env=nowhere'] } },
      /--stage env=nowhere matches none of the bundle's clusters \(canary, prod\)/,
    ],
    [{ rollout: { stages: ['env', 'env=prod'] } }, /--stage env=prod matches only clusters that an earlier/],
    [{ rollout: { stages: ['env in ('] } }, /^--stage env in \(: /],
    [{ rollout: { manual: true } }, /--manual needs --stage/],
    [{ rollout: {}, observe: true }, /--observe/],
    [{ healthyWhen: ['ConfigMap:data.value =='] }, /--healthy-when/],
    [{ degradedWhen: ['ConfigMap/nope:true'] }, /--degraded-when ConfigMap\/nope matches no object/],
  ])('%j is refused, and nothing is stored', async (options, message) => {
    const shop = await newBundle();
    expect((await shop.tryApply([configMap('flags')], options)).body.message).toMatch(message);
    expect((await shop.send('GET', '')).status).toBe(404);
  });
});

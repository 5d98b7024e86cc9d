import { describe, expect, it } from 'vitest';
import { putCluster } from '../../lib/clusters/clusters.ts';
import type { Token } from '../../lib/contract/tokens.ts';
import { ADMIN } from './rig.ts';
import { configMap, namespaceNamed } from './samples.ts';
import { cluster, namespace, rig, useRig, writes } from './setup.ts';

useRig();

const team = (): Token => ({ ...ADMIN, id: 't1', name: 'team', role: 'operator', namespaces: [namespace] });
const forbidden = { code: 403 };

describe('a token that is limited to a namespace', () => {
  it('applies within it, and nowhere else', async () => {
    expect(await rig.apply('app', [configMap('a')], { namespace }, team())).toMatchObject({ author: 'team (t1)' });
    for (const object of [configMap('a', {}, { namespace: 'default' }), namespaceNamed(namespace)]) {
      await expect(rig.commit('app', [object], { namespace }, team())).rejects.toMatchObject(forbidden);
    }
  });

  it('writes no cluster-wide object that was accepted while the cluster was away, even after a rollback', async () => {
    const fault = rig.proxy.inject(() => true, { cut: true }, Infinity);
    await rig.commit('app', [namespaceNamed(`${namespace}-more`)], { namespace }, team());
    fault.lift();
    await rig.drain();
    expect(writes()).toEqual([]);
    expect((await rig.status('app')).objects[0].reason).toContain('limited to namespaces');

    await rig.apply('app', [configMap('a')], { namespace }, team());
    await rig.call('POST', '/v1/bundles/app/rollback');
    await rig.drain();
    expect((await cluster.request('GET', `/api/v1/namespaces/${namespace}-more`)).status).toBe(404);
  });

  it('sees only its part of a wider bundle, and can do nothing to it', async () => {
    const other = await cluster.namespace();
    await rig.apply('wide', [configMap('mine'), configMap('theirs', {}, { namespace: other })], { namespace });
    await rig.apply('hidden', [configMap('more')], { namespace: other });
    await rig.call('PUT', '/v1/pauses', { bundle: 'hidden' });
    expect((await rig.status('wide', team())).objects).toMatchObject([{ name: 'mine' }]);
    expect(JSON.stringify(await rig.call('GET', '/v1/bundles', {}, team()))).not.toMatch(/hidden|theirs/);
    await expect(rig.status('hidden', team())).rejects.toMatchObject({ code: 404 });

    const proposal = await rig.propose('wide', [configMap('mine')], { namespace });
    const attempts: [string, string, object?][] = [
      ['POST', '/v1/bundles/wide/revisions', proposal],
      ['POST', '/v1/bundles/wide/diffs', proposal],
      ['GET', '/v1/bundles/wide/revisions'],
      ['POST', '/v1/bundles/wide/rollback'],
      ['DELETE', '/v1/bundles/wide'],
      ['PUT', '/v1/pauses', { bundle: 'wide' }],
      ['PUT', '/v1/pauses', { cluster: 'one' }],
      ['PUT', '/v1/pauses'],
      ['DELETE', '/v1/pauses', { bundle: 'hidden' }],
      ['POST', '/v1/pauses/diffs', { bundle: 'hidden' }],
      ['POST', '/v1/clusters/one/verifications'],
    ];
    for (const [method, path, body] of attempts) {
      await expect(rig.call(method, path, body, team()), `${method} ${path}`).rejects.toMatchObject(forbidden);
    }
    const { jobs } = await rig.call('POST', '/v1/bundles/wide/diffs', proposal);
    await expect(rig.call('GET', `/v1/clusters/one/jobs/${jobs[0].id}`, {}, team())).rejects.toMatchObject({
      code: 404,
    });
  });

  it('neither restores nor prunes what an earlier revision had elsewhere', async () => {
    const other = await cluster.namespace();
    await rig.apply('app', [configMap('mine'), configMap('theirs', {}, { namespace: other })], { namespace });
    await rig.apply('app', [configMap('mine')], { namespace });
    await expect(rig.call('POST', '/v1/bundles/app/rollback', {}, team())).rejects.toMatchObject(forbidden);
    await rig.call('DELETE', '/v1/bundles/app', { prune: true }, team());
    await rig.drain();
    expect(writes().filter(({ method }) => method === 'DELETE')).toMatchObject([
      { path: expect.stringContaining('/mine') },
    ]);
  });
});

it('keeps a token that is limited to a cluster from other clusters, and from selectors', async () => {
  await putCluster(rig.services, 'two', { access: { type: 'local' } });
  const token: Token = { ...ADMIN, clusters: ['two'] };
  for (const target of [{ clusters: ['one', 'two'] }, { selector: 'env=prod' }]) {
    await expect(rig.commit('app', [configMap('a')], { namespace, target }, token)).rejects.toMatchObject(forbidden);
  }
  await rig.commit('app', [configMap('a')], { namespace, target: { clusters: ['one', 'two'] } });
  expect(JSON.stringify(await rig.call('GET', '/v1/bundles/app', {}, token))).not.toContain('"one"');
  await expect(rig.call('PUT', '/v1/pauses', { bundle: 'app' }, token)).rejects.toMatchObject(forbidden);
  expect(await rig.call('PUT', '/v1/pauses', { bundle: 'app', cluster: 'two' }, token)).toMatchObject({
    cluster: 'two',
  });
});

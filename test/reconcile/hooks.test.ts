import { describe, expect, it } from 'vitest';
import { commitRevision, findBundle } from '../../lib/bundles/bundles.ts';
import { contentsOwner, readRevisionIndex, storeChunk, timedId } from '../../lib/bundles/contents.ts';
import { requireCluster } from '../../lib/clusters/clusters.ts';
import { DAY } from '../../lib/common/time.ts';
import { leftOutReason } from '../../lib/manifests/hooks.ts';
import { headerOf } from '../../lib/manifests/manifests.ts';
import { deleteExpired } from '../../lib/service/cleanup.ts';
import { putBlob } from '../../lib/store/blobs.ts';
import { Keyring } from '../../lib/store/keyring.ts';
import { makeBlob } from '../../lib/wire/blob.ts';
import { configMap, secret } from './samples.ts';
import { cluster, configMaps, liveNames, namespace, rig, useRig, writes } from './setup.ts';

const [HELM, ARGO] = ['helm.sh/hook', 'argocd.argoproj.io/hook'];

it.each([
  [{ [HELM]: 'pre-delete' }, 'pre-delete'],
  [{ [HELM]: ' Post-Delete , pre-rollback' }, 'post-delete,pre-rollback'],
  [{ [HELM]: 'test' }, 'test'],
  [{ [HELM]: 'test-success' }, 'test-success'],
  [{ [HELM]: 'test-failure' }, 'test-failure'],
  [{ [ARGO]: 'SyncFail' }, 'SyncFail'],
  [{ [ARGO]: 'PreDelete,PostDelete' }, 'PreDelete,PostDelete'],
  [{ [ARGO]: 'Skip', [HELM]: 'pre-install' }, 'Skip'],
  [{ [ARGO]: 'Skip,PreSync' }, 'Skip'],
  [{ [HELM]: 'predelete' }, 'unknown'],
  [{ [HELM]: 'pre-upgrade,pre-rollback' }, undefined],
  [{ [HELM]: 'crd-install' }, undefined],
  [{ [ARGO]: 'SyncFail, PostSync' }, undefined],
  [{ [ARGO]: 'PostSync', [HELM]: 'test' }, undefined],
  [{ 'helm.sh/hook-delete-policy': 'hook-failed' }, undefined],
])('leaves out %j as %s', (annotations, named) => {
  expect(leftOutReason({ metadata: { annotations } })).toEqual(named && expect.stringContaining(`: ${named})`));
});

describe('hooks that do not run on apply', () => {
  useRig();
  const a = configMap('a');
  const hook = configMap('hook', {}, { annotations: { [HELM]: 'pre-delete' } });
  const secretHook = { ...secret('s', { k: 'v' }), metadata: { name: 's', annotations: { [HELM]: 'test' } } };
  const pruning = () => ({ namespace, options: { prune: true } });

  /** Stores the next revision as the first release did: its index is a bare list with no marks. */
  async function storeUnmarked(plain: Record<string, object>, secrets: Record<string, object>) {
    const { services } = rig;
    const piece = await storeChunk(services, 'app', plain as never, secrets as never);
    const entries = Object.entries({ ...plain, ...secrets }).map(([digest, manifest]) => {
      return { ...headerOf(manifest as never, 'test'), namespace, digest, piece };
    });
    const blob = makeBlob(timedId(services.now()), Buffer.from(JSON.stringify(entries)));
    const index = await putBlob(services.table, contentsOwner('app'), blob);
    await commitRevision(services.table, 'app', async (current) => ({ ...current!, index }));
    return (await findBundle(services.table, 'app'))!;
  }

  it('are named by diff, never written, and still part of the revision', async () => {
    const objects = [a, hook, secretHook];
    const { jobs } = await rig.call('POST', '/v1/bundles/app/diffs', await rig.propose('app', objects, pruning()));
    expect((await rig.call('GET', `/v1/clusters/one/jobs/${jobs[0].id}`)).result).toMatchObject({
      differences: [{ object: { name: 'a' }, action: 'create' }],
      leftOut: [{ object: { name: 'hook' }, reason: expect.stringContaining('pre-delete') }, { object: { name: 's' } }],
    });
    await rig.apply('app', objects, pruning());
    expect(writes()).toHaveLength(1);
    expect(await rig.apply('app', objects, pruning())).toMatchObject({ changed: false });
    expect(await rig.apply('app', [a], pruning())).toMatchObject({ changed: true });
  });

  it('are neither deleted nor created again when the first release has created them', async () => {
    await rig.apply('app', [a, configMap('hook')], pruning());
    await storeUnmarked({ a, hook }, { secretHook });
    await rig.sync();
    expect(await liveNames()).toEqual(['a', 'hook']);
    expect((await rig.status('app')).dropped).toMatchObject([{ reason: expect.stringContaining('pre-delete') }]);
    await cluster.ok('DELETE', `${configMaps()}/hook`);
    await rig.sync();
    expect(writes()).toHaveLength(2);
  });

  it('are not taken for ordinary objects because the keys were once out of reach, and are never swept', async () => {
    await rig.apply('app', [a], pruning());
    const revision = await storeUnmarked({ hook }, { secretHook });
    const keyless = { ...rig.services, keyring: new Keyring(() => Promise.reject(new Error('no access'))) };
    rig.clock.ahead = 2 * DAY;
    await deleteExpired(keyless, await requireCluster(keyless.table, 'one'));
    expect((await readRevisionIndex(keyless, revision)).entries).toMatchObject([{ unread: true }, { unread: true }]);
    expect((await readRevisionIndex(rig.services, revision)).leftOut).toMatchObject([{ name: 'hook' }, { name: 's' }]);
  });
});

import { expect, it } from 'vitest';
import { clusterWithControllers } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { claim, configMap, deployment } from './samples.ts';
import { cluster, namespace, rig, useRig } from './setup.ts';

useRig(clusterWithControllers);

it('takes along what diff names and no more, beside a real garbage collector', async () => {
  const [apps, core] = [`/apis/apps/v1/namespaces/${namespace}`, `/api/v1/namespaces/${namespace}`];
  const pruning = (...allowDelete: string[]) => ({ namespace, options: { prune: true, allowDelete } });
  const [a, web, db] = [configMap('a'), deployment('web', 'app:1'), deployment('db', 'db:1')];
  const storage = {
    persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' },
    volumeClaimTemplates: [claim('data')],
  };
  const statefulSet = { ...db, kind: 'StatefulSet', spec: { ...db.spec, ...storage } };
  const annotations = { 'tidemark.dev/prune': 'false' };

  await rig.apply('app', [a, { ...web, metadata: { name: 'web', annotations } }, statefulSet], pruning());
  await eventually(async () => {
    expect((await cluster.ok('GET', `${apps}/replicasets`)).items).toMatchObject([{ metadata: { annotations } }]);
    expect((await cluster.ok('GET', `${core}/persistentvolumeclaims/data-db-0`)).metadata).toMatchObject({
      ownerReferences: [{ kind: 'StatefulSet' }],
    });
  });

  // The ReplicaSet keeps its copy of the mark, which must not hold the Deployment once that has none.
  await rig.apply('app', [a, web, statefulSet], pruning());
  await rig.apply('app', [a], pruning());
  expect((await rig.status('app')).dropped).toMatchObject([
    { name: 'db', reason: expect.stringContaining('--allow-delete PersistentVolumeClaim') },
  ]);
  await eventually(async () => expect((await cluster.ok('GET', `${apps}/replicasets`)).items).toEqual([]));
  const data = () => cluster.request('GET', `${core}/persistentvolumeclaims/data-db-0`);
  expect((await data()).body.metadata.deletionTimestamp).toBeUndefined();

  const proposal = await rig.propose('app', [a], pruning('PersistentVolumeClaim'));
  const { jobs } = await rig.call('POST', '/v1/bundles/app/diffs', proposal);
  const { differences } = (await rig.call('GET', `/v1/clusters/one/jobs/${jobs[0].id}`)).result;
  expect(differences).toMatchObject([{ object: { name: 'db' }, action: 'delete', cascade: [{ name: 'data-db-0' }] }]);
  await rig.apply('app', [a], pruning('PersistentVolumeClaim'));
  await eventually(async () => expect((await data()).status).toBe(404));
});

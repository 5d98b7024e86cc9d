import { afterAll, beforeAll, expect, it } from 'vitest';
import { putCluster } from '../../../lib/clusters/clusters.ts';
import { configMap } from '../../reconcile/samples.ts';
import { sharedCluster, startCluster, type PrivateCluster, type TestCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../../support/tidemark.ts';
import { statusOf, withObjects } from './support.ts';

let east: TestCluster;
let west: PrivateCluster;
let tidemark: TestTidemark;

beforeAll(async () => {
  [east, west] = await Promise.all([sharedCluster(), startCluster()]);
  tidemark = await startTidemark({ clusters: { east, west }, selection: { include: ['configmaps'] } });
});
afterAll(async () => {
  await tidemark?.stop();
  await west?.stop();
});

it('follows a selector to a cluster that is labelled later, and to one that comes back', async () => {
  const namespace = await east.namespace();
  await west.ok('POST', '/api/v1/namespaces', { metadata: { name: namespace } });
  const valueIn = async (cluster: TestCluster) =>
    (await cluster.request('GET', `/api/v1/namespaces/${namespace}/configmaps/a`)).body.data?.a;
  const apply = (a: string) =>
    withObjects(
      tidemark,
      ['apply', 'app', '-n', namespace, '--cluster-selector', 'env=prod', '--wait'],
      [configMap('a', { a })],
    );
  const states = async () => (await statusOf(tidemark, 'app')).clusters.map(({ state }: { state: string }) => state);

  await putCluster(tidemark.services, 'east', { labels: { env: 'prod' } });
  expect(await apply('1')).toMatchObject({ code: 0 });
  expect([await valueIn(east), await valueIn(west)]).toEqual(['1', undefined]);
  await putCluster(tidemark.services, 'west', { labels: { env: 'prod' } });
  await tidemark.sync();
  expect(await valueIn(west)).toBe('1');

  await west.restartApiServer(async () => {
    await eventually(async () => expect(await states()).toEqual(['InSync', 'Unknown']));
    expect(await apply('2')).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/east: InSync.*\nwest: Unknown \(cannot reach/),
    });
    expect(await valueIn(east)).toBe('2');
  });
  await eventually(async () => {
    await tidemark.sync();
    expect(await states()).toEqual(['InSync', 'InSync']);
  });
  expect(await valueIn(west)).toBe('2');
});

import { expect, it } from 'vitest';
import { findBundle, findRevision } from '../../../lib/bundles/bundles.ts';
import { gatherEvidence } from '../../../lib/rollouts/evidence.ts';
import { canary, configMap, newBundle, tidemark, useFleet, web } from '../../rollouts/fleet.ts';
import { eventually } from '../../support/eventually.ts';
import { withObjects } from './support.ts';

useFleet(['events', 'secrets', 'jobs']);

const secret = (password: string) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: 'login' },
  stringData: { password },
});

it('waits for promotion, and later shows why a bad image was rolled back, after its pods are gone', async () => {
  const app = await newBundle();
  const { name } = app;
  const flags = [
    name,
    '-n',
    name,
    '--cluster',
    'canary',
    '--cluster',
    'prod',
    '--stage',
    'env=canary',
    '--wait-healthy',
  ];
  const first = await withObjects(
    tidemark,
    ['apply', ...flags, '--manual'],
    [configMap('a'), secret('first-password')],
  );
  expect(first, first.stderr).toMatchObject({ code: 0, stdout: expect.stringContaining(`tidemark promote ${name}`) });
  const promoted = await tidemark.cli(['promote', name, '--wait-healthy', '-o', 'json']);
  expect(JSON.parse(promoted.stdout)).toMatchObject({
    outcome: 'Finished',
    revision: 1,
    status: { health: 'Healthy' },
  });

  const bad = [configMap('a', '2'), secret('second-password'), web('app:does-not-exist')];
  const args = ['apply', ...flags, '--rollback-on-failure', '--degraded-when', 'Deployment:spec.minReadySeconds == 7'];
  const applying = withObjects(tidemark, args, bad);
  // A short health timeout would race the controllers, so the test makes the rollout fail once the pod has.
  await eventually(
    async () => {
      const recorded = (kind: string) => tidemark.request('GET', `/clusters/canary/api/v1/namespaces/${name}/${kind}`);
      for (const kind of ['pods', 'events'])
        expect(JSON.stringify((await recorded(kind)).body)).toContain('ImagePullBackOff');
    },
    { everyMs: 150 },
  );
  await canary.ok('PATCH', app.webPath, { spec: { minReadySeconds: 7 } });
  const { code, stdout, stderr } = await applying;
  expect(code, stderr).toBe(1);
  expect(stdout).toContain('This revision ends --manual');
  expect(stdout).toMatch(/What it changed in canary:\n {2}Deployment \S+ was created\n/);
  expect(stdout).toContain('data.value: 1 → 2');
  expect(stdout).toMatch(/Secret \S+ was changed\n {4}data.password\n/);
  expect(stdout).toMatch(/Events:\n {2}Warning Failed, Pod /);
  expect(stdout).toMatch(/as revision 3.\n {2}canary: rolled back: Healthy\n {2}prod: never got revision 2/);

  await canary.request('DELETE', app.webPath);
  await eventually(async () => expect((await canary.ok('GET', `/api/v1/namespaces/${name}/pods`)).items).toEqual([]));
  const [pod] = (await app.status()).rolledBack.failure.evidence.pods;
  expect(pod.reason).toBe('ImagePullBackOff: app:does-not-exist not found');
  expect(stdout).toContain(`tidemark kubectl --cluster canary --at ${pod.resourceVersion} -- get pods -n ${name}`);
  const then = await tidemark.request(
    'GET',
    `/clusters/canary/at/${pod.resourceVersion}/api/v1/namespaces/${name}/pods`,
  );
  expect(then.body.items).toMatchObject([{ metadata: { name: pod.name } }]);
});

it("finds a failed Job's pod after it was deleted, and gives up on a table that hangs or fails", async () => {
  const app = await newBundle({ clusters: ['canary'] });
  const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'migrate', image: 'app:crash' }] } };
  const job = {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name: 'migrate' },
    spec: { backoffLimit: 0, template },
  };
  await app.apply([job], { rollout: {} });
  await app.until({ rollout: { phase: 'Failed', failure: { evidence: { changes: [{ action: 'created' }] } } } });
  const { services } = tidemark;
  const revision = await findRevision(services.table, await findBundle(services.table, app.name), 1);
  const { failure } = revision.rollout;

  const pods = `/api/v1/namespaces/${app.name}/pods`;
  await canary.ok('DELETE', pods);
  await eventually(async () => {
    expect((await tidemark.request('GET', `/clusters/canary${pods}`)).body.items).toEqual([]);
    expect(await gatherEvidence(services, revision, failure)).toMatchObject({
      pods: [{ reason: 'Error: container migrate ended with exit code 1' }],
      events: expect.arrayContaining([expect.objectContaining({ reason: 'BackoffLimitExceeded' })]),
    });
  });

  const confined = await gatherEvidence(services, { ...revision, namespaces: ['other'] }, failure);
  expect(confined).toEqual({ changes: [], pods: [], events: [], notes: [] });

  const notesWith = async (answer: () => Promise<never>) => {
    const query = () => ({ [Symbol.asyncIterator]: () => ({ next: answer }) });
    const table = { get: answer, getMany: answer, query };
    return (await gatherEvidence({ ...services, table }, revision, failure, 50)).notes;
  };
  expect(await notesWith(() => new Promise(() => undefined))).toEqual([expect.stringContaining('reading stopped')]);
  expect(await notesWith(() => Promise.reject(new Error('down')))).toEqual(['history could not be read']);
});

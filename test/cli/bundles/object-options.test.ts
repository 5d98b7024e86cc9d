import { expect, it, onTestFinished } from 'vitest';
import { configMap, job, secret } from '../../reconcile/samples.ts';
import { sharedCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';
import { startTidemark } from '../../support/tidemark.ts';
import { withObjects } from './support.ts';

it('takes --strict, --recreate and --create-only, with the names that kubectl has for kinds', async () => {
  const cluster = await sharedCluster();
  const selection = { include: ['configmaps', 'secrets', 'batch/jobs'] };
  const [name, tidemark] = await Promise.all([
    cluster.namespace(),
    startTidemark({ clusters: { one: cluster }, selection }),
  ]);
  onTestFinished(() => tidemark.stop());
  const flags = ['--strict', '--recreate', 'jobs.batch/run', '--create-only', 'secrets', '--allow-delete', 'pvc'];
  const run = (version: string, ...command: string[]) =>
    withObjects(
      tidemark,
      [...command, name, '-n', name, ...flags],
      [configMap('c'), job('run', `run:${version}`), secret('db', { password: version })],
    );
  const get = (path: string) => cluster.ok('GET', `/api/v1/namespaces/${name}/${path}`);

  expect(await run('1', 'apply', '--wait')).toMatchObject({ code: 0 });
  const { code, stdout } = await run('2', 'diff');
  expect(code).toBe(1);
  expect(stdout).toContain(`Job ${name}/run will be deleted: --recreate then creates it again, since spec.template`);
  expect(stdout).toContain('1 to recreate, 2 unchanged');
  expect(await run('2', 'apply', '--wait')).toMatchObject({ code: 0 });
  expect((await get('secrets/db')).data).toEqual({ password: btoa('1') });

  expect(await cluster.kubectl(['label', '-n', name, 'configmap/c', 'debug=1'])).toMatchObject({ code: 0 });
  await eventually(async () => expect((await get('configmaps/c')).metadata.labels).toBeUndefined());
});

it('takes --revision-history-limit, and says which revisions it deletes', async () => {
  const cluster = await sharedCluster();
  const [name, tidemark] = await Promise.all([
    cluster.namespace(),
    startTidemark({ clusters: { one: cluster }, selection: { include: ['configmaps'] } }),
  ]);
  onTestFinished(() => tidemark.stop());
  const run = (n: string, command: string[], limit = '1') =>
    withObjects(tidemark, [...command, name, '-n', name, '--revision-history-limit', limit], [configMap('c', { n })]);

  expect(await run('1', ['apply'], '0')).toMatchObject({ code: 2, stderr: expect.stringContaining('from 1 to 100') });
  for (const n of ['1', '2']) await run(n, ['apply', '--wait']);
  for (const command of ['diff', 'apply'])
    expect((await run('3', [command])).stderr).toContain('--revision-history-limit 1 deletes revision 1,');
  expect((await tidemark.cli(['revisions', name])).stderr).toContain('has deleted revision 1.');
  const refused = { code: 2, stderr: expect.stringContaining('was deleted by --revision-history-limit') };
  expect(await tidemark.cli(['rollback', name, '--to', '1'])).toMatchObject(refused);
});

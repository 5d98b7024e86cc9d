import { join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import type { ObjectStatus } from '../../../lib/contract/status.ts';
import { startCluster, type AuditEvent, type PrivateCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../../support/tidemark.ts';
import { statusOf } from './support.ts';

/** Any folder that an empty cluster can take, such as the `manifests` of kube-prometheus. */
const MANIFESTS = process.env['TIDEMARK_TEST_MANIFESTS'] || join(import.meta.dirname, 'stack');

let cluster: PrivateCluster;
let tidemark: TestTidemark;

beforeAll(async () => {
  cluster = await startCluster({ audit: true });
  tidemark = await startTidemark({ clusters: { one: cluster } });
});
afterAll(async () => {
  await tidemark?.stop();
  await cluster?.stop();
});

/** The forwarder's watches and lists name no object. */
const isAboutAnObject = ({ userAgent, objectRef, verb }: AuditEvent) =>
  userAgent === 'tidemark' && objectRef !== undefined && verb !== 'watch' && verb !== 'list';

it('converges a whole stack with one apply, and then leaves it alone', async ({ annotate }) => {
  expect(await tidemark.cli(['apply', 'stack', '-f', MANIFESTS, '--wait'])).toMatchObject({ code: 0 });
  const objects: ObjectStatus[] = (await statusOf(tidemark, 'stack')).clusters[0].objects;

  // Until history has the new kinds and the last write, a check has to ask the cluster.
  await eventually(
    async () => {
      const status = (await statusOf(tidemark, 'stack')).clusters[0];
      expect(status.objects.filter(({ state, reason }: ObjectStatus) => state !== 'InSync' || reason)).toEqual([]);
    },
    { everyMs: 500 },
  );
  await eventually(async () => expect(await tidemark.cli(['verify'])).toMatchObject({ code: 0 }));
  await tidemark.idle();
  const converging = cluster.auditLog().filter(isAboutAnObject);
  const created = converging.filter(({ verb, responseStatus }) => verb === 'create' && responseStatus?.code === 201);
  expect(created).toHaveLength(objects.length);

  const before = cluster.auditLog().length;
  for (let period = 0; period < 3; period++) await tidemark.sync();
  const whileInSync = cluster.auditLog().slice(before);
  expect(whileInSync.filter(isAboutAnObject).map(({ verb, requestURI }) => `${verb} ${requestURI}`)).toEqual([]);
  expect(await tidemark.cli(['diff', 'stack', '-f', MANIFESTS])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`: ${objects.length} unchanged`),
  });

  const count = (events: AuditEvent[]) =>
    JSON.stringify(events.reduce<Record<string, number>>((n, { verb }) => ({ ...n, [verb]: (n[verb] ?? 0) + 1 }), {}));
  const others = whileInSync.filter(({ userAgent }) => userAgent === 'tidemark');
  await annotate(`${objects.length} objects; to converge: ${count(converging)}; in three periods: ${count(others)}`);
}, 300_000);

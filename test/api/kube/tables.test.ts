import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { changeCluster, requireCluster } from '../../../lib/clusters/clusters.ts';
import type { ForwarderStatus } from '../../../lib/history/model/forwarder-status.ts';
import { changeDoc } from '../../../lib/store/documents.ts';
import { startCluster, type PrivateCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';
import { atLeast, serverVersion } from '../../support/server-version.ts';
import { CLUSTER, openRig, openWatch, TABLE, type Rig } from './rig.ts';
import { SAMPLES } from './samples.ts';
import { CRDS, installWidgets } from './widgets.ts';

const COLUMNS = [
  ['string', '.spec.color'],
  ['integer', '.spec.size'],
  ['number', '.spec.ratio'],
  ['integer', '.spec.ratio'],
  ['boolean', '.spec.shiny'],
  ['date', '.spec.since'],
  ['date', '.spec.color'],
  ['integer', '.spec.color'],
  ['string', '.spec.size'],
  ['string', '.spec.shiny'],
  ['string', '.spec.parts'],
  ['string', '.spec.parts[0]'],
  ['string', '.spec.parts[-1].name'],
  ['string', '.spec.parts[7].name'],
  ['string', '.spec.parts[1:].name'],
  ['string', '.spec.parts[*].note'],
  ['string', '.spec.parts[1,0].name'],
  ['string', '.spec..note'],
  ['string', '.spec.parts[?(@.name=="b")].count'],
  ['string', ".spec.parts[?(@.name != 'a')].name"],
  ['string', '.spec.parts[?(@.count>1)].name'],
  ['string', '.spec.parts[?(@.note)].name'],
  ['string', String.raw`.metadata.labels.example\.com/team`],
  ['string', String.raw`.metadata.labels['example\.com/team']`],
  ['string', ".metadata.labels['example.com/team']"],
  ['string', '.metadata.labels.*'],
].map(([type, jsonPath], index) => ({ name: `C${index}`, type, jsonPath, priority: index % 2 }));

const parts = [
  { name: 'a', count: 1 },
  { name: 'b', count: 2, note: '<é>' },
];
const widget = { apiVersion: 'example.com/v1', kind: 'Widget' };
const COLLECTIONS = Object.entries({
  ...SAMPLES,
  '/apis/example.com/v1/NS/gadgets': [{ ...widget, kind: 'Gadget' }],
  '/apis/example.com/v1/NS/widgets': [
    widget,
    {
      ...widget,
      metadata: { labels: { 'example.com/team': 'x' } },
      spec: { color: 'red', size: 2n ** 53n + 1n, ratio: 2.5, shiny: false, since: '2001-01-01T00:00:00Z', parts },
    },
  ],
}).map(([path, samples]) => ({ path: path.replace('NS', 'namespaces/default'), samples }));

/** Tidemark prints the tables of 1.34. These changed, and have been so since the given one of the tested releases. */
const PRINTED_SO_SINCE = {
  pods: '1.31',
  jobs: '1.31',
  cronjobs: '1.31',
  horizontalpodautoscalers: '1.31',
  resourcequotas: '1.34',
  priorityclasses: '1.34',
};

let cluster: PrivateCluster;
let rig: Rig;

beforeAll(async () => {
  cluster = await startCluster();
  await installWidgets(cluster, 'Widget', { additionalPrinterColumns: COLUMNS });
  await installWidgets(cluster, 'Gadget');
  for (const { path, samples } of COLLECTIONS) {
    for (const [index, { status, deleted, metadata, ...fields }] of samples.entries()) {
      const name = `sample-${index}`;
      const finalizers = deleted ? ['example.com/hold'] : [];
      await cluster.ok('POST', path, { ...fields, metadata: { name, finalizers, ...metadata } });
      if (status) await cluster.ok('PATCH', `${path}/${name}/status`, { status });
      if (deleted) await cluster.ok('DELETE', `${path}/${name}`);
    }
  }
  rig = await openRig(cluster, []);
});

afterAll(async () => {
  await rig?.stop();
  await cluster?.stop();
});

/** Removes descriptions and row conditions, which differ by design, and short ages, which depend on the clock. */
function comparable({ kind, apiVersion, columnDefinitions, rows }) {
  const clocked = (index: number) => !['Duration', 'Capacity'].includes(columnDefinitions?.[index].name);
  return {
    kind,
    apiVersion,
    columns: columnDefinitions?.map((column) => ({ ...column, description: undefined })),
    rows: rows.map(({ cells, object }) => ({
      cells: cells.map((cell, index) => (clocked(index) && /^(\d+m)?\d+[ms]$/.test(cell) ? 'recent' : cell)),
      // The server's row for a DaemonSet lacks an annotation that the object has.
      object: object && { ...object, metadata: { ...object.metadata, annotations: undefined } },
    })),
  };
}

async function tablesOf(path: string, accept = TABLE) {
  const theirs = comparable(await cluster.ok('GET', path, undefined, { accept }));
  expect(theirs.rows).not.toEqual([]);
  return { theirs, ours: comparable((await rig.get(path, { accept })).body) };
}

describe('a Table', () => {
  it.for(COLLECTIONS)('of $path has the columns and cells of the server', async ({ path }, { skip }) => {
    const since = PRINTED_SO_SINCE[path.split('/').at(-1)!];
    if (since && !atLeast(await serverVersion(cluster), since)) skip('this server prints an older table');
    const { ours, theirs } = await tablesOf(path);
    expect(ours).toEqual(theirs);
  });

  it.each(['', '/sample-1', '?includeObject=None', '?includeObject=Object'])(
    'holds the objects that the server includes for "%s"',
    async (suffix) => {
      const { ours, theirs } = await tablesOf(
        `/api/v1/namespaces/default/configmaps${suffix}`,
        TABLE.replace('v=v1', 'v=v1beta1'),
      );
      expect(ours).toEqual(theirs);
    },
  );

  it('refuses an unknown includeObject as the server does', async () => {
    const path = '/api/v1/configmaps?includeObject=All';
    expect((await rig.get(path, { accept: TABLE })).body).toEqual(
      (await cluster.request('GET', path, undefined, { accept: TABLE })).body,
    );
  });

  it('defines its columns in the first event of a watch alone', async () => {
    const path = '/api/v1/namespaces/default/configmaps?watch=1&timeoutSeconds=2';
    const [ours, theirs] = await Promise.all([
      rig.watchAll(path, { accept: TABLE }),
      openWatch(cluster.client, path, { accept: TABLE }),
    ]);
    await theirs.ended;
    const tables = (events) => events.map(({ object }) => [object.metadata, comparable(object)]);
    expect(ours).toHaveLength(2);
    expect(tables(ours)).toEqual(tables(theirs.events));
  });

  it('counts ages up to the time of /at/TIME', async () => {
    const path = '/api/v1/namespaces/default/configmaps/sample-0';
    const created = Date.parse((await cluster.ok('GET', path)).metadata.creationTimestamp);
    const time = Date.now();
    const ageAt = async (prefix: string) => (await rig.get(prefix + path, { accept: TABLE })).body.rows[0].cells.at(-1);
    const then = await eventually(() => ageAt(`/at/${new Date(time).toISOString()}`));
    await eventually(async () => expect(await ageAt('')).not.toBe(then));
    expect(await ageAt(`/at/${new Date(time).toISOString()}`)).toBe(then);
    expect(then).toMatch(time - created < 120_000 ? `${Math.floor((time - created) / 1000)}s` : /^\d+m/);
  });
});

describe('kubectl explain', () => {
  const explain = (args: string, when?: string) => rig.kubectl(['explain', ...args.split(' ')], when);
  const live = (args: string) => cluster.kubectl(['explain', ...args.split(' ')]);
  const fields = {
    port: { 'x-kubernetes-int-or-string': true, description: 'A number or a name.' },
    mode: { type: 'string', enum: ['on', 'off'] },
    templates: {
      type: 'array',
      items: { type: 'object', 'x-kubernetes-embedded-resource': true, properties: { note: { type: 'string' } } },
    },
  };
  let before: string;

  async function defineGadgets(properties: object) {
    const value = { type: 'object', required: ['mode'], properties };
    const { metadata } = await cluster.ok('PATCH', `${CRDS}/gadgets.example.com`, [
      { op: 'add', path: '/spec/versions/0/selectableFields', value: [{ jsonPath: '.spec.mode' }] },
      { op: 'replace', path: '/spec/versions/0/schema/openAPIV3Schema/properties/spec', value },
    ]);
    await rig.reach(CRDS, metadata.resourceVersion);
    return metadata.resourceVersion;
  }

  beforeAll(async () => {
    before = await defineGadgets({ mode: fields.mode, dropped: { type: 'string' } });
    await defineGadgets(fields);
    await eventually(async () => {
      const { components } = await cluster.ok('GET', '/openapi/v3/apis/example.com/v1');
      const { spec } = components.schemas['com.example.v1.Gadget'].properties;
      if (!('templates' in spec.properties)) throw new Error('the server has not published the new schema yet');
    });
  });

  it.each([
    'pods.spec.containers',
    'clusterroles --recursive',
    'gadgets --recursive',
    'gadgets.spec',
    'gadgets.spec.missing',
  ])('%s prints what it prints against the server', async (args) => {
    const [ours, theirs] = await Promise.all([explain(args), live(args)]);
    expect(theirs.stdout + theirs.stderr).toMatch(/FIELDS|does not exist/);
    expect(ours).toEqual(theirs);
  });

  it("gives a custom kind's schema of the time, and says that a built-in kind's is today's", async () => {
    const token = await rig.tidemark.newToken({ role: 'viewer', namespaces: ['default'] });
    const [custom, builtIn] = await Promise.all(
      ['gadgets.spec', 'jobs.spec'].map((field) => explain(`${field} --token ${token}`, before)),
    );
    expect(custom).toEqual({ code: 0, stdout: expect.stringContaining('dropped'), stderr: '' });
    expect(custom.stdout).not.toContain('templates');
    expect(builtIn).toEqual({
      code: 0,
      stdout: expect.stringContaining('backoffLimit'),
      stderr: expect.stringContaining('the schema that the cluster has now'),
    });
  });

  it('asks the cluster once for a group version, and never for one that is not recorded', async () => {
    const send = vi.spyOn(rig.tidemark.services.queues, 'send');
    onTestFinished(() => send.mockRestore());
    const statusOf = async (path: string) => (await rig.get(`/openapi/v3/apis/${path}`)).status;
    expect(await Promise.all(['policy/v1', 'policy/v1', 'policy/v9', '..%2F..%2Fapi/v1'].map(statusOf))).toEqual([
      200, 200, 404, 404,
    ]);
    expect(await statusOf('policy/v1')).toBe(200);
    expect(send.mock.calls.filter(([queue]) => queue === 'reconcile')).toHaveLength(1);
  });

  it("gives a custom kind's schema of today, and none of the past, if CRDs are not recorded", async () => {
    const partial = await openRig(cluster, ['widgets']);
    onTestFinished(() => partial.stop());
    const path = '/openapi/v3/apis/example.com/v1';
    const { body } = await eventually(async () => {
      const reply = await partial.get(path);
      expect(reply.status).toBe(200);
      return reply;
    });
    expect(body.components).toEqual({ schemas: (await cluster.ok('GET', path)).components.schemas });
    const { resourceVersion } = (await partial.get('/apis/example.com/v1/widgets')).body.metadata;
    expect((await partial.get(`/at/${resourceVersion}${path}`)).body).toMatchObject({
      code: 410,
      message: expect.stringContaining('holds no CRD'),
    });
  });

  it('needs no credentials for a custom kind, and says that it does for a built-in one', async () => {
    const { table } = rig.tidemark.services;
    const { access } = await requireCluster(table, CLUSTER);
    await changeCluster(table, CLUSTER, (stored) => ({ ...stored, access: { type: 'none' } }));
    onTestFinished(async () => {
      await changeCluster(table, CLUSTER, (stored) => ({ ...stored, access }));
    });
    expect(await explain('widgets.spec')).toMatchObject({ code: 0, stdout: expect.stringContaining('shiny') });
    expect(await explain('deployments')).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('only recorded'),
    });
  });

  it("refuses today's schemas for a history of another version of Kubernetes", async () => {
    const { table } = rig.tidemark.services;
    await rig.withoutForwarder(async () => {
      await eventually(async () => {
        await changeDoc<ForwarderStatus>(table, { pk: `pulses#${CLUSTER}`, sk: '000001' }, (status) => ({
          ...status!,
          server: { gitVersion: 'v1.20.0' },
        }));
        expect((await rig.get('/openapi/v3/api/v1')).body).toMatchObject({
          code: 409,
          message: expect.stringContaining('recorded from Kubernetes v1.20.0'),
        });
      });
    });
  });
});

import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { sleep } from '../../../lib/common/wait.ts';
import { startCluster, type PrivateCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';
import { namesOf, openRig, TABLE, type Rig } from './rig.ts';
import { CRDS, hasSelectableFields, installWidgets, widgetVersion } from './widgets.ts';

const MAPS = '/api/v1/namespaces/default/configmaps';
const EXPIRED = { type: 'ERROR', object: expect.objectContaining({ code: 410, reason: 'Expired' }) };

let cluster: PrivateCluster;
let rig: Rig;

beforeAll(async () => {
  cluster = await startCluster();
  rig = await openRig(cluster, ['configmaps', 'namespaces', 'crd', 'example.com/*']);
});

afterAll(async () => {
  await rig?.stop();
  await cluster?.stop();
});

async function record(path: string, object: object): Promise<string> {
  const version = (await cluster.ok('POST', path, object)).metadata.resourceVersion;
  await rig.reach(path, version);
  return version;
}

/** Installs a CRD, and records one object of it. */
async function recordCustom(kind: string) {
  const plural = `${kind.toLowerCase()}s`;
  const path = `/apis/example.com/v1/namespaces/default/${plural}`;
  await installWidgets(cluster, kind);
  const version = await record(path, {
    apiVersion: 'example.com/v1',
    kind,
    metadata: { name: 'one' },
    spec: { color: 'red' },
  });
  return { path, version, crd: `${CRDS}/${plural}.example.com` };
}

/** Waits until CRDs and ConfigMaps are recorded up to the present, and returns it as a version and as a time. */
async function recordedNow(): Promise<string[]> {
  const version = await record(MAPS.replace('default', 'kube-public'), { metadata: { generateName: 'mark-' } });
  const time = new Date().toISOString();
  for (const when of [version, time])
    await eventually(async () => expect((await rig.get(`/at/${when}${CRDS}`)).status).toBe(200));
  return [version, time];
}

async function discoveredAt(when: string): Promise<string[]> {
  const { body } = await rig.get(`/at/${when}/apis/example.com/v1`);
  return body.resources?.map(({ name }) => name) ?? [];
}

async function exported(query: string) {
  return (await rig.tidemark.request('GET', `/v1${rig.prefix}/export?${query}`)).body;
}

describe('a custom resource', () => {
  it('is in discovery only while its CRD exists, and stays readable in the past', async () => {
    const before = await recordedNow();
    const { path, version, crd } = await recordCustom('Widget');
    const selector = (await hasSelectableFields(cluster, 'widgets')) ? 'spec.color=red' : 'metadata.name=one';
    const time = new Date().toISOString();
    await eventually(async () => expect((await rig.get(`/at/${time}${path}`)).status).toBe(200));
    const watch = await rig.watch(`${path}?watch=1&resourceVersion=${version}`);
    await cluster.ok('DELETE', crd);

    await eventually(async () =>
      expect((await rig.get('/apis')).body.groups.map(({ name }) => name)).not.toContain('example.com'),
    );
    expect((await rig.get(path)).body).toMatchObject({ code: 404, message: expect.stringContaining('no longer has') });
    expect((await rig.get(`/at/${10 ** 9}${path}`)).status).toBe(410);
    expect(namesOf((await rig.get(`${path}?resourceVersionMatch=Exact&resourceVersion=${version}`)).body)).toEqual([
      'one',
    ]);
    for (const when of [version, time]) {
      expect((await rig.kubectl(['get', 'widgets', `--field-selector=${selector}`], when)).stdout).toMatch(
        /^NAME +AGE\none /,
      );
    }
    await watch.ended;
    expect(watch.events).toMatchObject([{ type: 'DELETED' }, EXPIRED]);

    const absent = [...before, ...(await recordedNow())];
    for (const when of absent) expect(await discoveredAt(when), `at ${when}`).toEqual([]);
    await recordCustom('Widget');
    for (const when of absent) expect(await discoveredAt(when), `${when}, after its return`).toEqual([]);
    for (const when of absent)
      expect((await rig.get(`/at/${when}${path}`)).body.message, when).toContain('had no CRD widgets.example.com');
    expect((await exported(`kind=widgets&at=${absent[3]}`)).message).toContain('had no CRD');
    expect(await exported(`kind=ns&name=kube-public&at=${absent[3]}`)).toHaveProperty('objects');
    for (const when of [version, time]) expect(await discoveredAt(when), `at ${when}`).toEqual(['widgets']);
    // Before the history starts, nothing says that it did not exist.
    expect(await discoveredAt('1')).toEqual(['widgets']);
  });

  it('has the list kind, columns and selectable fields that its CRD had at the time asked for', async () => {
    const { path, version, crd } = await recordCustom('Gadget');
    const selector = (await hasSelectableFields(cluster, 'gadgets')) ? 'spec.color=red' : 'metadata.name=one';
    const time = new Date().toISOString();
    const additionalPrinterColumns = [{ name: 'Color', type: 'string', jsonPath: '.spec.color' }];
    const versions = [widgetVersion('v1', { additionalPrinterColumns, selectableFields: [] })];
    await rig.reach(
      CRDS,
      (await cluster.ok('PATCH', crd, { spec: { versions, names: { listKind: 'Drawer' } } })).metadata.resourceVersion,
    );
    await eventually(async () =>
      expect((await rig.get(path, { accept: TABLE })).body.rows[0].cells).toEqual(['one', 'red']),
    );
    expect((await rig.get(`${path}?fieldSelector=spec.color=red`)).body.message).toBe(
      'field label not supported: spec.color',
    );
    expect((await rig.get(path)).body.kind).toBe('Drawer');
    for (const when of [version, time]) {
      const { body } = await rig.get(`/at/${when}${path}?fieldSelector=${selector}`);
      expect(body, `at ${when}`).toMatchObject({ kind: 'GadgetCollection', items: [{ metadata: { name: 'one' } }] });
      const table = (await rig.get(`/at/${when}${path}/one`, { accept: TABLE })).body;
      expect(table.columnDefinitions.map(({ name }) => name)).toEqual(['Name', 'Age']);
    }
  });

  it('is served at the apiVersion that it was recorded at, then and now', async () => {
    const { path, version, crd } = await recordCustom('Gizmo');
    const moved = path.replace('/v1/', '/v2/');
    const watch = await rig.watch(`${path}?watch=1&resourceVersion=${version}`);
    await cluster.ok('PATCH', crd, { spec: { versions: [widgetVersion('v1'), widgetVersion('v2')] } });
    await eventually(async () => expect((await rig.get(`${moved}/one`)).body.apiVersion).toBe('example.com/v2'));
    expect((await rig.get(path)).body.message).toContain('is recorded as example.com/v2');
    expect((await rig.get(`/at/${version}${moved}`)).body.message).toContain('is recorded as example.com/v1');
    const printed = (when?: string) => rig.kubectl(['get', 'gizmo', 'one', '-o', 'jsonpath={.apiVersion}'], when);
    expect([(await printed(version)).stdout, (await printed()).stdout]).toEqual(['example.com/v1', 'example.com/v2']);
    await watch.ended;
    expect(watch.events).toEqual([EXPIRED]);
  });
});

describe('a CRD that changes', () => {
  const exactly = (path: string, version: string) => `${path}?resourceVersionMatch=Exact&resourceVersion=${version}`;
  const patch = async (path: string, body: object): Promise<string> =>
    (await cluster.ok('PATCH', path, body)).metadata.resourceVersion;
  const properties = { spec: { type: 'object', properties: { size: { type: 'integer', default: 3 } } } };
  const schema = { openAPIV3Schema: { type: 'object', properties } };
  /** It gains a default for `size`, and loses `color`. */
  const upgrade = { spec: { versions: [widgetVersion('v1', { schema, selectableFields: [] })] } };

  // The server holds the first write to a new CRD for two seconds, so they all wait together.
  let made: Record<string, Awaited<ReturnType<typeof recordCustom>>>;
  beforeAll(async () => {
    const kinds = ['Sprocket', 'Cog', 'Lever', 'Spring', 'Bolt'];
    made = Object.fromEntries(await Promise.all(kinds.map(async (kind) => [kind, await recordCustom(kind)])));
  });

  async function expectCurrent(path: string) {
    await eventually(
      async () => expect((await rig.get(path)).body.items).toEqual((await cluster.ok('GET', path)).items),
      {
        timeoutMs: 20_000,
      },
    );
  }

  it.concurrent('is never served in its old form from the change on, and stays so before it', async () => {
    const { path, crd } = made['Sprocket']!;
    const two = { apiVersion: 'example.com/v1', kind: 'Sprocket', metadata: { name: 'two' }, spec: { color: 'blue' } };
    const before = (await cluster.ok('POST', path, two)).metadata.resourceVersion;
    const changed = await patch(crd, upgrade);
    await sleep(200);
    const written = await patch(`${path}/two`, { spec: { size: 4 } });
    const time = new Date().toISOString();

    const expectRightOrRefused = () =>
      Promise.all(
        [changed, written, time].map(async (when) => {
          const { status, body } = await rig.get(`/at/${when}${path}/one`);
          if (status === 200) expect(body.spec, `at ${when}`).toEqual({ size: 3 });
          else expect([410, 504]).toContain(status);
        }),
      );
    await expectRightOrRefused();
    await expectCurrent(path);
    await expectRightOrRefused();
    const { items } = (await rig.get(exactly(path, before))).body;
    expect(items.map(({ spec }) => spec)).toEqual([{ color: 'red' }, { color: 'blue' }]);
  });

  it.concurrent('is served with the scope and kind that it was made again with', async () => {
    const { path, version, crd } = made['Cog']!;
    const { metadata, spec } = await cluster.ok('DELETE', crd);
    const names = { plural: 'cogs', kind: 'Gear' };
    await eventually(() =>
      cluster.ok('POST', CRDS, { metadata: { name: metadata.name }, spec: { ...spec, scope: 'Cluster', names } }),
    );
    const all = '/apis/example.com/v1/cogs';
    await eventually(() =>
      cluster.ok('POST', all, { apiVersion: 'example.com/v1', kind: 'Gear', metadata: { name: 'g' } }),
    );
    await expectCurrent(all);
    expect((await rig.get(`${all}/g`)).body.kind).toBe('Gear');
    expect((await rig.get(all)).body.kind).toBe('GearList');
    expect((await rig.get(exactly(path, version))).body.items).toMatchObject([{ kind: 'Cog' }]);
    expect((await exported(`kind=cog&name=one&at=${version}`)).objects).toMatchObject([{ kind: 'Cog' }]);
  });

  // This runs alone, because another test's write would move the cluster's version on and hide the fault.
  it('is served at an earlier apiVersion that it goes back to, with nothing sent again', async () => {
    const { path, crd } = made['Lever']!;
    await patch(crd, { spec: { versions: [widgetVersion('v1'), widgetVersion('v2')] } });
    await expectCurrent(path.replace('/v1/', '/v2/'));
    await patch(crd, { spec: { versions: [widgetVersion('v1'), widgetVersion('v2', { served: false })] } });
    await sleep(50);
    await patch(`${path}/one`, { spec: { size: 1 } });
    await expectCurrent(path);
    expect(rig.tidemark.log.lines.filter(({ message }) => message.includes('has not arrived'))).toEqual([]);
  });

  it('gets a new baseline if it changed while the forwarder was disconnected, and none if only its labels did', async () => {
    const [upgraded, labelled] = [made['Spring']!, made['Bolt']!];
    let meanwhile = '';
    await rig.withoutForwarder(async () => {
      await patch(labelled.crd, { metadata: { labels: { a: 'b' } } });
      meanwhile = await patch(`${labelled.path}/one`, { spec: { size: 1 } });
      await patch(upgraded.crd, upgrade);
      await eventually(async () => expect((await cluster.ok('GET', `${upgraded.path}/one`)).spec).toEqual({ size: 3 }));
    });
    await expectCurrent(upgraded.path);
    await expectCurrent(labelled.path);
    expect((await rig.get(exactly(labelled.path, meanwhile))).status).toBe(200);
    expect(await rig.countSnapshots('example.com/bolts')).toBe(1);
  });
});

describe('a break in history', () => {
  it('is named by kubectl describe, which would show a refused list as an empty one', async () => {
    await record(MAPS.replace('default', 'kube-public'), { metadata: { name: 'described' } });
    const describeMap = (name: string) => rig.kubectl(['-n', 'kube-public', 'describe', 'configmap', name]);
    expect((await describeMap('described')).stderr).toMatch(/^Warning: .*events is not recorded/);
    expect((await describeMap('missing')).stderr).toBe(
      'Error from server (NotFound): configmaps "missing" not found\n',
    );
  });

  it('is a 410 inside a gap, and ends a watch that reaches it', async () => {
    const start = await record(MAPS, { metadata: { name: 'first' } });
    const before = await record(MAPS, { metadata: { name: 'second' } });
    let lost = '';
    await rig.withoutForwarder(async () => {
      lost = (await cluster.ok('POST', MAPS, { metadata: { name: 'unseen' } })).metadata.resourceVersion;
      await cluster.compactEtcd();
      await cluster.restartApiServer();
      await eventually(async () =>
        expect((await rig.get(MAPS)).headers.warning).toMatch(/^299 - "this is configmaps as of /),
      );
    });
    await eventually(async () => expect(namesOf((await rig.get(MAPS)).body)).toEqual(['first', 'second', 'unseen']));

    expect((await rig.get(`/at/${lost}${MAPS}`)).body).toMatchObject({
      code: 410,
      message: expect.stringContaining('were not recorded'),
    });
    expect(namesOf((await rig.get(`/at/${before}${MAPS}`)).body)).toEqual(['first', 'second']);
    expect(await rig.watchAll(`${MAPS}?watch=1&resourceVersion=${start}`)).toMatchObject([
      { type: 'ADDED', object: { metadata: { name: 'second' } } },
      EXPIRED,
    ]);
  });

  it('ends a watch at a new epoch, while a continue token and a time keep to the old one', async () => {
    const path = `/api/v1/namespaces/${await cluster.namespace()}/configmaps`;
    await record(path, { metadata: { name: 'a' } });
    const version = await record(path, { metadata: { name: 'b' } });
    const time = new Date().toISOString();
    await eventually(async () => expect((await rig.get(`/at/${time}${path}`)).status).toBe(200));
    const token = (await rig.get(`${path}?limit=1`)).body.metadata.continue;
    const watch = await rig.watch(`${path}?watch=1&resourceVersion=${version}`);

    await cluster.restoreEtcd();
    await watch.ended;
    expect(watch.events).toEqual([EXPIRED]);
    await eventually(async () => expect(namesOf((await rig.get(path)).body)).toEqual([]));
    expect(namesOf((await rig.get(`${path}?continue=${token}`)).body)).toEqual(['b']);
    expect(namesOf((await rig.get(`/at/${time}${path}`)).body)).toEqual(['a', 'b']);
  });
});

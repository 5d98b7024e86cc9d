import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { sharedCluster, type TestCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';
import { atLeast, serverVersion } from '../../support/server-version.ts';
import { CLUSTER, METADATA, METADATA_LIST, namesOf, openRig, withoutToken, type Rig } from './rig.ts';

let cluster: TestCluster;
let rig: Rig;
let namespace: string;
let other: string;
let maps: string;
/** The versions at which a, b and c were made, a was changed and b was deleted. */
let versions: string[];
let latest: string;

beforeAll(async () => {
  cluster = await sharedCluster();
  rig = await openRig(cluster, ['configmaps', 'namespaces', 'deployments', 'clusterroles']);
  [namespace, other] = [await cluster.namespace(), await cluster.namespace()];
  maps = `/api/v1/namespaces/${namespace}/configmaps`;
  await cluster.ok('POST', `/api/v1/namespaces/${other}/configmaps`, { metadata: { name: 'private' } });
  versions = [];
  for (const name of ['a', 'b', 'c'])
    versions.push((await cluster.ok('POST', maps, { metadata: { name } })).metadata.resourceVersion);
  versions.push((await cluster.ok('PATCH', `${maps}/a`, { data: { html: '<b>é</b>' } })).metadata.resourceVersion);
  await cluster.ok('DELETE', `${maps}/b`);
  latest = (await cluster.ok('POST', maps, { metadata: { name: 'd' } })).metadata.resourceVersion;
  await rig.reach(maps, latest);
});

afterAll(() => rig?.stop());

describe('the resourceVersion rules', () => {
  const combinations = [
    '',
    'resourceVersion=',
    'resourceVersion=0',
    'resourceVersion=N',
    'resourceVersion=x',
    'resourceVersion=-1',
  ].flatMap((version) =>
    ['', 'Exact', 'NotOlderThan', 'Newest'].flatMap((match) =>
      ['', 'limit=100', 'limit=0', 'continue=TOKEN'].map((page) =>
        [version, match && `resourceVersionMatch=${match}`, page].filter(Boolean).join('&'),
      ),
    ),
  );

  it.each(combinations)('answer a LIST with ?%s as the server does', async (query) => {
    const ask = async (get: (path: string) => ReturnType<TestCluster['request']>) => {
      const first = await get(`${maps}?limit=1&resourceVersion=${versions[2]}`);
      const { status, body } = await get(
        `${maps}?${query.replace('=N&', `=${versions[1]}&`).replace(/=N$/, `=${versions[1]}`).replace('TOKEN', first.body.metadata.continue)}`,
      );
      // The latest version is a moving target on a server that others use.
      const isLatest = status === 200 && BigInt(body.metadata.resourceVersion) >= BigInt(latest);
      return { status, body: isLatest ? { ...body, metadata: 'latest' } : body };
    };
    let theirs = await ask((path) => cluster.request('GET', path));
    // An older server's watch cache answers a malformed version with a 500, where 1.34 and Tidemark give a 400.
    if (theirs.status === 500 && !atLeast(await serverVersion(cluster), '1.34')) {
      const message = `invalid resource version: ${theirs.body.message}`;
      theirs = { status: 400, body: { ...theirs.body, code: 400, reason: 'BadRequest', message } };
    }
    expect(await ask(rig.get)).toEqual(theirs);
  });

  it.for([
    '?limit=x',
    '?limit=',
    '?limit=99999999999999999999',
    '?timeoutSeconds=1.5',
    '?sendInitialEvents=false',
    '?labelSelector=a%20b',
    '?fieldSelector=data.a=b',
    '?watch=1&resourceVersionMatch=NotOlderThan',
    '?watch=True&sendInitialEvents=true',
    '?watch=&sendInitialEvents=true&resourceVersionMatch=Exact&continue=a',
    '?watch=1&fieldSelector=a',
    '/missing',
  ])('refuse %s with the Status of the server', async (suffix, { skip }) => {
    const { status, body } = await rig.get(maps + suffix);
    expect(status).toBeGreaterThanOrEqual(400);
    const theirs = await cluster.request('GET', maps + suffix);
    if (theirs.body.message.includes('unless the WatchList feature gate')) skip('this server has no streaming lists');
    expect({ status, body }).toEqual(theirs);
  });

  it('name the group of a missing object as the server does', async () => {
    const path = `/apis/apps/v1/namespaces/${namespace}/deployments/missing`;
    expect((await rig.get(path)).body).toEqual((await cluster.request('GET', path)).body);
  });

  it('give a GET the latest object whatever its version, and an exact one under /at/', async () => {
    const now = await cluster.ok('GET', `${maps}/a`);
    for (const query of ['', '?resourceVersion=0', `?resourceVersion=${versions[0]}`]) {
      expect((await rig.get(`${maps}/a${query}`)).body).toEqual(now);
    }
    expect((await rig.get(`/at/${versions[2]}${maps}/a`)).body.metadata.resourceVersion).toBe(versions[0]);
    expect((await rig.get(`/at/${versions[2]}${maps}/b`)).status).toBe(200);
    expect((await rig.get(`/at/${versions[0]}${maps}/b`)).status).toBe(404);
    expect((await rig.get(`${maps}/b`)).status).toBe(404);
  });

  it('answer a future version with the 504 of the server', async () => {
    const future = `?resourceVersion=${10 ** 12}`;
    const [theirs, atVersion, ...replies] = await Promise.all([
      cluster.request('GET', maps + future),
      rig.get(`/at/${10 ** 12}${maps}`),
      ...[future, `${future}&resourceVersionMatch=Exact`, `/a${future}`].map((suffix) => rig.get(maps + suffix)),
    ]);
    const message = expect.stringMatching(/^Timeout: Too large resource version: 1000000000000, current: \d+$/);
    for (const { status, headers, body } of replies) {
      expect([status, headers['retry-after'], body]).toEqual([504, '1', { ...theirs.body, message }]);
    }
    expect([atVersion.status, atVersion.headers['retry-after']]).toEqual([504, undefined]);
  });

  it('answer a version from before history with 410, inside the stream for a watch', async () => {
    expect((await rig.get(`${maps}?resourceVersion=1&resourceVersionMatch=Exact`)).body).toMatchObject({
      code: 410,
      reason: 'Expired',
    });
    expect((await rig.get(`/at/1${maps}/a`)).status).toBe(410);
    expect((await rig.get(`/at/2001-01-01T00:00:00Z${maps}`)).status).toBe(410);
    expect(await rig.watchAll(`${maps}?watch=1&resourceVersion=1`)).toMatchObject([
      { type: 'ERROR', object: { kind: 'Status', code: 410, reason: 'Expired' } },
    ]);
  });
});

describe('continue tokens', () => {
  const tamper = (token: string, change: object) =>
    Buffer.from(JSON.stringify({ ...JSON.parse(Buffer.from(token, 'base64url').toString()), ...change })).toString(
      'base64url',
    );
  const firstToken = async () => (await rig.get(`${maps}?limit=1`)).body.metadata.continue;

  it('are refused when malformed, or made for another list', async () => {
    const token = await firstToken();
    const theirs = (await cluster.ok('GET', `${maps}?limit=1`)).metadata.continue;
    for (const bad of ['x', theirs, tamper(token, { after: '' }), tamper(token, { at: { epoch: 1 } })]) {
      expect((await rig.get(`${maps}?continue=${bad}`)).body).toMatchObject({ code: 400, reason: 'BadRequest' });
    }
    expect((await rig.get(`/api/v1/namespaces/${other}/configmaps?continue=${token}`)).body.message).toContain(
      'another list',
    );
  });

  it('stay inside the namespace of the request, whatever key they name', async () => {
    const token = await firstToken();
    for (const after of ['!', `${other}/`, '../', `${namespace}/../${other}/`, '~']) {
      const { body } = await rig.get(`${maps}?continue=${tamper(token, { after })}`);
      expect(namesOf(body)).toEqual(after < `${namespace}/a` ? ['a', 'c', 'd'] : []);
    }
  });

  it('are replaced, once expired, by one that goes on at the latest version', async () => {
    const { body } = await rig.get(
      `${maps}?continue=${tamper(await firstToken(), { at: { epoch: 1, version: '1' } })}`,
    );
    expect(body).toMatchObject({ code: 410, reason: 'Expired' });
    expect(namesOf((await rig.get(`${maps}?continue=${body.metadata.continue}`)).body)).toEqual(['c', 'd']);
  });
});

describe('under /at/', () => {
  it('no version, token or watch shows what came later', async () => {
    const atVersion = `/at/${versions[1]}${maps}`;
    const token = (await rig.get(`${maps}?limit=1`)).body.metadata.continue;
    for (const query of [
      `resourceVersion=${latest}`,
      `resourceVersion=${latest}&resourceVersionMatch=Exact`,
      `continue=${token}`,
    ]) {
      expect((await rig.get(`${atVersion}?${query}`)).status).toBe(504);
    }
    expect(namesOf((await rig.get(`${atVersion}?resourceVersion=0`)).body)).toEqual(['a', 'b']);
    const seen = async (query: string) =>
      (await rig.watchAll(`${atVersion}?watch=1&timeoutSeconds=1&allowWatchBookmarks=1${query}`)).map(
        ({ type, object }) => `${type} ${object.metadata.resourceVersion}`,
      );
    expect(await Promise.all([seen(''), seen(`&resourceVersion=${versions[0]}`)])).toEqual([
      [`ADDED ${versions[0]}`, `ADDED ${versions[1]}`, `BOOKMARK ${versions[1]}`],
      [`ADDED ${versions[1]}`, `BOOKMARK ${versions[1]}`],
    ]);
  });

  it('a time gives the state at that time, and a future time is a 504', async () => {
    const path = `/api/v1/namespaces/${await cluster.namespace()}/configmaps`;
    await rig.reach(path, (await cluster.ok('POST', path, { metadata: { name: 'before' } })).metadata.resourceVersion);
    const time = new Date().toISOString();
    await eventually(async () => expect(namesOf((await rig.get(`/at/${time}${path}`)).body)).toEqual(['before']));
    await rig.reach(path, (await cluster.ok('POST', path, { metadata: { name: 'later' } })).metadata.resourceVersion);
    expect(namesOf((await rig.get(`/at/${encodeURIComponent(time)}${path}`)).body)).toEqual(['before']);
    const future = (await rig.get(`/at/2999-01-01T00:00:00+01:00${path}`)).body;
    expect(future).toMatchObject({ code: 504, message: expect.stringContaining('not recorded yet') });
    expect(future.message, 'local mode has no bus').not.toMatch(/\bbus\b/i);
    expect((await rig.get(`/at/yesterday${path}`)).body).toMatchObject({
      code: 400,
      message: expect.stringContaining('RFC 3339'),
    });
  });
});

describe('a watch', () => {
  it('marks the end of its initial events, then follows changes', async () => {
    const path = `/api/v1/namespaces/${await cluster.namespace()}/configmaps`;
    const first = await cluster.ok('POST', path, { metadata: { name: 'first' } });
    const query = `sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true&resourceVersion=${first.metadata.resourceVersion}`;
    await rig.reach(path, first.metadata.resourceVersion);
    const watch = await rig.watch(`${path}?watch=true&${query}`);
    const second = await cluster.ok('POST', path, { metadata: { name: 'second' } });
    const metadata = { resourceVersion: expect.any(String), annotations: { 'k8s.io/initial-events-end': 'true' } };
    await eventually(() =>
      expect(watch.events).toEqual([
        { type: 'ADDED', object: first },
        { type: 'BOOKMARK', object: { kind: 'ConfigMap', apiVersion: 'v1', metadata } },
        { type: 'ADDED', object: second },
      ]),
    );
    watch.stop();
  });

  it('is silent from a future version, and without initial events', async () => {
    const queries = [`resourceVersion=${10 ** 12}`, 'sendInitialEvents=false&resourceVersionMatch=NotOlderThan'];
    expect(
      await Promise.all(queries.map((query) => rig.watchAll(`${maps}?watch=1&timeoutSeconds=1&${query}`))),
    ).toEqual([[], []]);
  });

  it('writes a newline at once when it is idle, and another after half a minute', async () => {
    const { body } = await rig.tidemark.client.open({ path: `${rig.prefix}${maps}?watch=1&resourceVersion=${latest}` });
    let text = '';
    body.on('data', (chunk) => (text += chunk));
    await eventually(() => expect(text).toBe('\n'));
    const now = performance.now.bind(performance);
    const later = vi.spyOn(performance, 'now').mockImplementation(() => now() + 31_000);
    onTestFinished(() => later.mockRestore());
    await eventually(() => expect(text).toBe('\n\n'));
    body.destroy();
  });

  it('ends when its token expires', async () => {
    const token = await rig.tidemark.newToken({ role: 'viewer', expiresAt: Date.now() + 4000 });
    expect(
      await rig.watchAll(`${maps}?watch=1&resourceVersion=${latest}`, { authorization: `Bearer ${token}` }),
    ).toEqual([]);
  });

  it('is served at the older path too', async () => {
    const path = `${maps.replace('/v1/', '/v1/watch/')}/a?timeoutSeconds=1&resourceVersion=${versions[0]}`;
    expect(await rig.watchAll(path)).toEqual([{ type: 'MODIFIED', object: await cluster.ok('GET', `${maps}/a`) }]);
  });
});

describe('formats', () => {
  it('give the metadata alone as the server does', async () => {
    const exact = `${maps}?resourceVersion=${versions[3]}&limit=2`;
    for (const [path, accept] of [
      [exact, METADATA_LIST],
      [`${maps}/a`, METADATA],
    ]) {
      expect(withoutToken((await rig.get(path, { accept })).body)).toEqual(
        withoutToken(await cluster.ok('GET', path, undefined, { accept })),
      );
    }
  });

  it('are JSON for a client that prefers protobuf, and refused for one that takes nothing else', async () => {
    const protobuf = 'application/vnd.kubernetes.protobuf';
    expect((await rig.get(maps, { accept: `${protobuf}, */*` })).body.kind).toBe('ConfigMapList');
    expect((await rig.get(maps, { accept: protobuf })).status).toBe(406);
    expect((await rig.get(maps, { accept: METADATA })).status).toBe(406);
  });

  it('include gzip', async () => {
    const { headers, body } = await rig.get('/apis/rbac.authorization.k8s.io/v1/clusterroles', {
      'accept-encoding': 'gzip',
    });
    expect(headers['content-encoding']).toBe('gzip');
    expect(namesOf(body)).toContain('cluster-admin');
  });
});

describe('discovery', () => {
  it('lists what is recorded as the server describes it, with the verbs that read', async () => {
    const theirs = (await cluster.ok('GET', '/apis/apps/v1')).resources.find(({ name }) => name === 'deployments');
    expect((await rig.get('/apis/apps/v1')).body.resources).toEqual([
      { ...theirs, verbs: ['get', 'list', 'watch'], storageVersionHash: undefined },
    ]);
    expect((await rig.get('/apis/apps')).body).toEqual(await cluster.ok('GET', '/apis/apps'));
    expect((await rig.get('/apis/')).body.groups.map(({ name }) => name)).toEqual([
      'apps',
      'rbac.authorization.k8s.io',
    ]);
    expect((await rig.get('/api')).body.versions).toEqual(['v1']);
    expect((await rig.get('/version')).body).toEqual(await cluster.ok('GET', '/version'));
  });
});

describe('what Tidemark does not serve', () => {
  it.each([
    ['/apis/example.com/v1/things', 404, 'example.com/things is not recorded'],
    ['/api/v1/secrets', 503, 'secrets is not recorded: excluded by a flag'],
    ['/apis/apps/v1beta1/deployments', 404, 'is recorded as apps/v1'],
    ['/api/v1/configmaps/a', 404, 'needs a namespace'],
    ['/apis/rbac.authorization.k8s.io/v1/namespaces/default/clusterroles', 404, 'is not namespaced'],
    ['/api/v1/namespaces/default/pods/a/log', 405, 'For pods/log, use the cluster itself'],
    ['/metrics', 404, 'Tidemark serves /api'],
  ])('is explained: %s', async (path, code, words) => {
    expect((await rig.get(path)).body).toMatchObject({ kind: 'Status', code, message: expect.stringContaining(words) });
  });

  it('includes writes, and requests that dropped the prefix', async () => {
    for (const method of ['POST', 'PUT', 'PATCH', 'DELETE'] as const) {
      expect((await rig.tidemark.request(method, `${rig.prefix}${maps}/a`)).body).toMatchObject({
        code: 405,
        message: expect.stringContaining('read-only'),
      });
    }
    for (const path of ['/api', '/apis/apps/v1', '/version', maps]) {
      expect((await rig.tidemark.request('GET', path)).body).toMatchObject({
        code: 400,
        message: expect.stringContaining('keeps the path'),
      });
    }
  });
});

describe('a token limited to a cluster', () => {
  it('reads that cluster alone, however the slash in its name is sent', async () => {
    const statuses = async (cluster: string) => {
      const authorization = `Bearer ${await rig.tidemark.newToken({ role: 'viewer', clusters: [cluster] })}`;
      const paths = [rig.prefix, `/clusters/${CLUSTER}`].flatMap((prefix) => [
        `${prefix}${maps}`,
        `${prefix}/at/${latest}/apis`,
      ]);
      const replies = await Promise.all(
        paths.map((path) => rig.tidemark.request('GET', path, undefined, { authorization })),
      );
      return replies.map(({ status }) => status);
    };
    expect(await statuses(CLUSTER)).toEqual([200, 200, 200, 200]);
    expect(await statuses('other')).toEqual([403, 403, 403, 403]);
    expect(await statuses(CLUSTER.replace('/api', ''))).toEqual([403, 403, 404, 404]);
  });
});

describe('a token limited to a namespace', () => {
  it('reads that namespace and discovery, and nothing else', async () => {
    const headers = {
      authorization: `Bearer ${await rig.tidemark.newToken({ role: 'viewer', namespaces: [namespace] })}`,
    };
    const everywhere = (await rig.get('/api/v1/configmaps?limit=1')).body.metadata.continue;
    const elsewhere = `/api/v1/namespaces/${other}/configmaps`;
    const forbidden = [
      '/api/v1/configmaps',
      '/api/v1/configmaps?watch=1',
      '/api/v1/watch/configmaps',
      `/api/v1/configmaps?continue=${everywhere}`,
      '/api/v1/namespaces',
      `/api/v1/namespaces/${other}`,
      elsewhere,
      `${elsewhere}/private`,
      `${elsewhere}?watch=1`,
      `/at/${latest}${elsewhere}`,
    ];
    for (const path of forbidden) expect([path, (await rig.get(path, headers)).status]).toEqual([path, 403]);
    expect((await rig.get(`/api/v1/namespaces/${namespace}/clusterroles`, headers)).status).toBe(404);
    expect((await rig.get(`${maps}?continue=${everywhere}`, headers)).status).toBe(400);
    expect(namesOf((await rig.get(`${maps}?fieldSelector=metadata.namespace=${other}`, headers)).body)).toEqual([]);
    expect(
      await rig.watchAll(`${maps}?watch=1&timeoutSeconds=1&fieldSelector=metadata.namespace=${other}`, headers),
    ).toEqual([]);
    expect(namesOf((await rig.get(maps, headers)).body)).toEqual(['a', 'c', 'd']);
    expect((await rig.get('/apis', headers)).status).toBe(200);
  });
});

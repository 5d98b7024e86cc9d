import { afterAll, afterEach, beforeAll, describe, expect, inject, test } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { seeded } from '../support/random.ts';
import { checkBlind, checkOrder, checkSize, checkStamp, checkStampIsFresh } from './checkers.ts';
import { FAULTS, isWatch, type FaultKind } from './faults.ts';
import { JUMPS } from './jumps.ts';
import { checkLevel } from './levels.ts';
import { startNotifications } from './notifications.ts';
import {
  AUTOSCALED_FROM,
  CANARY,
  HOOK,
  KEPT,
  pathOf,
  pathTo,
  STAMP_ANNOTATION,
  STAMPED,
  WHILE_PAUSED,
} from './objects.ts';
import { checkMoment, checkRead, checkWatch, checkWatchEnded } from './read-checkers.ts';
import { observeRest, probeQuiet } from './rest.ts';
import { probeDiff } from './revisions.ts';
import { once } from './run.ts';
import { Soak } from './soak.ts';
import { endStamps, startStamps } from './stamps.ts';
import { judgeBucketUse, upgrade } from './upgrade.ts';
import { startWorld, type World } from './world.ts';

let world: World;
let soak: Soak;

beforeAll(async () => {
  world = await startWorld(inject('binaries'), { isBeforeUpgrade: true });
  soak = new Soak(world, 1);
  await soak.begin();
});
afterAll(() => world?.stop());

test('every promise holds through one fault of each kind', { timeout: 400_000 }, async () => {
  const { tally } = world;
  await soak.blind('bus: every event dropped');
  async function strikeEach(kinds: FaultKind[], mayLose: boolean) {
    const waiting = [...kinds];
    await soak.storm(
      () => waiting.shift() ?? kinds.find(({ name }) => !tally.counts.get('faults')!.has(name)),
      mayLose,
    );
  }
  await startStamps(world);
  const endNotifications = await startNotifications(world);
  // Beside other faults, these can make a create land after its object was pruned: see docs/reconciling.md.
  const alone = FAULTS.filter(({ name }) => /twice at once|write delayed/.test(name));
  await strikeEach(
    FAULTS.filter((kind) => !kind.loses && !alone.includes(kind)),
    false,
  );
  for (const kind of alone) await strikeEach([kind], false);
  await soak.storm(once(JUMPS[0]), false);
  await soak.catchUp();
  await endStamps(world);
  await endNotifications();
  await soak.rest();
  await upgrade(world);
  await soak.catchUp();
  await soak.purges.step();
  await strikeEach(
    FAULTS.filter(({ loses }) => loses),
    true,
  );
  await soak.rest();
  await soak.revise();
  for (let day = 0; day < 3; day++) await soak.passDay();
  judgeBucketUse(world);
  expect(tally.violations).toEqual([]);
  expect(tally.counts.get('faults')!.size).toBe(FAULTS.length + 2);
  for (const [promise, outcome] of [
    ['P1', 'right'],
    ['P1', '410 past the retention'],
    ['P1 by time', 'right'],
    ['P1 by watch', 'right'],
    ['stamps', 'writes'],
    ['users', 'changes named rightly'],
    ['notify', 'notifications'],
    ['notify', 'retries'],
    ['purges', 'erased'],
    ['P2', 'patches'],
    ['P3', 'patches'],
    ['P4', 'large objects'],
    ['P6', 'writes to the table'],
    ['P3', 'revisions that an event raced'],
    ['P8', 'applies as their diff said'],
  ]) {
    expect(tally.counts.get(promise)!.get(outcome)).toBeGreaterThan(0);
  }
});

// A proxy corrupts what the real product sends or hears, and the checkers see only what they see in a soak.
describe('a planted fault is caught', () => {
  const [settings, web] = [pathOf('ConfigMap', undefined, 'settings'), pathOf('Deployment', undefined, 'web')];
  const wantedSettings = () => soak.bundles.manifests.shop.find(({ kind }) => kind === 'ConfigMap').data;
  const edit = (...args: Parameters<Soak['hands']['edit']>) =>
    eventually(async () => expect(await soak.hands.edit(...args)).toBe(true));
  const unguarded = (patch) => patch.filter(({ op }) => op !== 'test');

  function tamper(path: string, change: (patch: object[]) => object[] | Promise<object[]>) {
    const before = async (request) => (request.body = JSON.stringify(await change(JSON.parse(request.body))));
    world.toCluster.inject((request) => request.method === 'PATCH' && request.path.startsWith(path), { before }, 1);
  }

  const caught = (pattern: RegExp, look: () => Promise<unknown> = () => world.checkWrites()) =>
    eventually(async () => {
      await look();
      return world.tally.violations.find((one) => pattern.test(one)) ?? expect.fail(`nothing matches ${pattern}`);
    });

  afterEach(() => {
    world.toCluster.liftAll();
    world.tally.violations.length = 0;
  });

  test('P2: a value that is written though it did not differ', async () => {
    tamper(settings, (patch) => [...patch, { op: 'replace', path: '/data/b', value: wantedSettings().b }]);
    await edit(settings, ({ data }) => (data.a = 'planted'));
    expect(await caught(/^P2/)).toContain('/data/b, which did not differ');
  });

  test('users: a name that is changed on its way from the API server', async () => {
    world.users.tamper = (event) => event.impersonatedUser && (event.impersonatedUser.username = 'planted');
    const look = async () => {
      await edit(pathOf('ConfigMap', undefined, 'marker'), (object) => (object.data = { a: String(Date.now()) }));
      await soak.rest();
    };
    expect(await caught(/^users/, look)).toContain('is blamed on planted');
    world.users.tamper = undefined;
    await soak.rest();
  });

  test('P2: a GET before a repair', async () => {
    let patches = 0;
    world.toCluster.inject(({ method }) => method === 'PATCH' && patches++ % 2 === 0, { fail: { status: 409 } });
    expect(await probeQuiet(world, soak.hands)).toEqual({ wrong: expect.stringContaining('GET /api/v1/') });
  });

  test('P3: a patch without guards that undoes the autoscaler', async () => {
    tamper(web, async (patch) => {
      await edit(`${web}/scale`, ({ spec }) => (spec.replicas = AUTOSCALED_FROM), 'autoscaler');
      return unguarded(patch);
    });
    await edit(`${web}/scale`, ({ spec }) => (spec.replicas = 7), 'kubectl');
    expect(await caught(/^P3/)).toContain('undid the autoscaler');
  });

  test('P3: a patch without guards that hits the wrong element', async () => {
    tamper(web, async (patch) => {
      await edit(web, ({ spec }) => spec.template.spec.containers.unshift({ name: 'bystander', image: 'theirs' }));
      return unguarded(patch);
    });
    await edit(web, ({ spec }) => (spec.template.spec.containers.at(-1).image = 'planted'));
    expect(await caught(/^P3/)).toMatch(/\]\.image as no revision asked/);
    // Tidemark takes the result of its patch for the server's way of storing the value, so it would not repair this.
    await world.cluster.ok('DELETE', web);
  });

  test('P3: a revision that is written out of order', () => {
    expect(checkOrder([web, settings], settings, web)).toEqual({ wrong: expect.stringContaining('an event raced') });
  });

  test('P8: a write during a pause, a hook that runs, and a kept object that goes', async () => {
    await edit(settings, ({ data }) => (data.a = `${WHILE_PAUSED}planted`));
    expect(await caught(/^P8/)).toContain('during a pause');
    const asTidemark = (method, path: string, body?: object) =>
      world.toCluster.client.send({ method, path, body: JSON.stringify(body) });
    await asTidemark('POST', pathOf('ConfigMap'), HOOK);
    expect(await caught(/^P8.*hook/)).toContain('was run');
    await asTidemark('DELETE', pathTo(KEPT));
    expect(await caught(/^P8.*kept/)).toContain('was deleted');
    await soak.rest();
  });

  test('P8: a write that the diff did not name', async () => {
    // The server's answer to a dry run is made to say that nothing would change.
    const isDryRun = ({ method, path }) => method === 'PATCH' && path.includes('dryRun');
    world.toCluster.inject(isDryRun, { before: (request) => (request.body = '[]') });
    soak.bundles.manifests.extras[0].data.planted = 'unannounced';
    expect(await probeDiff(world, soak.bundles)).toEqual({ wrong: expect.stringMatching(/apply did .*patch anchor/) });
  });

  test('P4: state in an annotation, and a large object that history lacks', async () => {
    tamper(settings, (patch) => [...patch, { op: 'add', path: '/metadata/annotations', value: { applied: '{}' } }]);
    await edit(settings, ({ data }) => (data.a = 'planted again'));
    expect(await caught(/^P4/, () => soak.rest(0))).toContain('has the annotation applied');
    const large = (await observeRest(world, soak.bundles)).objects.find(({ path }) => path.endsWith('/large'))!;
    expect(checkSize({ ...large, recorded: undefined })).toEqual({ wrong: expect.stringContaining('not recorded') });
  });

  test('P7: a status that is not Unknown, for a Tidemark said to be blind', async () => {
    const { state } = (await soak.rest()).objects.find(({ path }) => path === settings)!;
    expect(checkBlind('cut off', [state!])).toEqual({ wrong: expect.stringContaining('status says InSync') });
  });

  test('P5 and P7: a dropped field that stays, in an object said to be in sync', async () => {
    wantedSettings().planted = 'for a while';
    await soak.bundles.apply('shop');
    await soak.rest();
    tamper(settings, (patch) => patch.filter(({ op }) => op !== 'remove'));
    delete wantedSettings().planted;
    await soak.bundles.apply('shop');
    expect(await caught(/^P7/, () => soak.rest(0))).toContain('status says InSync');
    expect(await caught(/^P5.*still has/)).toContain('.data.planted');
  });

  test('P5: a stream that is stuck, with all that is known of it', async () => {
    const isOfSecrets = (request) => isWatch(request) && request.path.includes('/secrets');
    const rule = world.toCluster.inject(isOfSecrets, { fail: { status: 403, body: { message: 'planted' } } });
    world.toCluster.cutAll();
    await eventually(() => expect(rule.hits).toBeGreaterThan(0));
    const { message } = await soak.catchUp(0).catch((error) => error);
    for (const part of [/secrets at \d+ is a 504/, /reflector of secrets: .*planted/, /stored secrets: .*logEnd/])
      expect(message).toMatch(part);
    rule.lift();
    await soak.catchUp();
  });

  test('but no 410 for the times of a day that has just begun, when a gap follows at once', async () => {
    await soak.passDay();
    await world.product.order({ dropAll: true });
    await soak.reads.mark('Endpoints');
    const isOfEndpoints = (request) => isWatch(request) && request.path.includes('/endpoints');
    const rule = world.toCluster.inject(isOfEndpoints, { fail: { status: 410, body: { message: 'planted' } } }, 1);
    await eventually(() => expect(rule.hits).toBe(1));
    await world.product.order({ dropAll: false });
    await soak.catchUp();
    await soak.moments.shelf.settle('new');
    expect(world.tally.violations).toEqual([]);
  });

  // The planted value stays in history, so no test that expects no violation may follow this one.
  test('P6: a value that is recorded, under compression', async () => {
    await world.cluster.ok('POST', pathOf('ConfigMap'), { metadata: { name: 'leak' }, data: { a: btoa(CANARY) } });
    for (const where of ['bus events', 'writes to the table', 'API replies']) {
      const look = () => soak.reads.catchUp().then(() => world.checkWrites());
      expect(await caught(new RegExp(`^P6: .* is in ${where}`), look)).not.toContain(CANARY);
    }
    const data = { a: btoa(CANARY), noise: seeded(1).bytes(2000).toString('base64') };
    await world.cluster.ok('POST', pathOf('ConfigMap'), { metadata: { name: 'large-leak' }, data });
    await caught(/^P6: .* is in batches in the bucket/, () => soak.reads.catchUp());
  });

  test('P1: an event that is recorded otherwise than it happened', async () => {
    const rewrite = (body: string) => body.replaceAll('what happened', 'what did not');
    const rule = world.toCluster.inject((request) => isWatch(request) && request.path.includes('/configmaps'), {
      rewrite,
    });
    world.toCluster.cutAll();
    await eventually(() => expect(rule.hits).toBeGreaterThan(0));
    const misread = { metadata: { name: 'misread' }, data: { a: 'what happened' } };
    const { metadata } = await world.cluster.ok('POST', pathOf('ConfigMap'), misread);
    await soak.reads.sample('ConfigMap', metadata.resourceVersion);
    await soak.watches.sample('ConfigMap', metadata.resourceVersion - 1, '');
    await eventually(async () => expect(await soak.reads.catchUp()).toBe(true));
    await soak.moments.sample('ConfigMap');
    await soak.catchUp();
    for (const how of [/^P1:/, /^P1 by time/, /^P1 by watch/])
      expect(await caught(how, () => soak.settle('new'))).toContain("differs from the server's");
  });
});

describe('a checker that is given wrong data says so', () => {
  const [fine, wrong] = [{ fine: expect.any(String) }, (text: string) => ({ wrong: expect.stringContaining(text) })];
  const atRest = { mayBeLost: false, atRest: true };
  const expired = { mayBeLost: true, mustBeLost: true, atRest: true };
  const listAt = (version: number) => ({
    kind: 'ConfigMapList',
    metadata: { resourceVersion: `${version}` },
    items: [],
  });
  const event = (version: number) => ({ type: 'MODIFIED', object: { metadata: { resourceVersion: `${version}` } } });
  const GONE = { type: 'ERROR', object: { code: 410 } };

  test('retention: history that goes too early, or that stays', () => {
    const read = { truth: listAt(5), body: listAt(5) };
    expect(checkRead({ ...read, status: 410, ...expired })).toEqual(fine);
    expect(checkRead({ ...read, status: 410, ...atRest })).toEqual(wrong('without cause'));
    expect(checkRead({ ...read, status: 200, ...expired })).toEqual(wrong('long after its retention'));
  });

  test('a read by time that is too old or too new, with no warning that explains it', () => {
    const read = (version: number, more = {}) =>
      checkMoment({
        path: '',
        status: 200,
        body: listAt(version),
        truth: undefined,
        atLeast: 5,
        atMost: 7,
        ...atRest,
        ...more,
      });
    const [away, clock] = [{ warning: 'the forwarder was away' }, { warning: 'its clock was wrong' }];
    expect([read(5), read(7), read(4, away), read(8, clock)]).toEqual([fine, fine, fine, fine]);
    for (const verdict of [read(4), read(8), read(8, away)]) expect(verdict).toEqual(wrong('not from 5 to 7'));
    expect(read(5, expired)).toEqual(wrong('long after its retention'));
  });

  test('a watch with an event missing, doubled or out of order, or that ends without cause', () => {
    const truth = [1, 2, 3].map(event);
    const watch = (events, standing = atRest) => checkWatch({ path: '', truth, events, ...standing });
    expect([watch([1, 2, 3, 4].map(event)), watch([GONE], expired)]).toEqual([fine, fine]);
    for (const versions of [
      [1, 3],
      [1, 2, 4],
      [1, 2, 2, 3],
      [1, 2, 3, 3],
      [2, 1, 3],
    ])
      expect(watch(versions.map(event))).toEqual(wrong("differs from the server's"));
    expect(watch([event(1)])).toEqual(wrong('after 1 of 3'));
    expect(watch([event(1), GONE])).toEqual(wrong('without cause'));
    expect(watch(truth, expired)).toEqual(wrong('long after its retention'));
  });

  test('a watch that goes on into a new epoch', () => {
    expect(checkWatchEnded([GONE])).toEqual(fine);
    for (const events of [[], [event(1), GONE]]) expect(checkWatchEnded(events)).toEqual(wrong('across a restore'));
  });

  test('a stamp on the wrong object, one that changes more, and one that is old or from the future', () => {
    const after = { metadata: { annotations: { [STAMP_ANNOTATION]: '1970-01-01T00:00:10Z' } } };
    const write = {
      verb: 'patch',
      path: STAMPED[0]!,
      request: {},
      before: {},
      after,
      changedNothing: false,
      isStamp: true,
    };
    expect([checkStamp(write), checkStampIsFresh('', after, 10_500, 11_000)]).toEqual([fine, fine]);
    expect(checkStamp({ ...write, path: pathTo(KEPT) })).toEqual(wrong('no rule selects it'));
    expect(checkStamp({ ...write, before: { data: { a: 'a' } } })).toEqual(wrong('changed .data.a'));
    expect(checkStampIsFresh('', after, 12_000, 13_000)).toEqual(wrong('has the stamp'));
    expect(checkStampIsFresh('', after, 1000, 2000)).toEqual(wrong('has the stamp'));
  });

  test('a level that keeps rising, but not one that warms up or has a spike', () => {
    const level = (series: number[]) => checkLevel('memory', series, { amount: 3, share: 0 });
    expect(level([1, 10, 20, 30, 40, 41, 40, 41, 90, 40])).toEqual({ fine: 'memory' });
    expect(level(Array.from({ length: 14 }, (_, day) => 40 + day))).toEqual(wrong('memory grew from 46 to 51'));
  });
});

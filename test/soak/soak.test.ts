import { afterAll, afterEach, beforeAll, describe, expect, inject, test } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { checkBlind, checkOrder, checkSize } from './checkers.ts';
import { FAULTS, isWatch, type FaultKind } from './faults.ts';
import { AUTOSCALED_FROM, CANARY, HOOK, KEPT, pathOf, pathTo, WHILE_PAUSED } from './objects.ts';
import { observeRest, probeQuiet } from './rest.ts';
import { probeDiff } from './revisions.ts';
import { Soak } from './soak.ts';
import { startWorld, type World } from './world.ts';

let world: World;
let soak: Soak;

beforeAll(async () => {
  world = await startWorld(inject('binaries'));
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
  // Beside other faults, these can make a create land after its object was pruned: see docs/reconciling.md.
  const alone = FAULTS.filter(({ name }) => /twice at once|write delayed/.test(name));
  await strikeEach(
    FAULTS.filter((kind) => !kind.loses && !alone.includes(kind)),
    false,
  );
  for (const kind of alone) await strikeEach([kind], false);
  await soak.rest();
  await strikeEach(
    FAULTS.filter(({ loses }) => loses),
    true,
  );
  await soak.rest();
  await soak.revise();
  expect(tally.violations).toEqual([]);
  expect(tally.counts.get('faults')!.size).toBe(FAULTS.length + 1);
  for (const [promise, outcome] of [
    ['P1', 'right'],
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

  test('P6: a value that is recorded, under compression', async () => {
    await world.cluster.ok('POST', pathOf('ConfigMap'), { metadata: { name: 'leak' }, data: { a: btoa(CANARY) } });
    for (const where of ['bus events', 'writes to the table', 'API replies']) {
      const look = () => soak.reads.catchUp().then(() => world.checkWrites());
      expect(await caught(new RegExp(`^P6: .* is in ${where}`), look)).not.toContain(CANARY);
    }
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
    await eventually(async () => expect(await soak.reads.catchUp()).toBe(true));
    expect(await caught(/^P1/, () => soak.reads.settle('new'))).toContain("differs from the server's");
  });
});

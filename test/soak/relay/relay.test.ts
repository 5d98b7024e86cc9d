import { afterAll, afterEach, beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { decrypt } from '../../../lib/common/cipher.ts';
import { openReply, openRequest, sealRequest } from '../../../lib/wire/relay.ts';
import { eventually } from '../../support/eventually.ts';
import type { Fault, FaultProxy, ProxiedRequest } from '../../support/fault-proxy.ts';
import { CANARY, pathOf, secretValue } from '../objects.ts';
import { CLUSTER } from '../protocol.ts';
import { RELAY_BLINDFOLD } from '../rest.ts';
import { Soak } from '../soak.ts';
import { startWorld, type World } from '../world.ts';
import { isClaim, isReply, linkOf, RELAY_FAULTS } from './faults.ts';

let world: World;
let soak: Soak;

beforeAll(async () => {
  world = await startWorld(inject('binaries'), { isRelayed: true });
  soak = new Soak(world, 1);
  await soak.begin();
});
afterAll(() => world?.stop());

test("every promise holds through one of each of the relay's faults", { timeout: 400_000 }, async () => {
  const { tally } = world;
  await soak.blind(RELAY_BLINDFOLD);
  const waiting = [...RELAY_FAULTS];
  const missing = () => RELAY_FAULTS.find(({ name }) => !tally.counts.get('faults')!.has(name));
  await soak.storm(() => waiting.shift() ?? missing(), false);
  await soak.rest();
  await soak.revise();
  await soak.passDay();
  expect(tally.violations).toEqual([]);
  for (const [subject, outcome] of [
    ['relay', 'writes that ran once'],
    ['relay', 'no item left after a day'],
    ['P6', "the relay's queue"],
    ['P6', "the relay's items"],
    ['P6', 'relayed requests'],
    ['P6', 'relayed replies'],
  ]) {
    expect(tally.counts.get(subject)!.get(outcome)).toBeGreaterThan(0);
  }
});

describe('a planted fault is caught', () => {
  const [settings, login] = [pathOf('ConfigMap', undefined, 'settings'), pathOf('Secret', undefined, 'login')];
  const drift = (path: string) =>
    soak.hands.edit(path, ({ data }) => (data.a = path === login ? secretValue(`${Date.now()}`) : `${Date.now()}`));

  function plant(proxy: FaultProxy, matches: (request: ProxiedRequest) => boolean, fault: Fault, times?: number) {
    const rule = proxy.inject(matches, fault, times);
    onTestFinished(() => rule.lift());
    return rule;
  }

  const caught = (pattern: RegExp) =>
    eventually(async () => {
      await world.checkWrites();
      return world.tally.violations.find((one) => pattern.test(one)) ?? expect.fail(`nothing matches ${pattern}`);
    });

  afterEach(() => void (world.tally.violations.length = 0));

  test('a request that runs twice, and a write that goes round the relay', async () => {
    const before = ({ path, headers, body }: ProxiedRequest) =>
      world.toCluster.client.send({ method: 'PATCH', path, headers: headers as Record<string, string>, body });
    plant(world.toCluster, ({ method }) => method === 'PATCH', { before }, 1);
    await drift(settings);
    expect(await caught(/^relay/)).toContain(`PATCH ${settings} was sent twice`);
    await world.toCluster.client.send({ method: 'DELETE', path: `${settings}?dryRun=All` });
    expect(await caught(/^relay: DELETE/)).toContain('did not come through the relay');
  });

  test('an item that its worker does not delete, until a day has passed', async () => {
    const isDeletion = ({ headers, body }: ProxiedRequest) =>
      String(headers['x-amz-target']).endsWith('DeleteItem') && body.includes('"relay#');
    const rule = plant(world.toTable, isDeletion, { fail: { status: 200, body: {} } }, 1);
    await drift(settings);
    await eventually(() => expect(rule.hits).toBe(1));
    await soak.judgeRelayItems('at rest', 0);
    expect(world.tally.violations.splice(0)).toEqual([expect.stringContaining('items are left at rest')]);
    await soak.passDay();
    expect(world.tally.violations).toEqual([]);
  });

  test("P6: a Secret's value in the queue", async () => {
    const { toTidemark } = linkOf(world);
    const rewrite = (body: string) => JSON.stringify({ ids: [...JSON.parse(body).ids, secretValue('planted')] });
    plant(toTidemark, ({ path }) => path.endsWith('/requests'), { rewrite });
    await drift(login);
    expect(await caught(/^P6: .* is in the relay's queue/)).not.toContain(CANARY);
  });

  /** Changes a request or a reply on its way, as if the other end had made it so. */
  async function withKey() {
    const { toTidemark, asForwarder } = linkOf(world);
    const { uid } = (await world.cluster.ok('GET', '/api/v1/namespaces/kube-system')).metadata;
    const path = `/v1/clusters/${CLUSTER}/relay`;
    const started = await asForwarder.send({ method: 'POST', path, body: JSON.stringify({ uid }) });
    const key = Buffer.from(JSON.parse(started.body.toString()).key, 'base64');
    type Change = (sealed: string, id: string) => string | Promise<string>;
    async function changed(body: string, { path }: ProxiedRequest, change: Change) {
      const { sealed, ...rest } = JSON.parse(body);
      return JSON.stringify({ ...rest, sealed: sealed && (await change(sealed, path.split('/').at(-2)!)) });
    }
    return {
      key,
      changeRequests: (change: Change) =>
        plant(toTidemark, isClaim, { rewrite: (body, request) => changed(body, request, change) }),
      changeReplies: (change: Change) =>
        plant(toTidemark, isReply, {
          before: async (request) => (request.body = await changed(request.body, request, change)),
        }),
    };
  }

  test("a worker's request that the forwarder refuses", async () => {
    const { key, changeRequests } = await withKey();
    changeRequests((sealed, id) => sealRequest(key, id, { ...openRequest(key, id, sealed)!, path: '/metrics' }));
    await drift(settings);
    expect(await caught(/^relay: the forwarder refused/)).toContain('a path outside the Kubernetes API');
  });

  // The real texts are only decrypted, so this also shows that the canary does travel in them.
  test('P6: a request and a reply that are compressed but not encrypted', async () => {
    const { key, changeRequests, changeReplies } = await withKey();
    const seen = new Set<string>();
    // The forwarder asks again for a request that it cannot open, and then gets it as it was.
    const rule = changeRequests((sealed, id) =>
      seen.has(id) ? sealed : (seen.add(id), decrypt(key, sealed, `the request ${id}`).toString('base64')),
    );
    await drift(login);
    expect(await caught(/^P6: .* is in relayed requests/)).not.toContain(CANARY);
    rule.lift();
    // If the reply to a probe could not be opened either, the cluster would count as offline and get no more requests.
    changeReplies((sealed, id) =>
      openReply(key, id, sealed)?.body.includes('"kind":"Secret"')
        ? decrypt(key, sealed, `the reply to ${id}`).toString('base64')
        : sealed,
    );
    await drift(login);
    expect(await caught(/^P6: .* is in relayed replies/)).not.toContain(CANARY);
    expect(await caught(/^P6: .* is in the relay's items/)).not.toContain(CANARY);
  });
});

// Revisions made at rest, where each request that follows is theirs.
import { SECOND } from '../../lib/common/time.ts';
import type { Bundles } from './bundles.ts';
import { checkForetold, checkOrder, type Verdict } from './checkers.ts';
import type { Hands } from './hands.ts';
import { pathTo, type Body } from './objects.ts';
import { CLUSTER } from './protocol.ts';
import { isSettled, observeRest } from './rest.ts';
import { within } from './within.ts';
import type { World } from './world.ts';

const PATIENCE = 60 * SECOND;
const ACTIONS: Record<string, string> = { POST: 'create', PATCH: 'patch', PUT: 'patch', DELETE: 'delete' };

/** The writes that the server accepted from the start of `change` until all is at rest again. */
async function writesOf(
  world: World,
  bundles: Bundles,
  change: () => Promise<unknown>,
): Promise<{ action: string; path: string }[]> {
  world.toCluster.requests.length = 0;
  await change();
  await within(PATIENCE, async () => isSettled(await observeRest(world, bundles)));
  return world.toCluster.requests
    .filter(({ method, path, status = 500 }) => method !== 'GET' && !path.includes('dryRun') && status < 300)
    .map(({ method, path, body }) => ({
      action: ACTIONS[method] ?? method,
      path: method === 'POST' ? pathTo(JSON.parse(body)) : path.replace(/\?.*/, ''),
    }));
}

/** Queues an event for a Deployment, then a revision of it and of its ConfigMap, and lets both go at once. */
export async function probeRace(world: World, bundles: Bundles, hands: Hands): Promise<Verdict> {
  const { product } = world;
  const [web, settings] = ['web', 'settings'].map((name) =>
    bundles.manifests.shop.find(({ metadata }) => metadata.name === name),
  );
  const word = `race${bundles.revisions.get('shop')}`;
  const writes = await writesOf(world, bundles, async () => {
    await product.order({ stall: true });
    await product.order({ sync: true });
    await hands.edit(pathTo(web), ({ metadata }) => (metadata.annotations = { theirs: word }));
    const recorded = async (): Promise<Body> =>
      (await product.request('GET', `/clusters/${CLUSTER}${pathTo(web)}`)).body;
    await within(PATIENCE, async () => (await recorded()).metadata?.annotations?.theirs === word);
    settings.data.a = word;
    web.spec.template.spec.containers[0].image = `app:${word}`;
    await bundles.apply('shop');
    await product.order({ stall: false });
  });
  return checkOrder(
    writes.map(({ path }) => path),
    pathTo(settings),
    pathTo(web),
  );
}

/** Changes a bundle at random, and compares its diff with what applying it does. */
export async function probeDiff(world: World, bundles: Bundles): Promise<Verdict> {
  bundles.edit('extras');
  const named = (await bundles.differences('extras')).filter(({ action }) => action !== 'keep');
  const writes = await writesOf(world, bundles, () => bundles.apply('extras'));
  return checkForetold(
    named.map(({ action, object }) => `${action} ${object.name}`),
    writes.map(({ action, path }) => `${action} ${path.split('/').at(-1)}`),
  );
}

// The checks that need a moment in which no fault is in force.
import pMap from 'p-map';
import { SECOND } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';
import type { Bundles } from './bundles.ts';
import { checkOutcome, checkQuiet, type AtRest, type Verdict } from './checkers.ts';
import { isWatch } from './faults.ts';
import type { Hands } from './hands.ts';
import { pathOf, pathTo, STRAY, type Body } from './objects.ts';
import { CLUSTER, PACE, SYNC_EVERY } from './protocol.ts';
import { isClaim, linkOf } from './relay/faults.ts';
import { within } from './within.ts';
import type { World } from './world.ts';

export interface Rest {
  objects: AtRest[];
  /** P5's verdict on each bundle. */
  bundles: Verdict[];
}

/** One sync period, and then every object as the server, history and status have it. */
export async function observeRest({ cluster, product, wishes }: World, bundles: Bundles): Promise<Rest> {
  await product.order({ sync: true });
  const states = new Map<string, string>();
  const verdicts = await pMap(bundles.revisions, async ([bundle, revision]): Promise<Verdict> => {
    const { body } = await product.request('GET', `/v1/bundles/${bundle}`);
    const objects: Body[] = body?.clusters?.[0].objects ?? [];
    for (const { kind, namespace, name, state } of objects) states.set(pathOf(kind, namespace, name), state);
    if (body?.revision === revision && body.state === 'InSync') return { fine: 'bundles at their last revision' };
    const unwell = JSON.stringify(objects.find(({ state }) => state !== 'InSync') ?? body?.clusters?.[0].reason);
    return { wrong: `${bundle} is ${body?.state} at revision ${body?.revision} of ${revision}: ${unwell}` };
  });
  const manifests = Object.values(bundles.manifests).flat();
  const found = ({ status, body }: { status: number; body: Body }): Body => (status === 200 ? body : undefined);
  const objects = await pMap(wishes, async ([path, wish]) => ({
    path,
    wishes: wish,
    wanted: manifests.find((object) => pathTo(object) === path),
    live: found(await cluster.request('GET', path)),
    recorded: found(await product.request('GET', `/clusters/${CLUSTER}${path}`)),
    state: states.get(path),
  }));
  return { objects, bundles: verdicts };
}

export function isSettled({ objects, bundles }: Rest): boolean {
  const isRecorded = ({ live, recorded }: AtRest): boolean =>
    live?.metadata.resourceVersion === recorded?.metadata.resourceVersion;
  return [...bundles, ...objects.map(checkOutcome)].every((verdict) => 'fine' in verdict) && objects.every(isRecorded);
}

const BACKENDS = pathOf('Endpoints', undefined, 'backends');
/** A stall of the machine makes history stale, and Tidemark then rightly asks the server. A fault shows every time. */
const QUIET_TRIES = 4;

/** Changes one address by hand, waits for its repair, and then syncs. */
export async function probeQuiet({ cluster, product, toCluster }: World, hands: Hands): Promise<Verdict> {
  for (let attempt = 1; ; attempt++) {
    toCluster.requests.length = 0;
    await hands.edit(BACKENDS, (object) => hands.strayAddress(object));
    await within(30 * SECOND, async () => !JSON.stringify(await cluster.ok('GET', BACKENDS)).includes(STRAY));
    await product.order({ sync: true });
    const requests = toCluster.requests.map(({ method, path }) => `${method} ${path.split('?')[0]}`);
    const verdict = checkQuiet(
      requests.filter((request) => request.includes('/namespaces/soak')),
      BACKENDS,
    );
    if ('fine' in verdict || attempt === QUIET_TRIES) return verdict;
  }
}

export const BLINDFOLDS = [
  'cluster: cut off',
  'bus: every event dropped',
  'cluster: watches of one kind refused',
  'worker: stalled',
] as const;
export const RELAY_BLINDFOLD = 'relay: every request dropped';
export type Blindfold = (typeof BLINDFOLDS)[number] | typeof RELAY_BLINDFOLD;

/** Three heartbeats and five seconds, as the product allows itself, and a little more. */
const MUST_HAVE_NOTICED = 3 * PACE.heartbeatMs + 5.2 * SECOND;

/** Three sync periods and fifteen seconds, likewise. */
const MUST_HAVE_MISSED_CHECKS = 3 * SYNC_EVERY + 16 * SECOND;

/** Seven seconds for the repair to give up and five for the check after it, and half as much again for a busy machine. */
const MUST_HAVE_PROBED = 18 * SECOND;

/** What status says of the Endpoints and of their bundle, when Tidemark has long been unable to see them drift. */
export async function observeBlind(world: World, hands: Hands, how: Blindfold): Promise<string[]> {
  const { product, toCluster } = world;
  const isOfRelay = how === RELAY_BLINDFOLD;
  const isCutOff = how === 'cluster: cut off';
  const rule = isOfRelay
    ? linkOf(world).toTidemark.inject(isClaim, { fail: { status: 410 }, after: true })
    : toCluster.inject(
        (request) => isCutOff || (how.includes('one kind') && isWatch(request) && request.path.includes('/endpoints')),
        isCutOff ? { cut: true } : { fail: { status: 403, body: { message: 'endpoints is forbidden' } } },
      );
  const isStall = how === 'worker: stalled';
  if (how.startsWith('bus')) await product.order({ dropAll: true });
  else if (isStall) {
    await product.order({ stall: true });
    // It ends when the checks that had begun have ended.
    await product.order({ sync: true });
  } else if (!isOfRelay) {
    toCluster.cutAll();
    await within(60 * SECOND, async () => rule.hits > 0);
  }
  await hands.edit(BACKENDS, (object) => hands.strayAddress(object));
  await sleep(isStall ? MUST_HAVE_MISSED_CHECKS : isOfRelay ? MUST_HAVE_PROBED : MUST_HAVE_NOTICED);
  const { body } = await product.request('GET', '/v1/bundles/shop');
  rule.lift();
  await product.order({ dropAll: false });
  await product.order({ stall: false });
  return [body.state, body.clusters[0].objects.find(({ kind }: Body) => kind === 'Endpoints').state];
}

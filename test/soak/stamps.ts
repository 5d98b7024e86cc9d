import { SECOND } from '../../lib/common/time.ts';
import { checkStampIsFresh } from './checkers.ts';
import { NAMESPACE, STAMPED } from './objects.ts';
import { CLUSTER } from './protocol.ts';
import { insist, RECOVERY, within } from './within.ts';
import type { World } from './world.ts';

/** Together they select `STAMPED`: an object that a bundle owns, and one that none does. */
const RULES = {
  owned: { resource: 'configmaps', bundle: 'shop' },
  labelled: { resource: 'deployments', namespace: NAMESPACE, selector: 'mark' },
};

const pathOfRule = (name: string): string => `/v1/clusters/${CLUSTER}/stamps/${name}`;

/** From now on each sync writes stamps. Setting a rule again also ends its waits for objects that failed. */
export async function startStamps({ product }: World): Promise<void> {
  for (const [name, rule] of Object.entries(RULES)) {
    await insist(`cannot set the stamp rule ${name}`, async () => {
      const { status } = await product.request('PUT', pathOfRule(name), { ...rule, everyMs: SECOND });
      return status === 200;
    });
  }
}

/** Once history has caught up: each stamp must be renewed. Then the rules go, so that the cluster can be quiet. */
export async function endStamps(world: World): Promise<void> {
  const { product, cluster, clock, tally } = world;
  const since = clock.now();
  await startStamps(world);
  for (const path of STAMPED) {
    const look = async (): Promise<ReturnType<typeof checkStampIsFresh>> =>
      checkStampIsFresh(path, (await cluster.request('GET', path)).body, since, clock.now());
    await within(RECOVERY, async () => 'fine' in (await look()) || (await product.order({ sync: true }), false));
    tally.judge('stamps', await look());
  }
  for (const name of Object.keys(RULES)) await product.request('DELETE', pathOfRule(name));
  await product.order({ sync: true });
}

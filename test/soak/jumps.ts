// Moves the product's clock. The forwarder, the bus and the functions share it, as they do in local mode.
import { SECOND } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';
import { JUMP, LEAP } from './clock.ts';
import type { FaultKind } from './faults.ts';
import { insist } from './within.ts';
import type { World } from './world.ts';

/** Ends when a heartbeat with the new time is recorded, since the product cannot notice a shorter jump. */
async function setClock({ product, clock }: World, wrongBy: number): Promise<void> {
  await product.setClock(clock.leaps * LEAP + wrongBy);
  const since = clock.now() + wrongBy;
  await insist('P5: no heartbeat is recorded after the clock was set', async () => {
    const { heardAt } = await product.report();
    return heardAt >= since && heardAt < since + JUMP / 2;
  });
}

function jump(name: string, by: number): FaultKind {
  const strike: FaultKind['strike'] = async (world, random) => {
    world.clock.steps++;
    try {
      await setClock(world, by);
      await sleep(random.below(2 * SECOND));
    } finally {
      await setClock(world, 0).finally(() => world.clock.steps++);
    }
    return true;
  };
  return { name: `clock: ${name}`, weight: 0, holds: 'server', strike };
}

/** Each strikes the workload alone. What it leaves in the table then meets the other faults. */
export const JUMPS = [jump('ahead for a while', JUMP), jump('behind for a while', -JUMP)] as const;

/** At rest: a day passes at once, as for a laptop that slept, and the compaction that falls due is done. */
export async function leap(world: World): Promise<void> {
  world.clock.leaps++;
  await setClock(world, 0);
  await insist('P5: compaction does not end', () => world.product.order({ sync: true }));
  world.tally.count('work', 'days that passed');
}

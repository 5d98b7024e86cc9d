import { SECOND } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';
import type { Random } from '../support/random.ts';
import { pathOf, WHILE_PAUSED } from './objects.ts';
import { CLUSTER } from './protocol.ts';
import { within } from './within.ts';
import type { World } from './world.ts';

const SETTINGS = `${pathOf('ConfigMap', undefined, 'settings')}?fieldManager=kubectl-edit`;
const PATIENCE = 120 * SECOND;
/** A worker goes by the pauses that it read for up to 200 ms. */
const TAKES_HOLD = 300;

/** Pauses, and edits by hand. The edit is gone again before the pause ends, so Tidemark must never be seen to undo it. */
export async function pauseAndEdit({ product, cluster }: World, random: Random): Promise<boolean> {
  const scope = random.pick([{ bundle: 'shop' }, { cluster: CLUSTER }, { bundle: 'shop', cluster: CLUSTER }]);
  async function insist(what: string, send: () => Promise<{ status: number }>): Promise<void> {
    const isDone = async (): Promise<boolean> =>
      [200, 404].includes((await send().catch(() => undefined))?.status ?? 0);
    if (!(await within(PATIENCE, isDone))) throw new Error(`cannot ${what}`);
  }
  const edit = (a: string): Promise<void> => insist('edit', () => cluster.request('PATCH', SETTINGS, { data: { a } }));

  await insist('pause', () => product.request('PUT', '/v1/pauses', scope));
  await sleep(TAKES_HOLD);
  await edit(`${WHILE_PAUSED}${random.below(1e6)}`);
  await sleep(300 + random.below(SECOND));
  await edit('after the pause');
  await insist('resume', () => product.request('DELETE', '/v1/pauses', scope));
  return true;
}

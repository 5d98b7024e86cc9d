// A cluster in which five resources change during the asked hour. The test and the benchmark count what reading it costs.
import { rfc3339 } from '../../lib/common/time.ts';
import { headKey, listHeads } from '../../lib/history/model/head.ts';
import type { Table } from '../../lib/store/table.ts';
import { API_RESOURCE, newWorld, streamIn, timeOf, type World } from '../history/world.ts';

/** The cluster makes one version a second. */
export const HOUR = 3600;
export const ASKED_HOUR = `since=${rfc3339(timeOf(2 * HOUR))}&until=${rfc3339(timeOf(3 * HOUR))}`;
const BUSY = 5;

/** What the other resources do two hours after the asked hour. */
export type Afterwards = 'nothing' | 'change' | 'relist';

export async function mostlyIdle(
  table: Table,
  cluster: string,
  resources: number,
  afterwards: Afterwards,
): Promise<World> {
  const world = await newWorld(table, cluster);
  for (let n = 0; n < resources; n++) {
    const stream = streamIn(world.services, cluster, { ...API_RESOURCE, name: `things${n}`, kind: `Thing${n}` });
    const changesAt = n < BUSY ? [2.1, 2.3, 2.5, 2.7, 2.9].map((hours) => Math.round(hours * HOUR) + n) : [];
    if (n < BUSY || afterwards === 'change') changesAt.push(5 * HOUR + n);
    stream.truth.write(1, 'shop/a', 'first');
    await stream.deliver(await stream.baseline(10));
    for (const [i, version] of changesAt.entries()) {
      stream.truth.write(version, 'shop/a', `${version}`);
      await stream.deliver(await stream.batch(changesAt[i - 1] ?? 10, version));
    }
    if (n >= BUSY && afterwards === 'relist')
      await stream.deliver(await stream.heartbeat(10, 4 * HOUR), await stream.baseline(5 * HOUR));
  }
  return world;
}

/** Leaves the heads as a release without quiet periods wrote them, so that every stream which changed later is read. */
export async function forgetQuietPeriods({ services: { table }, id }: World): Promise<void> {
  for (const head of await listHeads(table, id)) await table.update(headKey(head.id), { set: { quiet: undefined } });
}

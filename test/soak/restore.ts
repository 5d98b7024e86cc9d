import pMap from 'p-map';
import { KINDS, pathOf } from './objects.ts';
import { CLUSTER } from './protocol.ts';
import { checkWatchEnded } from './read-checkers.ts';
import type { Soak } from './soak.ts';
import { insist } from './within.ts';

/** Far more than a starting server makes. A restore that overtakes the watermark is not noticed. */
const UNDONE_WRITES = 150;
const WATCH_SECONDS = 300;

/**
 * At rest: saves etcd, makes a revision and other writes, and restores it. A new epoch must open, the revision must be
 * written again, and the old epoch must stay readable by time.
 *
 * The revision only changes a value. Tidemark would not remove again a field or an object that a restore brings back.
 */
export async function restoreEtcd(soak: Soak): Promise<void> {
  const { world, bundles, reads, watches } = soak;
  const { cluster, product, tally } = world;
  const saved = await cluster.saveEtcd();
  bundles.manifests.shop.find(({ kind }) => kind === 'ConfigMap').data.a = `undone${world.epoch}`;
  await bundles.apply('shop');
  await pMap(Array.from({ length: UNDONE_WRITES }), () => reads.mark('ConfigMap'), { concurrency: 2 });
  await soak.rest();

  const before = (await product.report()).epoch;
  const from = Math.max(...KINDS.map((kind) => reads.recorded.get(kind) ?? 0));
  const watch = product.watch(`/clusters/${CLUSTER}${pathOf('Secret')}?resourceVersion=${from}`, WATCH_SECONDS);
  // A bare version means the current epoch, so these can no longer be asked for.
  for (const { shelf } of [reads, watches]) shelf.clear();
  world.beginEpoch();
  await cluster.restoreEtcd(saved);
  tally.count('faults', 'cluster: etcd restored');
  await insist('P1: no epoch opens after a restore', async () => (await product.report()).epoch > before);
  tally.judge('P1 by watch', checkWatchEnded(await watch));
  await soak.rest();
  await soak.settle('some');
}

// A run starts as the first release stored history, in the table alone, and gains the bucket in mid-history.
import type { World } from './world.ts';

/** At rest. */
export async function upgrade({ product, table, tally }: World): Promise<void> {
  const { bucket } = (await table.measure()).items;
  const wrong = `the bucket had ${bucket} objects before the upgrade`;
  tally.judge('run', bucket === 0 ? { fine: 'upgrades in mid-history' } : { wrong });
  await product.upgrade();
}

/** Every object that is put is searched for the canary, so those verdicts count them. */
export function judgeBucketUse({ tally }: World): void {
  for (const what of ['batches in the bucket', 'packs in the bucket']) {
    const wrong = `there were no ${what} after the upgrade`;
    tally.judge('run', tally.counts.get('P6')?.has(what) ? { fine: `upgrades that led to ${what}` } : { wrong });
  }
}

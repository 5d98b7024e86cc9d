// Counts what `changes` reads for one hour of 200 resources, beside a cluster that has only the 5 busy ones.
import { noUsage, type Usage } from '../lib/service/clusters/cost.ts';
import { ASKED_HOUR, forgetQuietPeriods, mostlyIdle } from '../test/changes/mostly-idle.ts';
import type { World } from '../test/history/world.ts';
import { startStore } from '../test/support/store.ts';
import { meterTable } from './support/meter.ts';
import type { Report } from './support/report.ts';
import type { Scope } from './support/scope.ts';

const CASES = [
  ['nothing', 'the rest never changed'],
  ['change', 'the rest changed later'],
  ['relist', 'the rest were listed again later'],
] as const;

export async function changes(_scope: Scope, report: Report): Promise<void> {
  const store = await startStore();
  const count = async (world: World): Promise<Usage> => {
    const [client, usage] = [store.client(), noUsage()];
    meterTable(client, usage);
    world.services.clock.now = Date.now();
    const path = `/v1/clusters/${world.id.cluster}/changes?${ASKED_HOUR}`;
    const { status } = await world.call('GET', path, { table: store.table(client) });
    if (status !== 200) throw new Error(`${path} gave ${status}`);
    return usage;
  };
  const text = ({ tableRequests, readUnits }: Usage): string => `${tableRequests} requests, ${readUnits} read units`;
  try {
    const alone = await count(await mostlyIdle(store.table(), 'alone', 5, 'nothing'));
    const row = (what: string, usage: Usage): void =>
      report({
        work: `\`changes\` for an hour, 5 of 200 resources busy: ${what}`,
        tidemark: text(usage),
        peer: `only the 5: ${text(alone)}`,
        result: usage.tableRequests / alone.tableRequests,
      });
    for (const [afterwards, what] of CASES) {
      const world = await mostlyIdle(store.table(), afterwards, 200, afterwards);
      row(what, await count(world));
      if (afterwards === 'nothing') continue;
      await forgetQuietPeriods(world);
      row(`${what}, and their heads list no quiet period`, await count(world));
    }
  } finally {
    await store.stop();
  }
}

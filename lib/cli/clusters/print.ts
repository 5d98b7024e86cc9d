import { formatDuration, HOUR } from '../../common/time.ts';
import { formatLocal, zoneName } from '../../common/when.ts';
import type { ClusterReport, ClusterSummary } from '../../contract/clusters.ts';
import { note, print, printTable } from '../output.ts';
import { describeUnrecorded } from '../unrecorded.ts';
import { ruleChangesOf } from './settings.ts';

const GAPS_SHOWN = 5;

export function labelText(labels: Record<string, string>): string {
  return (
    Object.entries(labels)
      .map((pair) => pair.join('='))
      .join(',') || '-'
  );
}

export function printClusters({ clusters }: { clusters: ClusterReport[] }): void {
  if (clusters.length === 0) return print('There are no clusters.');
  printTable(
    [
      'CLUSTER',
      'STATE',
      'LAG',
      'EPOCH',
      `FLOOR (${zoneName()})`,
      'RETENTION',
      'RESOURCES',
      'GAPS',
      'UNRECORDED',
      'AWS $/MONTH',
      'LABELS',
    ],
    clusters.map((one) => [
      one.name,
      one.state,
      one.lagMs === undefined ? '-' : formatDuration(one.lagMs),
      one.epoch ?? '-',
      one.floorTime === undefined ? '-' : formatLocal(one.floorTime),
      formatDuration(one.retentionMs),
      one.resources,
      // An earlier release's server does not count outages.
      one.outageCount ?? one.gapCount,
      one.unrecorded.length,
      one.estimatedDollarsPerMonth === undefined ? '-' : `~${one.estimatedDollarsPerMonth.toFixed(2)}`,
      labelText(one.labels),
    ]),
  );
  if (clusters.some(({ estimatedOverMs = Infinity }) => estimatedOverMs < HOUR)) {
    note('In the first hour of recording, one burst of changes can make the estimate of cost far too high.');
  }
  for (const { name, gaps, gapCount, unrecorded, redact = [], warnings = [] } of clusters) {
    if (gaps.length + unrecorded.length + redact.length === 0) continue;
    print();
    print(`${name}:`, 'bold');
    for (const { resource, from, to } of gaps.slice(0, GAPS_SHOWN)) {
      print(
        `  gap in ${resource}: ${formatLocal(from.time)} to ${formatLocal(to.time)} (versions ${from.version} to ${to.version})`,
      );
    }
    if (gapCount > GAPS_SHOWN) print(`  and ${gapCount - GAPS_SHOWN} more, of other resources or earlier`);
    for (const line of describeUnrecorded(unrecorded, Infinity)) print(`  ${line}`);
    for (const rule of redact) print(`  redacts ${rule}`);
    for (const warning of warnings) print(`  warning: ${warning}`);
  }
}

/** Says what the `--redact` flags that were just sent do not reach. */
export function noteRedaction({ warnings = [] }: ClusterSummary, flags: readonly string[] = []): void {
  for (const warning of warnings) note(`warning: ${warning}`);
  const { add } = ruleChangesOf(flags);
  if (add.length > 0) note('Versions that are recorded already keep their values: "tidemark purge" hides those.');
  if (add.some((rule) => /:spec\.(template|jobTemplate)\b/.test(rule))) {
    note('The ReplicaSets, Jobs and Pods that are made from a template need rules of their own.');
  }
}

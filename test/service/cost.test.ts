import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { DAY, HOUR, SECOND } from '../../lib/common/time.ts';
import { dollarsFor, estimateMonth, MONTH } from '../../lib/service/clusters/cost.ts';

const IDLE = Array.from({ length: 60 }, () => ({ since: 0, batches: 0, weight: 0, snapshotBytes: 0 }));

/** A batch of 17 KB every three seconds, seen for `time`. */
const busyFor = (time: number, snapshotBytes = 200_000) => [
  ...IDLE,
  { since: 0, batches: time / (3 * SECOND), weight: (17_000 * time) / (3 * SECOND), snapshotBytes },
];

// docs/performance.md gives what `npm run bench -- cost` counted in a running Tidemark, and what that comes to.
const MANUAL = readFileSync(join(import.meta.dirname, '../../docs/performance.md'), 'utf8');

/** The number in a column of the manual's row that starts with `title`. */
function published(title: string, column: number) {
  const row = MANUAL.split('\n').find((line) => line.startsWith(`| ${title}`))!;
  return Number(/[\d.]+/.exec(row.split('|')[column + 1]!)![0]);
}

function countedIn(column: number) {
  const inAMonth = (title: string) => (published(title, column) * MONTH) / SECOND;
  const invocations = inAMonth('Lambda invocations');
  const [bucketPuts, bucketGets] = [inAMonth('S3 PUTs'), inAMonth('S3 GETs')];
  const bucketBytes = inAMonth('S3 storage') * 1000;
  // The manual gives the milliseconds that it assumes for each thing, and what they do not explain is the table's.
  const otherMs = 10 * invocations + 30 * (bucketPuts + bucketGets) + (1000 * bucketBytes) / 2 ** 20;
  return {
    busUnits: inAMonth('EventBridge events'),
    queueRequests: inAMonth('SQS requests'),
    invocations,
    tableRequests: (inAMonth('Lambda time') - otherMs) / 5,
    readUnits: inAMonth('DynamoDB read units'),
    writeUnits: inAMonth('DynamoDB write units'),
    keptUnits: inAMonth("Retention's deletions"),
    keptBytes: inAMonth('DynamoDB storage') * 1000,
    bucketPuts,
    bucketGets,
    bucketBytes,
  };
}

test.each([
  ['An idle cluster', 2],
  ['One at 10 events a second', 3],
])("%s: the usage that was counted comes to the manual's bill", (fleet, column) => {
  expect(dollarsFor(countedIn(column), MONTH) / published(fleet, 1)).toBeCloseTo(1, 1);
});

test('each further month of retention adds the storage of one month, and nothing else', () => {
  const added = dollarsFor(countedIn(3), 3 * MONTH) - dollarsFor(countedIn(3), MONTH);
  // The bucket's row is for 30 days and the 35 after them.
  expect(added / (published('DynamoDB storage', 4) + (published('S3 storage', 4) * 30) / 65)).toBeCloseTo(2, 1);
});

test('an idle cluster is estimated at more than nothing and under $2', () => {
  expect(estimateMonth(IDLE, MONTH, DAY)).toBeGreaterThan(0.5);
  expect(estimateMonth(IDLE, MONTH, DAY)).toBeLessThan(2);
});

test('the estimate follows the rate of churn, and not how long it was seen', () => {
  const afterAnHour = estimateMonth(busyFor(HOUR), MONTH, HOUR);
  expect(afterAnHour / published('One at 10 events a second', 1)).toBeCloseTo(1, 1);
  expect(estimateMonth(busyFor(9 * DAY), MONTH, 9 * DAY)).toBeCloseTo(afterAnHour);
});

test('the same churn costs more once snapshots have outgrown the longest log', () => {
  const estimate = (snapshotBytes: number) => estimateMonth(busyFor(DAY, snapshotBytes), MONTH, DAY);
  expect(estimate(4 * 2 ** 20)).toBeCloseTo(estimate(2 ** 20), 0);
  expect(estimate(48e6)).toBeGreaterThan(1.5 * estimate(2 ** 20));
});

test('a stream that has just begun, or lies in the future of this clock, is taken to be a minute old', () => {
  const estimates = [-HOUR, 0, 60 * SECOND].map((now) => estimateMonth(busyFor(SECOND), MONTH, now));
  expect(new Set(estimates).size).toBe(1);
});

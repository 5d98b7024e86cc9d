import { expect, test } from 'vitest';
import { DiscoverySchedule } from '../../lib/forwarder/discovery-schedule.ts';

/** Returns the times of the discoveries up to `end`, given that CRDs change whenever `changes` returns true. */
function discoveries(end: number, changes: (time: number) => boolean): number[] {
  const schedule = new DiscoverySchedule(0);
  return Array.from({ length: end / 100 }, (_, i) => 100 * (i + 1)).filter((time) => {
    if (changes(time)) schedule.soon(time);
    return schedule.take(time);
  });
}

test('an idle cluster is asked once a minute', () => {
  expect(discoveries(150_000, () => false)).toEqual([60_000, 120_000]);
});

test('one change is followed at once, and again when it has had time to be served', () => {
  expect(discoveries(30_000, (time) => time === 10_000)).toEqual([10_200, 12_000]);
});

test('a run of changes costs a discovery a second, and one comes well after the last', () => {
  const times = discoveries(50_000, (time) => time >= 10_000 && time <= 40_000);
  expect(times.length).toBeGreaterThan(20);
  expect(times.length).toBeLessThanOrEqual(36);
  expect(times.at(-1)).toBeGreaterThanOrEqual(42_000);
});

test('a discovery that failed in part is soon repeated', () => {
  const schedule = new DiscoverySchedule(0);
  schedule.ended(false, 0);
  expect(schedule.take(2000)).toBe(true);
  schedule.ended(true, 2000);
  expect(schedule.take(30_000)).toBe(false);
});

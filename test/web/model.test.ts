import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { ObjectChange } from '../../lib/contract/changes.ts';
import { addressOf, parseAddress } from '../../lib/web/change/address.ts';
import { marksOf, changeTypeOf } from '../../lib/web/timeline/model.ts';
import { Scale, ticksOf } from '../../lib/web/timeline/range.ts';

const SEEDED = { seed: 1, numRuns: 300 };
const CHANGE_TYPES = [
  { action: 'modified' },
  { action: 'created' },
  { action: 'deleted' },
  { action: 'modified', drift: {} },
  { action: 'modified', write: { cause: 'repair' } },
  { action: 'modified', write: { cause: 'revision' } },
];

test('every change has a mark of its type near its time, and no mark hides another', () => {
  const change = fc.record({ time: fc.integer({ min: 0, max: 1000 }), type: fc.constantFrom(...CHANGE_TYPES) });
  const scale = new Scale({ from: 0, to: 1000 }, 900);
  const holds = fc.property(fc.array(change, { maxLength: 30 }), (made) => {
    const changes = made.map(({ time, type }) => ({ time, ...type }) as ObjectChange).sort((a, b) => a.time - b.time);
    const marks = marksOf(changes, scale);
    expect(marks.flatMap((mark) => mark.changes)).toHaveLength(changes.length);
    for (const [i, { x, type, changes: own }] of marks.entries()) {
      expect(x).toBeGreaterThan((marks[i - 1]?.x ?? -18) + 17.9);
      expect(x).toBeLessThan(scale.width);
      expect(own.filter((one) => changeTypeOf(one) !== type || Math.abs(scale.x(one.time) - x) > 6 * 18)).toEqual([]);
    }
  });
  fc.assert(holds, SEEDED);
});

test('a crowded row keeps its marks on the screen', () => {
  const changes = Array.from({ length: 6000 }, (_, time) => ({ time, ...CHANGE_TYPES[time % 6] }) as ObjectChange);
  const scale = new Scale({ from: 0, to: 6000 }, 400);
  const marks = marksOf(changes, scale);
  expect(marks.flatMap((mark) => mark.changes)).toHaveLength(6000);
  expect(marks.map(({ x }) => x).filter((x) => x < 9 || x > 391)).toEqual([]);
});

test('any range has a few ticks', () => {
  const holds = fc.property(fc.double({ min: 2.3, max: 11.4, noNaN: true }), (digits) => {
    const ticks = ticksOf({ from: 1.8e12 - Math.round(10 ** digits), to: 1.8e12 }, 10);
    expect(ticks.length).toBeGreaterThan(1);
    expect(ticks.length).toBeLessThan(12);
  });
  fc.assert(holds, SEEDED);
});

test('a link names a change of any name', () => {
  const address = { resource: 'rbac.authorization.k8s.io/clusterroles', name: 'a,1,2,b&c=d', epoch: 2, version: '7' };
  expect(parseAddress(addressOf(address))).toEqual(address);
  expect(parseAddress('configmaps,shop,1')).toBeUndefined();
});

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ABSENCE } from '../../lib/patch/drift-reason.ts';
import type { ObjectChange } from '../../lib/contract/changes.ts';
import { joinPages } from '../../lib/contract/fleet-pages.ts';
import { statusOf } from '../../lib/reconcile/status.ts';
import { outagesOf } from '../../lib/service/clusters/report.ts';
import { consentsFor } from '../../lib/web/actions/effects.ts';
import { addressOf, parseAddress } from '../../lib/web/change/address.ts';
import { filtered } from '../../lib/web/fleet/model.ts';
import { isWrong } from '../../lib/web/fleet/problem-kinds.ts';
import { problemsOf } from '../../lib/web/fleet/problems.ts';
import { localTime } from '../../lib/web/format.ts';
import { covers, sequelOf } from '../../lib/web/timeline/coverage.ts';
import { mergeOutages } from '../../lib/web/timeline/gaps.ts';
import { marksOf } from '../../lib/web/timeline/marks.ts';
import { Scale, ticksOf } from '../../lib/web/timeline/range.ts';
import { changeTypeOf } from '../../lib/web/timeline/words.ts';

const SEEDED = { seed: 1, numRuns: 300 };
const CHANGE_TYPES = [
  { action: 'modified' },
  { action: 'created' },
  { action: 'deleted' },
  { action: 'modified', drift: {} },
  { action: 'modified', write: { cause: 'repair' } },
  { action: 'modified', write: { cause: 'revision' } },
];

test('marks keep their order, hide no other, stay on the screen, and end as the object did', () => {
  const change = fc.record({ time: fc.integer({ min: 0, max: 1000 }), type: fc.constantFrom(...CHANGE_TYPES) });
  const sizes = fc.constantFrom([900, 18], [400, 18], [250, 44]);
  const holds = fc.property(fc.array(change, { maxLength: 200, size: 'max' }), sizes, (made, [width, markWidth]) => {
    const changes = made.map(({ time, type }) => ({ time, ...type }) as ObjectChange).sort((a, b) => a.time - b.time);
    const scale = new Scale({ from: 0, to: 1000 }, width, markWidth);
    const marks = marksOf(changes, scale, changeTypeOf);
    expect(marks.flatMap((mark) => mark.changes)).toEqual(changes);
    for (const [i, { x, type, changes: own }] of marks.entries()) {
      expect(x).toBeGreaterThan((marks[i - 1]?.x ?? -markWidth / 2) + markWidth - 0.1);
      expect(x).toBeLessThan(width - markWidth / 2 + 0.1);
      expect(type).toBe(changeTypeOf(own.at(-1)!));
      expect(own.filter(({ time }) => Math.abs(scale.x(time) - x) > 6 * markWidth)).toEqual([]);
    }
  });
  fc.assert(holds, SEEDED);
});

test("controllers' ticks move no other mark, and none is lost", () => {
  const change = fc.record({ time: fc.integer({ min: 0, max: 1000 }), type: fc.constantFrom(...CHANGE_TYPES) });
  const ticks = fc.array(fc.integer({ min: 0, max: 1000 }), { maxLength: 100, size: 'max' });
  const scale = new Scale({ from: 0, to: 1000 }, 400, 18);
  const typeOf = (one: ObjectChange) => (one.root ? 'folded' : changeTypeOf(one));
  const holds = fc.property(fc.array(change, { maxLength: 40, size: 'max' }), ticks, (made, times) => {
    const changes = [
      ...made.map(({ time, type }) => ({ time, ...type })),
      ...times.map((time) => ({ time, root: {} })),
    ].sort((a, b) => a.time - b.time) as ObjectChange[];
    const shown = (some: ObjectChange[]) =>
      marksOf(some, scale, typeOf).flatMap(({ x, type, face }) => (type === 'folded' ? [] : { x, type, face }));
    expect(shown(changes)).toEqual(shown(changes.filter(({ root }) => !root)));
    const marks = marksOf(changes, scale, typeOf);
    expect(marks.flatMap((mark) => mark.changes)).toEqual(changes);
    expect(marks.filter(({ x }, i) => x < (marks[i - 1]?.x ?? -Infinity) + 17.9)).toEqual([]);
  });
  fc.assert(holds, SEEDED);
});

function problemsIn(cell: object) {
  const clusters = [{ cluster: 'prod', objects: [], dropped: [], ...cell }];
  const fleet = {
    clusters: [{ name: 'prod', state: 'Recording' }],
    bundles: [{ bundle: 'shop', revision: 2, clusters }],
  };
  return problemsOf({ ...fleet, pauses: [], unread: 0 } as never);
}

test('a missing object comes before those that were edited', () => {
  const objects = ['it differs in data.a', ABSENCE.missing].map((reason) => ({
    state: 'Paused',
    lastKnown: 'Drifted',
    reason,
  }));
  expect(problemsIn({ objects })).toMatchObject([
    { step: expect.stringContaining('missing'), objects: { worst: [{ object: objects[1] }, { object: objects[0] }] } },
  ]);
});

test('an object that a finalizer holds is a problem, and one that awaits its write hides no other', () => {
  const terminating = { ...statusOf({ kind: 'terminating' } as never), health: 'Progressing' };
  const [unwritten, unready] = ['Pending', 'InSync'].map((state) => ({ state, health: 'Progressing' }));
  const wrongWith = (...objects: unknown[]) =>
    problemsIn({ objects })
      .filter(isWrong)
      .map(({ kind }) => kind);
  expect(wrongWith(unwritten)).toEqual([]);
  expect(wrongWith(unwritten, unready)).toEqual(['Not healthy yet']);
  expect(wrongWith(unwritten, unready, terminating)).toEqual(['Being deleted']);
});

test("the filter hides none of a bundle's clusters from its rollout or its actions", () => {
  const cell = (cluster: string, blocked: boolean) => {
    return { cluster, blocked, rollout: { state: 'Rolling', stage: 1 }, objects: [], dropped: [] };
  };
  const rollout = { phase: 'Progressing', stage: 1, stages: [{ clusters: ['eu', 'us'] }], stageStartedAt: 0 };
  const shop = { bundle: 'shop', revision: 2, rollout, clusters: [cell('eu', false), cell('us', true)] };
  const fleet = {
    clusters: ['eu', 'us'].map((name) => ({ name, labels: {}, state: 'Recording' })),
    bundles: [shop],
    pauses: [{ bundle: 'shop', author: 'ann', since: 0 }],
    unread: 0,
  } as never;
  expect(problemsOf(filtered(fleet, 'eu'), fleet)).toMatchObject([
    { kind: 'Paused', status: shop },
    { kind: 'Rolling out', status: shop, step: expect.stringContaining('cannot go on in us') },
  ]);
});

test('a hook that deletes an existing object needs consent, like any deletion', () => {
  const hook = { object: { kind: 'Job', name: 'migrate' }, action: 'run', phase: 'pre' };
  const consents = (hooks: object[]) => consentsFor([{ place: 'prod', result: { differences: [], hooks } }] as never);
  expect([consents([hook]), consents([{ ...hook, deletesFirst: true }])]).toEqual([[], ['Delete 1 object']]);
});

test('nobody is told to wait for an object whose rollout has halted', () => {
  const objects = [{ state: 'InSync', health: 'Progressing' }];
  expect(problemsIn({ objects, rollout: { state: 'Halted' } })[0]?.command).toContain('rollback');
  expect(problemsIn({ objects, rollout: { state: 'Rolling' } })[0]?.step).toContain('If this lasts');
});

test('a cluster that records, but in which a check failed, says when that was', () => {
  const cell = { state: 'Unknown', reason: 'the API server answered 401', checkedAt: 1.7e12 };
  const [stored, current] = [1.8e12, undefined].map((foundAt) => problemsIn({ ...cell, foundAt })[0]);
  expect(stored?.cause).toContain(`found at ${localTime(1.8e12)}.`);
  expect(stored?.step).toContain('the next check will try again');
  expect(current?.cause).not.toContain('found at');
});

test("a bundle's own reason is told apart by its cause, whatever its words", () => {
  const kinds = ['clusterMissing', 'rollingOut', 'rolloutFailed'].map((cause) => {
    const bundles = [{ bundle: 'shop', partial: true, reason: 'some words', cause, clusters: [] }];
    return problemsOf({ clusters: [], bundles, pauses: [], unread: 0 } as never)[0]?.kind;
  });
  expect(kinds).toEqual(['Cluster missing', 'Rolling out', 'Rollout failed']);
});

test('a reason keeps its cause, whichever page has it', () => {
  const page = (more: object) =>
    ({ bundles: [{ bundle: 'shop', clusters: [], ...more }], pauses: [], unrecorded: [] }) as never;
  const why = { reason: 'the rollout is at stage 1 of 2', cause: 'rollingOut' };
  expect(joinPages(page(why), page({})).bundles).toMatchObject([why]);
  expect(joinPages(page({}), page(why)).bundles).toMatchObject([why]);
});

test('gaps that share a moment are one outage, and those that only touch are two', () => {
  const gap = (time: number, until: number, resource: string) => ({
    time,
    until,
    reason: 'watch expired' as const,
    resources: [resource],
  });
  const away = { time: 31, until: 38, reason: 'away' as const };
  expect(mergeOutages([gap(10, 20, 'b'), gap(5, 22, 'a'), gap(22, 41, 'a'), gap(30, 40, 'b'), away])).toEqual([
    { time: 5, until: 22, reason: 'watch expired', resources: ['a', 'b'] },
    { time: 22, until: 41, reason: 'watch expired' },
  ]);
});

test("a cluster's report counts the gaps of one outage once", () => {
  const gap = (resource: string, from: number, to: number) => ({
    resource,
    from: { version: '1', time: from },
    to: { version: '2', time: to },
  });
  expect(outagesOf([gap('pods', 10, 20), gap('pods', 30, 40), gap('jobs', 9, 21)])).toEqual([
    { from: 30, to: 40, resources: ['pods'] },
    { from: 9, to: 21, resources: ['jobs', 'pods'] },
  ]);
});

test('a reply does not answer for a time after it was asked for', () => {
  const had = { from: 33, to: 37 };
  expect(covers(had, 35, { from: 34, to: 35 })).toBe(true);
  expect(covers(had, 35, { from: 35, to: 36 })).toBe(false);
  expect(covers(had, 40, { from: 35, to: 36 })).toBe(true);
  expect(covers(had, 40, { from: 35 })).toBe(false);
  expect(covers({ from: 33 }, 35, { from: 34, to: 36 })).toBe(false);
});

test('changes that are seen just after a range are asked for, wherever the outage ended', () => {
  const after = (...ends: number[]) =>
    sequelOf({ from: 500, to: 1000 }, 60_000, { items: [], absences: ends.map((to) => ({ from: 0, to })) });
  expect(after(5000)).toEqual({ from: 1001, to: 15_000 });
  expect(after(900)).toEqual({ from: 1001, to: 11_000 });
  expect(after()).toEqual({ from: 1001, to: 11_000 });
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

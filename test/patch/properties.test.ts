import fc from 'fast-check';
import { expect, test } from 'vitest';
import { jsonEqual } from '../../lib/kube/json.ts';
import { editObject } from '../../lib/patch/edit.ts';
import { applyPatch, encode } from '../../lib/patch/encode.ts';
import { learnNormalizations } from '../../lib/patch/merge.ts';
import { operationsFor } from '../../lib/patch/operations.ts';
import type { Loose } from '../apply/subject.ts';
import { addresses, changes, facts, gained, objects, plan } from './model.ts';

const RUNS = { seed: 7, numRuns: 400 };
const metadata = { uid: 'u', resourceVersion: '1' };

test('a patch gives the planned object, which has all of the manifest and needs no second patch', () => {
  fc.assert(
    fc.property(objects, objects, objects, (earlier, manifest, content) => {
      const live = { metadata, ...content };
      const { edit } = plan(manifest, live, earlier);
      const planned: Loose = edit ? editObject(live, edit) : live;
      for (const form of edit ? (['guarded', 'pinned'] as const) : []) {
        expect(edit && jsonEqual(applyPatch(live, encode(live, edit, form).operations), planned)).toBe(true);
      }
      expect(plan(manifest, planned, earlier).edit).toBeUndefined();
      expect([...facts(manifest).keys()].filter((fact) => !facts(planned).has(fact))).toEqual([]);
      for (const list of ['atomic', 'long']) if (manifest[list]) expect(planned[list]).toEqual(manifest[list]);

      const namesOf = ({ keyed: list = [] }: Loose): string[] => list.map(({ name }: Loose) => name);
      const isOurs = (name: string) => namesOf(manifest).includes(name);
      const isTheirs = (name: string) => !isOurs(name) && !namesOf(earlier).includes(name);
      expect(namesOf(planned).filter(isOurs)).toEqual(namesOf(manifest));
      expect(namesOf(planned).filter((name) => !isOurs(name))).toEqual(namesOf(live).filter(isTheirs));
    }),
    RUNS,
  );
});

/** Patches a changed object, and gives how often that was possible. It throws if the patch did anything unmeant. */
function patchStaleViews(guarded: boolean) {
  let applied = 0;
  fc.assert(
    fc.property(objects, changes, changes, (content, wish, meanwhile) => {
      const live = { metadata, ...content };
      const { edit } = plan({ ...content, ...wish }, live, content);
      if (!edit) return;
      const planned = editObject(live, edit);
      const patch = operationsFor(live, edit, guarded);
      // A repeat is a stale view too.
      for (const current of [{ ...live, ...meanwhile }, planned]) {
        const result: Loose = applyPatch(current, patch);
        if (result === undefined) continue;
        applied++;
        expect(gained(current, result)).toEqual(gained(live, planned));
        const names = (result.keyed ?? []).map(({ name }: Loose) => name);
        expect(new Set(names).size).toBe(names.length);
        expect(current).not.toBe(planned);
      }
    }),
    { ...RUNS, numRuns: 2000, endOnFailure: !guarded },
  );
  return applied;
}

test('a patch of an object that has changed since does what was meant or fails, and a repeat fails', () => {
  expect(patchStaleViews(true)).toBeGreaterThan(1000);
});

test('the same check catches a patch without guards', () => {
  expect(() => patchStaleViews(false)).toThrow('Property failed');
});

test('whatever the server makes of a created object is settled at once', () => {
  fc.assert(
    fc.property(objects, changes, (manifest, mutation) => {
      const stored = { metadata, ...manifest, ...mutation };
      const normalized = learnNormalizations([{ path: [] }], plan(manifest, stored).report);
      expect(plan(manifest, stored, manifest, normalized).edit).toBeUndefined();
    }),
    RUNS,
  );
});

test('one change in a long list whose every element gained a default is a few operations', () => {
  const stored = { metadata, long: addresses.map((address) => ({ ...address, ready: true })) };
  const normalized = learnNormalizations([{ path: [] }], plan({ long: addresses }, stored).report);
  const { edit } = plan({ long: addresses.toSpliced(5, 1) }, stored, { long: addresses }, normalized);
  expect(edit && operationsFor(stored, edit, true)).toEqual([
    { op: 'test', path: '/metadata/uid', value: 'u' },
    { op: 'test', path: '/long/5', value: { ip: 'ip-5', zone: 'a', ready: true } },
    { op: 'remove', path: '/long/5' },
  ]);
});

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { editObject } from '../../lib/patch/edit.ts';
import { encode } from '../../lib/patch/encode.ts';
import { changes, gained, objects, plan } from '../patch/model.ts';
import { customKind, FREE_FORM } from './manifests.ts';
import { created, type Loose } from './subject.ts';

test('on the server, a patch of an object that has changed since does what was meant or fails, and a repeat fails', async () => {
  const { definition, widget } = customKind(FREE_FORM);
  definition.spec.versions[0].schema.openAPIV3Schema = FREE_FORM;
  await created(definition);
  const it = await created(widget({}));
  const { apiVersion, kind } = it.manifest;
  let { metadata } = await it.get();
  const seen = { applied: 0, refused: 0 };

  async function store(content: Loose) {
    const stored = await it.cluster.ok('PUT', it.path, { apiVersion, kind, metadata, ...content });
    ({ metadata } = stored);
    return stored;
  }
  async function send(patch: string) {
    const reply = await it.cluster.request('PATCH', it.path, patch, { 'content-type': 'application/json-patch+json' });
    if (reply.status === 200) ({ metadata } = reply.body);
    return reply;
  }

  await fc.assert(
    fc.asyncProperty(objects, changes, changes, fc.boolean(), async (content, wish, other, samePart) => {
      const live = await store(content);
      const { edit } = plan({ ...content, ...wish }, live, content);
      // Most changes are to another part than the patch is, and those to the same part matter most.
      fc.pre(edit !== undefined && (!samePart || Object.keys(wish)[0] === Object.keys(other)[0]));
      if (!edit) return;
      const { body: patch } = encode(live, edit, 'guarded');
      const current = await store({ ...content, ...other });
      const { status, body: result } = await send(patch);
      if (status !== 200) {
        seen.refused++;
        // Only a change to the part that the patch is about may fail it.
        expect([status, Object.keys(other)]).toEqual([422, Object.keys(wish)]);
        expect(await it.get()).toEqual(current);
        return;
      }
      seen.applied++;
      expect(gained(current, result)).toEqual(gained(live, editObject(live, edit)));
      expect((await send(patch)).status).toBe(422);
    }),
    { seed: 11, numRuns: 70 },
  );
  expect(Math.min(seen.applied, seen.refused)).toBeGreaterThan(5);
});

import type { FieldChange, Noise, ObjectChange } from '../contract/changes.ts';
import { textIn, type Json, type JsonObject } from '../kube/json.ts';
import { hasPurgedValues } from '../kube/purged-values.ts';
import { apiVersionOf, splitObjectKey } from '../kube/resource.ts';
import { hasRedactedValues, placeholderIn } from '../kube/sensitive.ts';
import { writersOf } from '../kube/writers.ts';
import { objectOf } from '../wire/entries.ts';
import { changedFields } from './fields.ts';
import { alignedWith, provenWriters, writeBetween } from './hidden.ts';
import type { ObjectVersion, Transition } from './steps.ts';

export function objectIn(state: ObjectVersion | undefined): JsonObject | undefined {
  return state && objectOf(state.entry, state.apiResource);
}

/** The fields that differ. Digests are decoded: some are stored in base64 only because clients expect it. */
export function fieldsBetween(
  was: JsonObject | undefined,
  is: JsonObject | undefined,
  include: readonly Noise[],
): FieldChange[] {
  if (was === undefined || is === undefined) return [];
  const decoded = (value: Json | undefined): Json | undefined => placeholderIn(value) ?? value;
  return changedFields(was, is, include).map((field) =>
    placeholderIn(field.old) || placeholderIn(field.new)
      ? { ...field, old: decoded(field.old), new: decoded(field.new) }
      : field,
  );
}

/** Turns a transition into an item of the reply. It returns undefined if only hidden fields changed. */
export function describe(transition: Transition, include: readonly Noise[]): ObjectChange | undefined {
  const { stream, key, time, version, beforeVersion, before, after, summarises } = transition;
  const [was, is] = [objectIn(before), objectIn(after)];
  const action = actionOf(was, is, beforeVersion === undefined);
  const hasHidden = action === 'modified' && before !== undefined && hasRedactedValues(before.entry.body);
  const purged = hasHidden && was && is && hasPurgedValues(was) ? afterPurge(was, is, include) : undefined;
  const fields = purged?.fields ?? fieldsBetween(was, is, include);
  if (action === 'modified' && fields.length === 0 && !purged?.isProven) return undefined;
  const named = purged?.writers ?? [...new Set(fields.flatMap(({ manager }) => manager ?? []))];
  // A removed field has no manager, so whoever wrote last is assumed. That guess is unsafe across several writes.
  const mayGuess = is !== undefined && (was === undefined || summarises === undefined);
  const guessed = named.length === 0 && mayGuess ? writersOf(was, is) : named;
  const apiResource = (after ?? before)?.apiResource ?? stream.apiResource;
  return {
    type: 'change',
    time,
    epoch: stream.id.epoch,
    version,
    beforeVersion,
    resource: stream.id.resource,
    apiVersion: apiVersionOf(apiResource),
    kind: apiResource.kind,
    ...splitObjectKey(key),
    uid: textIn(is ?? was, 'metadata', 'uid'),
    action,
    inGap: summarises === 'gap' || undefined,
    purged: purged?.isProven || undefined,
    earliest: transition.earliest,
    // Whoever created the new object wrote all of it, even the fields that equal the old object's.
    managers: action === 'replaced' && is !== undefined ? writersOf(undefined, is) : guessed,
    fields,
    fieldCount: fields.length,
  };
}

/**
 * A purged value equals every other purged one and differs from every plain one. So the metadata must say whether there
 * was a change, and whose. `writers` is absent if it names nobody.
 */
function afterPurge(
  was: JsonObject,
  is: JsonObject,
  include: readonly Noise[],
): { fields: FieldChange[]; isProven: boolean; writers?: string[] | undefined } {
  const write = writeBetween(was, is);
  const sure = fieldsBetween(alignedWith(was, is) ?? was, is, include);
  if (write === 'noise') return { fields: sure, isProven: false };
  const writers = provenWriters(was, is);
  const mayHaveChanged = ({ path, old, manager }: FieldChange): boolean =>
    old === undefined ||
    manager === undefined ||
    writers.length === 0 ||
    writers.includes(manager) ||
    sure.some((field) => field.path === path);
  const fields = fieldsBetween(was, is, include).filter(mayHaveChanged);
  return { fields, isProven: write === 'change', writers: writers.length > 0 ? writers : undefined };
}

function actionOf(was: JsonObject | undefined, is: JsonObject | undefined, isFirst: boolean): ObjectChange['action'] {
  if (is === undefined) return 'deleted';
  if (was === undefined) return isFirst ? 'existing' : 'created';
  return textIn(was, 'metadata', 'uid') === textIn(is, 'metadata', 'uid') ? 'modified' : 'replaced';
}

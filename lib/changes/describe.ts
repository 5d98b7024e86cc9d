import type { FieldChange, Noise, ObjectChange } from '../contract/changes.ts';
import { textIn, type Json, type JsonObject } from '../kube/json.ts';
import { apiVersionOf, isSecret, splitObjectKey } from '../kube/resource.ts';
import { objectOf } from '../wire/entries.ts';
import { changedFields } from './fields.ts';
import { writersOf } from './managers.ts';
import type { ObjectVersion, Transition } from './steps.ts';

export function objectIn(state: ObjectVersion | undefined): JsonObject | undefined {
  return state && objectOf(state.entry, state.shape);
}

function uidOf(object: JsonObject | undefined): string | undefined {
  return textIn(object, 'metadata', 'uid');
}

/** A Secret's digests are in base64 only for the sake of clients that decode them. */
export function fieldsBetween(
  was: JsonObject | undefined,
  is: JsonObject | undefined,
  include: readonly Noise[],
): FieldChange[] {
  if (was === undefined || is === undefined) return [];
  const fields = changedFields(was, is, include);
  if (!isSecret(is)) return fields;
  const decoded = (value: Json | undefined): Json | undefined => (typeof value === 'string' ? atob(value) : value);
  return fields.map((field) =>
    /^data[.[]/.test(field.path) ? { ...field, old: decoded(field.old), new: decoded(field.new) } : field,
  );
}

/** Undefined if all that changed is hidden. */
export function describe(transition: Transition, include: readonly Noise[]): ObjectChange | undefined {
  const { stream, key, time, version, beforeVersion, before, after, summarises } = transition;
  const [was, is] = [objectIn(before), objectIn(after)];
  const fields = fieldsBetween(was, is, include);
  const action = actionOf(was, is, beforeVersion === undefined);
  if (action === 'modified' && fields.length === 0) return undefined;
  const named = [...new Set(fields.flatMap(({ manager }) => manager ?? []))];
  // Among several writes, whoever wrote anything need not be who removed a field.
  const mayGuess = is !== undefined && (was === undefined || summarises === undefined);
  const guessed = named.length === 0 && mayGuess ? writersOf(was, is) : named;
  const shape = (after ?? before)?.shape ?? stream.apiResource;
  return {
    type: 'change',
    time,
    epoch: stream.id.epoch,
    version,
    beforeVersion,
    resource: stream.id.resource,
    apiVersion: apiVersionOf(shape),
    kind: shape.kind,
    ...splitObjectKey(key),
    uid: uidOf(is ?? was),
    action,
    inGap: summarises === 'gap' || undefined,
    // Whoever made the new object wrote it, even where it equals the old.
    managers: action === 'replaced' && is !== undefined ? writersOf(undefined, is) : guessed,
    fields,
    fieldCount: fields.length,
  };
}

function actionOf(was: JsonObject | undefined, is: JsonObject | undefined, isFirst: boolean): ObjectChange['action'] {
  if (is === undefined) return 'deleted';
  if (was === undefined) return isFirst ? 'existing' : 'created';
  return uidOf(was) === uidOf(is) ? 'modified' : 'replaced';
}

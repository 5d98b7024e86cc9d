// A judgement that rests on a redacted value could be wrong either way: any number of pods is enough for `replicas: -1`.
import { leavesOf, notedDigestsIn } from '../kube/hide-values.ts';
import { getIn, type JsonObject } from '../kube/json.ts';
import { isRedacted, isSensitive, placeholderIn } from '../kube/sensitive.ts';

type Place = (string | number)[];

/** Rules only quote these in a reason. */
const QUOTED = new Set<string | number | undefined>(['message', 'image']);

function redactedPlaces(object: JsonObject): Place[] {
  if (isSensitive(object) || !isRedacted(object)) return [];
  const digests = leavesOf(object).filter(({ value }) => placeholderIn(value) !== undefined);
  const noted = Object.keys(notedDigestsIn(object) ?? {}).map((pointer) =>
    pointer
      .split('/')
      .slice(1)
      .map((step) => (/^\d+$/.test(step) ? Number(step) : step.replaceAll('~1', '/').replaceAll('~0', '~'))),
  );
  return [...digests.map(({ at }) => at), ...noted];
}

/** A copy of the object that calls `onRead` when one of its redacted values is read. */
export function watchingRedacted(object: JsonObject, onRead: (field: string) => void): JsonObject {
  const places = redactedPlaces(object).filter((at) => !QUOTED.has(at.at(-1)));
  if (places.length === 0) return object;
  const copy = structuredClone(object);
  for (const at of places) {
    const [parent, value] = [getIn(copy, ...at.slice(0, -1)), getIn(object, ...at)];
    if (typeof parent !== 'object' || parent === null || value === undefined) continue;
    const get = (): unknown => (onRead(at.join('.')), value);
    Object.defineProperty(parent, String(at.at(-1)), { get, enumerable: true, configurable: true });
  }
  return copy;
}

/**
 * A redacted field whose value a CEL expression may use. It may if it names the field, or takes what holds it as a whole:
 *
 *   data.password is redacted      data.password == "x"  and  data[k] == "x"  may;  data.mode == "x"  does not
 */
export function redactedFieldIn(expression: string, object: JsonObject): string | undefined {
  const places = redactedPlaces(object);
  if (places.length === 0) return undefined;
  const source = expression.replace(/\bhas\([^()]*\)/g, '');
  const [named, whole] = [new Set(source.match(/\w+/g)), new Set(source.match(/\w+\b(?!\s*\.)/g))];
  const mayUse = (at: Place): boolean => {
    const keys = at.filter((step) => typeof step === 'string');
    return named.has(keys.at(-1) ?? '') || keys.some((key) => whole.has(key));
  };
  return places.find(mayUse)?.join('.');
}

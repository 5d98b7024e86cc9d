import type { Selector } from '../kube/field-path.ts';
import { getIn, isObject, type Json, type JsonObject } from '../kube/json.ts';
import { plainText } from './field.ts';
import type { IgnoreRule } from './ignore.ts';

export function hasKind({ kind }: IgnoreRule, objectKind: string | undefined): boolean {
  return kind === '*' || kind === objectKind?.toLowerCase();
}

/** Whether a prepared manifest sets a field at the rule's path. */
export function hasPath({ path }: IgnoreRule, manifest: JsonObject): boolean {
  return (
    path.reduce<Json[]>((values, selector) => values.flatMap((one) => select(one, selector)), [manifest]).length > 0
  );
}

function select(value: Json, selector: Selector): Json[] {
  if (Array.isArray(value)) {
    if (selector === 'any') return value;
    return value.filter((element) =>
      'key' in selector ? element === selector.key : plainText(getIn(element, selector.field)) === selector.value,
    );
  }
  if (!isObject(value)) return [];
  if (selector === 'any') return Object.values(value);
  const member = 'key' in selector ? getIn(value, selector.key) : undefined;
  return member === undefined ? [] : [member];
}

import { getIn, isObject, setOwn, type Json, type JsonObject } from '../kube/json.ts';

/** How to get from a live value to the planned one. */
export type Edit = { kind: 'set'; value: Json } | { kind: 'remove' } | ObjectEdit | ListEdit;

export interface ObjectEdit {
  kind: 'object';
  members: Map<string, Edit>;
}

export interface ListEdit {
  kind: 'list';
  /** As in `Schema`. */
  keys: string[] | undefined;
  /** The planned list. A live element that it does not mention is removed. */
  items: ListItem[];
}

/** Either a live element, given by its index and perhaps edited, or a new element. */
export type ListItem = { from: number; edit?: Edit | undefined } | { from?: undefined; value: Json };

/** The result shares its unchanged parts with `live`, so neither may be mutated. */
export function editObject(live: JsonObject, edit: ObjectEdit): JsonObject {
  const planned = { ...live };
  for (const [key, member] of edit.members) {
    if (member.kind === 'remove') delete planned[key];
    else setOwn(planned, key, edited(getIn(live, key), member));
  }
  return planned;
}

export function itemValue(live: Json[], item: ListItem): Json {
  return item.from === undefined ? item.value : edited(live[item.from], item.edit);
}

function edited(live: Json | undefined, edit: Edit | undefined): Json {
  if (edit?.kind === 'set') return edit.value;
  if (edit?.kind === 'object' && isObject(live)) return editObject(live, edit);
  if (edit?.kind === 'list' && Array.isArray(live)) return edit.items.map((item) => itemValue(live, item));
  return live ?? null;
}

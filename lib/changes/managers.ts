import { listIn, textIn, type Json, type JsonObject } from '../kube/json.ts';

function entriesOf(object: JsonObject | undefined): Json[] {
  return listIn(object, 'metadata', 'managedFields');
}

function signature(entry: Json): string {
  return JSON.stringify(['manager', 'operation', 'subresource', 'time'].map((field) => textIn(entry, field)));
}

/** The managers whose managedFields entry is new or has a new time. A second write within one second is missed. */
export function writersOf(before: JsonObject | undefined, after: JsonObject): string[] {
  const known = new Set(entriesOf(before).map(signature));
  const fresh = entriesOf(after).filter((entry) => !known.has(signature(entry)));
  return [...new Set(fresh.flatMap((entry) => textIn(entry, 'manager') ?? []))];
}

// Reads from managedFields who wrote between two versions of an object.
import { listIn, textIn, type Json, type JsonObject } from './json.ts';

function signature(entry: Json): string {
  return JSON.stringify(['manager', 'operation', 'subresource', 'time'].map((field) => textIn(entry, field)));
}

/** The entries of managedFields that are new or have a new time. A second write within one second is missed. */
export function renewedEntries(before: JsonObject | undefined, after: JsonObject): Json[] {
  const known = new Set(listIn(before, 'metadata', 'managedFields').map(signature));
  return listIn(after, 'metadata', 'managedFields').filter((entry) => !known.has(signature(entry)));
}

export function writersOf(before: JsonObject | undefined, after: JsonObject): string[] {
  return [...new Set(renewedEntries(before, after).flatMap((entry) => textIn(entry, 'manager') ?? []))];
}

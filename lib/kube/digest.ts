import { createHash } from 'node:crypto';
import { isObject, type Json } from './json.ts';

/** Serializes with sorted keys, so that equal values give the same text. */
export function canonical(value: Json | undefined): string {
  if (Array.isArray(value)) return `[${value.map(canonical).join(',')}]`;
  if (!isObject(value)) return typeof value === 'string' ? JSON.stringify(value) : String(value ?? null);
  const members = Object.keys(value)
    .sort()
    .map((key) => `${JSON.stringify(key)}:${canonical(value[key])}`);
  return `{${members.join(',')}}`;
}

/**
 * Returns a 132-bit hash, for values that only need to be compared. Digests are stored, so the algorithm must never
 * change. The digest of a Secret would let someone confirm a guess, so it must be encrypted before it is stored.
 */
export function digest(value: Json | undefined): string {
  return createHash('sha256').update(canonical(value)).digest('base64url').slice(0, 22);
}

import type { Json } from '../../kube/json.ts';

/** One value of a file, and the line on which it starts. */
export interface ParsedDocument {
  value: Json;
  line: number;
  /** Where each element of a top-level `items` starts. */
  itemLines: number[];
}

/** Throws an error that names the file, and the line that holds `offset`. */
export type Refuse = (offset: number, problem: string) => never;

/** This is well under the limit of `parseJson`, because requests and stored records nest a manifest further. */
export const MAX_NESTING = 100;
export const TOO_DEEP = `nested more than ${MAX_NESTING} levels deep`;

const EXPECTED = 'expected an object with apiVersion, kind and metadata, but found';
export const FOUND_LIST = `${EXPECTED} a list (put it under "items" of a "kind: List")`;
export const FOUND_VALUE = `${EXPECTED} a single value`;

// Finds where an object's versions hold copies of a purged field's values. A purge may not store a value, so it stores
// these places. For data.password = X:
//
//   version 10   data.url = "postgres://db"
//   version 20   data.url = "postgres://u:X@db", data.password = X
//   version 30   data.url = "postgres://u:X@db"
//   version 40   data.url = "postgres://db"          →  { at: ['data', 'url'], after: '10', before: '40' }
import type { Copy } from '../../history/model/purges.ts';
import { REDACTED_ANNOTATION } from '../../kube/annotations.ts';
import type { FieldPath } from '../../kube/field-path.ts';
import { hideValues, leavesAt, leavesOf, pointerTo, type Leaf } from '../../kube/hide-values.ts';
import { getIn, type Json, type JsonObject } from '../../kube/json.ts';
import { HIDDEN, placeholderIn } from '../../kube/sensitive.ts';
import { compareVersions, isBefore, laterOf, type Version } from '../../kube/version.ts';

/** Together these keep a purge within one item. */
const MAX_PLACES = 100;
const LONGEST_POINTER = 1000;

export class CopySearch {
  /** Whether some copy is still to be read. */
  isShown: boolean = false;
  keptAll: boolean = true;
  readonly #resource: string;
  readonly #paths: readonly FieldPath[];
  readonly #values: readonly Json[];
  readonly #lasting: readonly Copy[];
  readonly #versions: Version[] = [];
  readonly #places = new Map<string, { at: Leaf['at']; first: Version; last: Version; lasts: boolean }>();

  constructor(resource: string, paths: readonly FieldPath[], values: readonly Json[], earlier: readonly Copy[]) {
    this.#resource = resource;
    this.#paths = paths;
    this.#values = values;
    this.#lasting = earlier.filter(({ before }) => before === undefined);
  }

  /** Takes the versions newest first. Returns whether this one has a copy. */
  add(version: Version, object: JsonObject): boolean {
    this.#versions.push(version);
    const found = this.#copiesIn(version, object);
    for (const { at, value } of found) {
      const pointer = pointerTo(at);
      const place = this.#places.get(pointer);
      if (place === undefined && (this.#places.size === MAX_PLACES || pointer.length > LONGEST_POINTER)) {
        this.keptAll = false;
        continue;
      }
      this.isShown ||= placeholderIn(value) === undefined;
      // A rebuilt cluster counts from 1 again, so the newest version need not be the highest.
      const { first = version, last = version, lasts = this.#versions.length === 1 } = place ?? {};
      this.#places.set(pointer, {
        at,
        first: isBefore(version, first) ? version : first,
        last: laterOf(last, version),
        lasts,
      });
    }
    return found.length > 0;
  }

  copies(): Copy[] {
    const versions = this.#versions.toSorted(compareVersions);
    return Array.from(this.#places.values(), ({ at, first, last, lasts }) => ({
      at,
      after: versions.findLast((one) => isBefore(one, first)),
      before: lasts ? undefined : versions.find((one) => isBefore(last, one)),
    }));
  }

  #copiesIn(version: Version, object: JsonObject): Leaf[] {
    const hidden = structuredClone(object);
    hideValues(hidden, this.#resource, () => HIDDEN, this.#paths, this.#values);
    const named = new Set(this.#paths.flatMap((path) => leavesAt(object, path, () => HIDDEN)).map(pointerOf));
    // What an earlier purge has hidden cannot be sought again. So where its copy lasted to the end, any value counts.
    const suspect = new Set(this.#lasting.filter(({ after }) => !after || isBefore(after, version)).map(pointerOf));
    return leavesOf(object).filter(
      (leaf) =>
        (getIn(hidden, ...leaf.at) !== leaf.value || (suspect.size > 0 && suspect.has(pointerOf(leaf)))) &&
        !named.has(pointerOf(leaf)) &&
        leaf.at[2] !== REDACTED_ANNOTATION,
    );
  }
}

function pointerOf({ at }: Pick<Leaf, 'at'>): string {
  return pointerTo(at);
}

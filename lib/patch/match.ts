import { canonical } from '../kube/digest.ts';
import { isObject, jsonEqual, textIn, type Json } from '../kube/json.ts';
import { elementKeyOf, keyValues, type Schema } from './schema.ts';

/** Pairs the manifest's elements with the live list's, in rounds from the surest evidence to the weakest. */
class Matching {
  /** For each index in the manifest, the live index. */
  readonly partners: (number | undefined)[];
  readonly #taken = new Set<number>();
  readonly #wanted: Json[];
  readonly #live: Json[];

  constructor(wanted: Json[], live: Json[]) {
    this.partners = wanted.map(() => undefined);
    this.#wanted = wanted;
    this.#live = live;
  }

  pair(wantedIndex: number, liveIndex: number | undefined): void {
    if (liveIndex === undefined || this.partners[wantedIndex] !== undefined || this.#taken.has(liveIndex)) return;
    this.partners[wantedIndex] = liveIndex;
    this.#taken.add(liveIndex);
  }

  freeWanted(): [number, Json][] {
    return [...this.#wanted.entries()].filter(([index]) => this.partners[index] === undefined);
  }

  freeLive(): [number, Json][] {
    return [...this.#live.entries()].filter(([index]) => !this.#taken.has(index));
  }

  /** Pairs elements of the same class, in their order. An element with no class stays unpaired. */
  pairBy(classOf: (element: Json) => string | undefined): void {
    const queues = indexBy(this.freeLive().reverse(), (element) => [classOf(element)]);
    for (const [index, element] of this.freeWanted()) this.pair(index, queues.get(classOf(element))?.pop());
  }
}

function indexBy(
  elements: [number, Json][],
  termsOf: (element: Json) => Iterable<string | undefined>,
): Map<string | undefined, number[]> {
  const found = new Map<string | undefined, number[]>();
  for (const [index, element] of elements) {
    for (const term of termsOf(element)) {
      const indexes = found.get(term);
      if (indexes) indexes.push(index);
      else if (term !== undefined) found.set(term, [index]);
    }
  }
  return found;
}

export function matchKeyed(wanted: Json[], live: Json[], list: Schema): (number | undefined)[] {
  const matching = new Matching(wanted, live);
  matching.pairBy((element) => elementKeyOf(list, element));
  // The manifest may leave out a key whose default the schema does not give. Then any value of that key matches.
  for (const [index, element] of matching.freeWanted()) {
    const keys = keyValues(list, element);
    if (!keys.includes(undefined) || keys.every((key) => key === undefined)) continue;
    const agrees = (other: Json): boolean =>
      keyValues(list, other).every((key, at) => keys[at] === undefined || jsonEqual(keys[at], key));
    matching.pair(index, matching.freeLive().find(([, other]) => agrees(other))?.[0]);
  }
  return matching.partners;
}

/** A value that more elements than this share does not help to tell them apart. */
const MOST_SHARERS = 16;

/**
 * An atomic list has no keys, and the server's copy of an element may have gained defaults. So elements are paired
 * first if they are equal, then if they have the same `name` and share rare values, and last by their order. A poor
 * match only makes the patch larger, and never changes its result. Elements for which `apart` is true pair only with
 * equal ones.
 */
export function matchAtomic(wanted: Json[], live: Json[], apart: (element: Json) => boolean): (number | undefined)[] {
  const matching = new Matching(wanted, live);
  matching.pairBy(canonical);

  const leaves = (element: Json): Set<string> => {
    const scope = textIn(element, 'name') ?? '';
    return apart(element) || typeof element !== 'object' ? new Set() : new Set(leavesOf(element, `${scope}\0`));
  };
  const sharers = indexBy(matching.freeLive(), leaves);
  const candidates = matching.freeWanted().flatMap(([index, element]) => {
    const scores = new Map<number, number>();
    for (const leaf of leaves(element)) {
      const found = sharers.get(leaf) ?? [];
      if (found.length > MOST_SHARERS) continue;
      for (const other of found) scores.set(other, (scores.get(other) ?? 0) + 1 / found.length);
    }
    return [...scores].map(([other, score]) => ({ index, other, score }));
  });
  for (const { index, other } of candidates.sort((a, b) => b.score - a.score)) matching.pair(index, other);

  matching.pairBy((element) => (apart(element) ? undefined : (textIn(element, 'name') ?? '')));
  return matching.partners;
}

function leavesOf(value: Json, path: string): string[] {
  if (Array.isArray(value)) return value.flatMap((element) => leavesOf(element, path));
  if (isObject(value)) return Object.entries(value).flatMap(([key, member]) => leavesOf(member, `${path}.${key}`));
  return [`${path}=${String(value)}`];
}

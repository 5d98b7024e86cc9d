import { digest } from '../kube/digest.ts';
import type { Json } from '../kube/json.ts';
import { othersAt, pathId, fieldsIn, printPath, type Field, type PathStep } from './field.ts';
import { isBookkeeping } from './prepare.ts';
import { isRoutine } from './routine.ts';

export interface MergePolicy {
  /** Digests of (place, sent, stored): differences that are only the server's way of storing a value. */
  settled: ReadonlySet<string>;
  /** The tools that created the object before Tidemark adopted it. The defaults of that time are in their name. */
  predecessors: readonly string[];
  /** Why a place is not ours to write, if it is not. */
  yields: (place: Field) => string | undefined;
  /** Who added a key of an atomic map that no manifest has named, if that key is to stay. */
  addedBy?: (place: Field) => string | undefined;
  /** Who may have set what has no owner: see `managerOfRenamed`. */
  renamedBy?: string | undefined;
  /** The manifest is not the one that was last applied. */
  revised?: boolean;
  /** Leftovers to remove, by `pathId`, because they clash with the manifest. */
  evicted: ReadonlySet<string>;
}

export interface FieldDrift {
  path: PathStep[];
  /** What `settled` would hold, if this turns out to be the server's doing. */
  pair: string;
  /** Who wrote the live value. Nobody is recorded for a removal. */
  manager: string | undefined;
}

/** Decides what is ours to write, place by place, and keeps account of what it decided. */
export class Ledger {
  readonly differences: FieldDrift[] = [];
  /** The settled pairs that explained a difference. The others are of no more use. */
  readonly settled = new Set<string>();
  /** Those of them that look like a webhook's doing. */
  readonly rewritten = new Set<string>();
  /** A pair that does not name its list element explained several differences, of which some may be drift. */
  ambiguous = false;
  /** The keys that others added to atomic maps, by `pathId`, with their managers. */
  readonly added: Record<string, string> = {};
  readonly yielded: { path: string; reason: string }[] = [];
  /** What only the live object has, directly inside something that the manifest names. */
  readonly leftovers: Field[] = [];
  readonly extra: { path: string; manager: string }[] = [];
  readonly #policy: MergePolicy;
  readonly #used = new Set<string>();
  readonly #digests = new Map<Json | undefined, string>();

  constructor(policy: MergePolicy) {
    this.#policy = policy;
  }

  /** Whether to write a place that differs. */
  writes(place: Field, sent: Json, stored: Json | undefined): boolean {
    return this.#differs(place, sent, stored, !place.path.at(-1)?.list && isRoutine(sent, stored));
  }

  /**
   * Whether to remove something that only the live object has. `parent` is the manifest's enclosing value, so that a
   * default or an injected element is accepted only while that stays the same.
   */
  removes(place: Field, parent: Json, stored: Json): boolean {
    // A null that no manifest named is as good as absent. In an atomic list, only a new manifest can have dropped one.
    const dropped = place.applied || (place.inWholeList && !place.mayBeDefault && this.#policy.revised);
    if (stored === null && !place.path.at(-1)?.list && !dropped) return false;
    return this.#differs(place, parent, stored, place.mayBeDefault);
  }

  /**
   * The server's `routine` changes are the same in every element of a list, so their pairs leave out which atomic
   * element they are in, and stay of use when another part of it changes. A webhook's change is tied to its element:
   *
   *   sent [a, b, b], stored [a, b]   →   the second b may be missing, and the first may not
   */
  #differs(place: Field, sent: Json, stored: Json | undefined, routine: boolean): boolean {
    const pairAt = (slot: string[]): string => digest([slot, this.#digest(sent), stored ?? null]);
    const ids = place.path.map(({ id }) => id);
    const slot = place.path.map(({ id, list }) => (!list ? id : list.keys ? id.replace(/^(-.*)#\d+$/s, '$1') : '[]'));
    const general = pairAt(slot);
    const pair = routine || slot.every((id, at) => id === ids[at]) ? general : pairAt(ids);
    // The first release stored general pairs only.
    const known = [pair, general].find((one) => this.#policy.settled.has(one));
    if (known !== undefined) {
      this.settled.add(pair);
      if (routine) return false;
      this.rewritten.add(pair);
      this.ambiguous ||= this.#used.has(known);
      this.#used.add(known);
      return false;
    }
    if (this.leaves(place)) return false;
    this.differences.push({ path: place.path, pair, manager: othersAt(place).at(-1)?.manager });
    return true;
  }

  /** Whether a key of an atomic map stays because someone else added it. It is then reported. */
  spares(place: Field): boolean {
    const manager = this.#addedBy(place);
    if (manager === undefined || this.isEvicted(place)) return false;
    this.added[pathId(place.path)] = manager;
    this.extra.push({ path: printPath(place.path), manager });
    this.offer(place);
    return true;
  }

  #addedBy(place: Field): string | undefined {
    const isKey = place.whole && !place.inWholeList && !place.mayBeDefault;
    return isKey && !place.applied ? this.#policy.addedBy?.(place) : undefined;
  }

  /** Whether a place that differs is yielded, which is then reported. */
  leaves(place: Field): boolean {
    const reason = this.#policy.yields(place);
    if (reason !== undefined) this.yielded.push({ path: printPath(place.path), reason });
    return reason !== undefined;
  }

  isYielded(place: Field): boolean {
    return this.#policy.yields(place) !== undefined;
  }

  /** Whether to remove what neither this manifest nor an earlier one names. Only a clash is a reason to. */
  evicts(place: Field, sent: Json, stored: Json): boolean {
    if (this.isEvicted(place)) return this.removes(place, sent, stored);
    this.offer(place);
    this.#noteExtra(place, stored);
    return false;
  }

  isEvicted(place: Field): boolean {
    return this.#policy.evicted.size > 0 && this.#policy.evicted.has(pathId(place.path));
  }

  /** Notes something that stays, but may have to go if the server refuses it. */
  offer(place: Field): void {
    if (!this.isYielded(place)) this.leftovers.push(place);
  }

  /**
   * Whether removing a value whole would take something of someone else's with it.
   *
   *   livenessProbe: {httpGet: ours, timeoutSeconds: a default}  →  no
   *   annotations: {ours: …, theirs: …}                          →  yes
   */
  holdsOthers(place: Field, stored: Json): boolean {
    return fieldsIn(place, stored).some(([inner, value]) => {
      if (this.isYielded(inner) || this.#addedBy(inner) !== undefined) return true;
      if (inner.whole || inner.applied) return !Array.isArray(stored) && this.holdsOthers(inner, value);
      return value !== null && (!inner.mayBeDefault || this.#author(inner) !== undefined);
    });
  }

  #noteExtra(place: Field, stored: Json): void {
    const { at, list } = place.path.at(-1) ?? {};
    const { renamedBy } = this.#policy;
    if (renamedBy !== undefined && place.owners.length === 0 && place.path[0]?.at !== 'metadata') {
      this.extra.push({ path: printPath(place.path), manager: renamedBy });
    }
    if (othersAt(place).length === 0 || (typeof at === 'string' && isBookkeeping(at))) return;
    const inside = list ? [] : fieldsIn(place, stored).filter(([inner]) => !inner.whole);
    for (const [inner, value] of inside) this.#noteExtra(inner, value);
    const manager = this.#author(place);
    if (inside.length === 0 && manager !== undefined) this.extra.push({ path: printPath(place.path), manager });
  }

  /** Who else set a value on purpose. */
  #author(place: Field): string | undefined {
    const byDefault = place.mayBeDefault ? this.#policy.predecessors : [];
    return othersAt(place).findLast(({ manager }) => !byDefault.includes(manager))?.manager;
  }

  #digest(value: Json): string {
    const known = this.#digests.get(value) ?? digest(value);
    this.#digests.set(value, known);
    return known;
  }
}

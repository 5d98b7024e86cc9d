// The rules by which a merge writes a field, removes it or leaves it alone. A field is left alone for one of four
// reasons, and each is noted in the report:
//
//   no manifest has named it                             →  `unmanaged`, and `extra` if someone set it on purpose
//   it is someone else's to write (ignored-fields.ts)    →  `ignored`, which status calls `yielded`
//   someone keeps undoing its repair (apply/contested.ts) →  `ignored`, with the reason `contested`
//   the server or a webhook stores its value differently →  `normalized`
//
// `--strict` makes an exception to the first, for what people added by hand (hand-edits.ts).
import { digest } from '../kube/digest.ts';
import type { Json } from '../kube/json.ts';
import type { Edit } from './edit.ts';
import { fieldsIn, othersAt, pathId, printPath, type Field, type PathStep } from './field.ts';
import { withoutHandEdits, type HandEditRules } from './hand-edits.ts';
import { isPerson } from './managers.ts';
import { isBookkeeping } from './prepare.ts';
import { isRoutine } from './routine.ts';

/** What a merge must know about an object, apart from its manifest and its live state. */
export interface MergePolicy {
  /**
   * The normalizations that earlier writes have shown. Each is a digest of a field, the value that was sent and the
   * value that the server stored, such as `cpu`, `0.5` and `500m`. Such a difference is not drift.
   */
  normalized: ReadonlySet<string>;
  /** The tools that created the object before Tidemark adopted it. managedFields credits them with its defaults too. */
  predecessors: readonly string[];
  /** Says why a field is someone else's to write, or gives undefined if it is ours. */
  ignoredBecause: (field: Field) => string | undefined;
  /** Says who added a key to an atomic map, if no manifest has named the key and it is to stay. */
  addedBy?: (field: Field) => string | undefined;
  /** The manager to blame for a field that has no owner: see `managerOfRenamed`. */
  renamedBy?: string | undefined;
  /** The manifest differs from the one that was last applied. */
  revised?: boolean;
  /** Unmanaged fields to remove, by `pathId`, because the server refuses the manifest while they are there. */
  conflicting: ReadonlySet<string>;
  /** With these rules, what people added by hand is removed too. */
  strict?: HandEditRules | undefined;
}

export interface FieldDrift {
  path: PathStep[];
  /** The digest to add to `normalized`, should a write show that the server itself makes this difference. */
  pair: string;
  /** Who wrote the live value. Kubernetes does not record who removed one. */
  manager: string | undefined;
}

/** What a merge found. */
export interface MergeReport {
  /** The fields that the merge writes or removes. */
  drift: FieldDrift[];
  /** Those of them that are removed only because of `strict`. */
  handEdits: PathStep[][];
  /** The known normalizations that explained a difference. The others are out of date, and can be forgotten. */
  normalized: Set<string>;
  /** Those of `normalized` that look like the work of a mutating webhook, and so may stop being true. */
  rewritten: Set<string>;
  /** One normalization explained differences in several elements of a list, so some of them may be drift after all. */
  ambiguous: boolean;
  /** The keys that others added to atomic maps, by `pathId`, with their managers. */
  added: Record<string, string>;
  /** Fields that differ from the manifest, and are someone else's to write. */
  ignored: { path: string; reason: string }[];
  /** Fields that only the live object has, directly inside something that the manifest names. */
  unmanaged: Field[];
  /** The unmanaged values that someone set on purpose, as opposed to defaults. Status shows these. */
  extra: { path: string; manager: string }[];
}

/** Answers a merge's questions about each field, and notes the answers in `report`. */
export class FieldOwnership {
  readonly report: MergeReport = {
    drift: [],
    handEdits: [],
    normalized: new Set(),
    rewritten: new Set(),
    ambiguous: false,
    added: {},
    ignored: [],
    unmanaged: [],
    extra: [],
  };
  readonly #policy: MergePolicy;
  readonly #used = new Set<string>();
  readonly #handEdits = new Set<string>();
  readonly #digests = new Map<Json | undefined, string>();

  constructor(policy: MergePolicy) {
    this.#policy = policy;
  }

  /** Whether to write a field whose live value differs from the manifest's. */
  writes(field: Field, sent: Json, stored: Json | undefined): boolean {
    return this.#isDrift(field, sent, stored, !field.path.at(-1)?.list && isRoutine(sent, stored));
  }

  /**
   * Whether to remove a field that only the live object has. `parent` is the manifest's value around it. A default or
   * an injected element is accepted only for as long as that value stays the same.
   */
  removes(field: Field, parent: Json, stored: Json): boolean {
    // A null counts as absent, unless an earlier manifest set it. Fields inside an atomic list are not tracked one by
    // one, so there a null is taken to be ours only when the manifest has just changed.
    const dropped = field.applied || (field.inWholeList && !field.mayBeDefault && this.#policy.revised);
    if (stored === null && !field.path.at(-1)?.list && !dropped) return false;
    return this.#isDrift(field, parent, stored, field.mayBeDefault);
  }

  /**
   * True unless the difference is a known normalization, or the field is ignored.
   *
   * A normalization is known by a digest that includes the field's path. An atomic element's id is a hash of its
   * content, and the server makes its `routine` changes, such as `0.5` to `500m`, in every element alike. So their
   * digests omit the id, or editing one field of an element would discard what was learned about its other fields. A
   * webhook may treat each element differently, so its changes keep the id:
   *
   *   sent [a, b, b], stored [a, b]   →   the second b may be missing, and the first may not
   */
  #isDrift(field: Field, sent: Json, stored: Json | undefined, routine: boolean): boolean {
    const { report } = this;
    const pairAt = (slot: string[]): string => digest([slot, this.#digest(sent), stored ?? null]);
    const ids = field.path.map(({ id }) => id);
    const slot = field.path.map(({ id, list }) => (!list ? id : list.keys ? id.replace(/^(-.*)#\d+$/s, '$1') : '[]'));
    const general = pairAt(slot);
    const pair = routine || slot.every((id, at) => id === ids[at]) ? general : pairAt(ids);
    // The first release left the element's id out of every digest, so those must still match.
    const known = [pair, general].find((one) => this.#policy.normalized.has(one));
    if (known !== undefined) {
      report.normalized.add(pair);
      if (routine) return false;
      report.rewritten.add(pair);
      report.ambiguous ||= this.#used.has(known);
      this.#used.add(known);
      return false;
    }
    if (this.ignores(field)) return false;
    report.drift.push({ path: field.path, pair, manager: othersAt(field).at(-1)?.manager });
    return true;
  }

  /** What becomes of a key that someone else added to an atomic map. It gives undefined for any other field. */
  judgeAddedKey(field: Field, parent: Json, stored: Json): 'stays' | 'goes' | undefined {
    const manager = this.#addedBy(field);
    if (manager === undefined || this.isConflicting(field)) return undefined;
    this.report.added[pathId(field.path)] = manager;
    const isHandEdit = isPerson(manager) && this.#policy.strict?.stays(field) === false;
    if (isHandEdit && this.#removesHandEdit(field, parent, stored)) return 'goes';
    this.report.extra.push({ path: printPath(field.path), manager });
    this.noteUnmanaged(field);
    return 'stays';
  }

  #addedBy(field: Field): string | undefined {
    const isKey = field.whole && !field.inWholeList && !field.mayBeDefault;
    return isKey && !field.applied ? this.#policy.addedBy?.(field) : undefined;
  }

  /** Whether a field that differs is someone else's to write. If so, it is reported. */
  ignores(field: Field): boolean {
    const reason = this.#policy.ignoredBecause(field);
    if (reason !== undefined) this.report.ignored.push({ path: printPath(field.path), reason });
    return reason !== undefined;
  }

  /** As `ignores`, but it reports nothing. */
  isIgnored(field: Field): boolean {
    return this.#policy.ignoredBecause(field) !== undefined;
  }

  /**
   * The edit for a field that no manifest has ever named. There is one only if the field conflicts with the manifest, or
   * if `strict` finds hand edits in it.
   */
  editUnmanaged(field: Field, sent: Json, stored: Json): Edit | undefined {
    if (this.isConflicting(field)) return this.removes(field, sent, stored) ? { kind: 'remove' } : undefined;
    const { strict } = this.#policy;
    const edit =
      strict && withoutHandEdits(strict, field, stored, (inner, value) => this.#removesHandEdit(inner, sent, value));
    if (edit?.kind === 'remove') return edit;
    this.noteUnmanaged(field);
    this.#noteExtra(field, stored);
    return edit;
  }

  #removesHandEdit(field: Field, sent: Json, stored: Json): boolean {
    if (!this.removes(field, sent, stored)) return false;
    this.report.handEdits.push(field.path);
    this.#handEdits.add(pathId(field.path));
    return true;
  }

  isConflicting(field: Field): boolean {
    return this.#policy.conflicting.size > 0 && this.#policy.conflicting.has(pathId(field.path));
  }

  /** Notes a field that stays for now. If the server refuses the patch, these are the candidates for removal. */
  noteUnmanaged(field: Field): void {
    if (!this.isIgnored(field)) this.report.unmanaged.push(field);
  }

  /**
   * Whether removing a whole value would take something of someone else's with it.
   *
   *   livenessProbe: {httpGet: ours, timeoutSeconds: a default}  →  no
   *   annotations: {ours: …, theirs: …}                          →  yes
   */
  holdsOthers(field: Field, stored: Json): boolean {
    return fieldsIn(field, stored).some(([inner, value]) => {
      if (this.isIgnored(inner) || this.#addedBy(inner) !== undefined) return true;
      if (inner.whole || inner.applied) return !Array.isArray(stored) && this.holdsOthers(inner, value);
      return value !== null && (!inner.mayBeDefault || this.#author(inner) !== undefined);
    });
  }

  #noteExtra(field: Field, stored: Json): void {
    if (this.#handEdits.size > 0 && this.#handEdits.has(pathId(field.path))) return;
    const { extra } = this.report;
    const { at, list } = field.path.at(-1) ?? {};
    const { renamedBy } = this.#policy;
    if (renamedBy !== undefined && field.owners.length === 0 && field.path[0]?.at !== 'metadata') {
      extra.push({ path: printPath(field.path), manager: renamedBy });
    }
    if (othersAt(field).length === 0 || (typeof at === 'string' && isBookkeeping(at))) return;
    const inside = list ? [] : fieldsIn(field, stored).filter(([inner]) => !inner.whole);
    for (const [inner, value] of inside) this.#noteExtra(inner, value);
    const manager = this.#author(field);
    if (inside.length === 0 && manager !== undefined) extra.push({ path: printPath(field.path), manager });
  }

  /** The other manager that set a value on purpose. The tool that created the object also owns defaults that it never chose. */
  #author(field: Field): string | undefined {
    const byDefault = field.mayBeDefault ? this.#policy.predecessors : [];
    return othersAt(field).findLast(({ manager }) => !byDefault.includes(manager))?.manager;
  }

  #digest(value: Json): string {
    const known = this.#digests.get(value) ?? digest(value);
    this.#digests.set(value, known);
    return known;
  }
}

import { copyFinder, spellingsOf } from './copies.ts';
import type { FieldPath } from './field-path.ts';
import { hideValues, type DigestOf } from './hide-values.ts';
import { isObject, printJson, type Json, type JsonObject } from './json.ts';

const RESOURCES = new Map<Json | undefined, string>([
  ['ConfigMap', 'configmaps'],
  ['Secret', 'secrets'],
]);

/**
 * Hides one object's redacted fields in what Tidemark says about it. A patch or a message has no paths to go by, so this
 * learns the values from each form of the object that it is shown: the manifest, the live object and the server's replies.
 */
export class Redactor {
  readonly #paths: readonly FieldPath[];
  readonly #digestOf: DigestOf;
  readonly #values = new Set<Json>();
  /** The values, and the strings that held a copy of one. */
  readonly #replaced = new Set<Json>();

  constructor(paths: readonly FieldPath[], digestOf: DigestOf) {
    this.#paths = paths;
    this.#digestOf = digestOf;
  }

  get hasValues(): boolean {
    return this.#replaced.size > 0;
  }

  learn(object: JsonObject): void {
    this.inObject(object);
  }

  inObject(object: JsonObject): JsonObject {
    const copy = structuredClone(object);
    const resource = RESOURCES.get(object.kind) ?? '';
    const { values, replaced } = hideValues(copy, resource, this.#digestOf, this.#paths, [...this.#values]);
    for (const value of values) this.#values.add(value);
    for (const value of replaced) this.#replaced.add(value);
    return copy;
  }

  /** For parts of the object, such as the values of a patch. */
  inParts(parts: readonly Json[]): Json[] {
    const holdsCopy = copyFinder([...this.#values]);
    const hide = (value: Json): Json => {
      if (Array.isArray(value)) return value.map(hide);
      if (isObject(value)) return Object.fromEntries(Object.entries(value).map(([key, one]) => [key, hide(one)]));
      return this.#replaced.has(value) || holdsCopy(value, false) ? this.#digestOf(value) : value;
    };
    return parts.map(hide);
  }

  /** For Tidemark's own words, in which a path can name a list's element by its value. */
  inText(text: string): string {
    const plain = Array.from(this.#values, (value) => (typeof value === 'string' ? value : printJson(value)));
    const replacements = plain.flatMap((one): [string, string][] => [
      [`=${one}]`, '=(hidden)]'],
      [`[${JSON.stringify(one)}]`, '[(hidden)]'],
      ...spellingsOf(one).map((spelling): [string, string] => [spelling, '(hidden)']),
    ]);
    // The longest go first, since a value that holds another would no longer be found once that one is hidden.
    return replacements
      .filter(([sought]) => text.includes(sought))
      .toSorted(([a], [b]) => b.length - a.length)
      .reduce((hidden, [sought, shown]) => hidden.replaceAll(sought, shown), text);
  }
}

/** Redacts a path and then cuts it. In the other order, what is left of a long value would not be recognized. */
export function shownPath(path: string, longest: number, redactor: Redactor | undefined): string {
  return (redactor?.inText(path) ?? path).slice(0, longest);
}

// The options that concern some objects of a bundle and not others: `--strict`, `--recreate` and `--create-only`.
import { StatusError } from '../common/errors.ts';
import { listSome } from '../common/text.ts';
import type { Ending, Options } from '../contract/bundles.ts';
import { parseObjectSelector, selects } from '../kube/object-selector.ts';
import { amongObjects, describeObject, type Identity } from '../manifests/manifests.ts';

type Named = Pick<Identity, 'kind' | 'name'>;

function isSelected(selectors: readonly string[] | undefined, object: Named): boolean {
  return selectors?.some((text) => selects(parseObjectSelector(text), object)) ?? false;
}

export interface ObjectOptions {
  strict?: true;
  /** The kinds that `--allow-delete` lets its deletion take. */
  recreate?: Options['allowDelete'];
  createOnly?: true;
}

/** Gives only the members that apply, and undefined if none does. An object that is never patched has no use for `strict`. */
export function objectOptionsOf(object: Named, options: Options): ObjectOptions | undefined {
  if (isSelected(options.createOnly, object)) return { createOnly: true };
  const { strict, allowDelete } = options;
  if (isSelected(options.recreate, object)) return { ...(strict && { strict }), recreate: allowDelete };
  return strict && { strict };
}

/** `objects` are those that the revision applies, and the selectors have their full kinds. */
export function checkObjectOptions({ recreate = [], createOnly = [] }: Options, objects: readonly Identity[]): void {
  for (const [flag, selectors] of [
    ['--recreate', recreate],
    ['--create-only', createOnly],
  ] as const) {
    for (const text of selectors) {
      const selector = parseObjectSelector(text, flag);
      if (objects.some((object) => selects(selector, object))) continue;
      const ofKind = objects.filter((object) => selects({ ...selector, name: undefined }, object));
      const has = ofKind.length === 0 ? 'no object of that kind' : `only ${listSome(ofKind.map(describeObject))}`;
      throw new StatusError(`${flag} ${text} matches nothing: the bundle has ${has}`);
    }
  }
  const both = objects.filter((object) => isSelected(recreate, object) && isSelected(createOnly, object));
  if (both.length > 0) {
    const names = listSome(both.map(describeObject));
    throw new StatusError(`--recreate and --create-only both match ${names}: an object can have only one of them`);
  }
}

interface OptionsAndObjects {
  options: Options;
  headers: readonly Identity[];
}

/** These go by objects and not by selectors, so `Secret/db` may become `Secret` without ending anything. */
export function objectOptionEndings(current: OptionsAndObjects, next: OptionsAndObjects): Ending[] {
  const endings: Ending[] = [];
  if (current.options.strict && !next.options.strict) {
    endings.push({ what: 'strict', message: 'ends --strict: fields that people add by hand stay' });
  }
  const isStaying = amongObjects(next.headers);
  for (const [what, flag, effect] of [
    ['createOnly', '--create-only', 'the manifest is written over what the cluster has, generated values included'],
    ['recreate', '--recreate', 'a change to an immutable field fails'],
  ] as const) {
    const names = current.headers
      .filter((object) => isSelected(current.options[what], object) && !isSelected(next.options[what], object))
      .filter(isStaying)
      .map(describeObject);
    if (names.length > 0) {
      endings.push({ what, names: names.slice(0, 100), message: `ends ${flag} for ${listSome(names)}: ${effect}` });
    }
  }
  return endings;
}

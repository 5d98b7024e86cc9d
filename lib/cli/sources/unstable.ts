import { listSome } from '../../common/text.ts';
import { digest } from '../../kube/digest.ts';
import { kindNamed } from '../../kube/kind-names.ts';
import { parseObjectSelector, selects } from '../../kube/object-selector.ts';
import type { Resource } from '../../kube/resource.ts';
import { describeObject, headerOf, objectId, type Identity } from '../../manifests/manifests.ts';
import type { Manifest } from '../manifests/read.ts';

/** Compares two renders of the same sources. The warning names objects and never values, which are often passwords. */
export function describeUnstable(
  first: readonly Manifest[],
  second: readonly Manifest[],
  createOnly: readonly string[],
  resources: readonly Resource[],
): string[] {
  const selectors = createOnly.map((text) => parseObjectSelector(text, '--create-only'));
  const isCovered = (object: Identity): boolean =>
    selectors.some(
      (selector) =>
        selects(selector, object) ||
        selects({ ...selector, kind: kindNamed(resources, selector.kind).toLowerCase() }, object),
    );
  const again = new Map(second.map(({ object, source }) => [objectId(headerOf(object, source)), digest(object)]));
  const unstable = first.flatMap(({ object, source }) => {
    const header = headerOf(object, source);
    return again.get(objectId(header)) === digest(object) || isCovered(header) ? [] : [header];
  });
  const example = unstable.find(({ kind }) => kind === 'Secret') ?? unstable[0];
  if (example === undefined) return [];
  const flag = `--create-only ${example.kind}/${example.name}`;
  // A workload often differs only by a checksum of the Secret, and --create-only would freeze its image too.
  const remedy =
    example.kind === 'Secret'
      ? `To keep what the cluster has, pass ${flag}, or set the value`
      : `Set the value, or pass ${flag} if that object is never to be updated`;
  return [
    `a second render differs from the first in ${listSome(unstable.map(describeObject), 20)}, as with a random ` +
      `password, so every apply would change it. ${remedy}`,
  ];
}

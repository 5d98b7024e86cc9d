import { StatusError } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import { waveAndHookOf } from '../../manifests/hooks.ts';
import { describeObject, headerOf, objectId, type Identity } from '../../manifests/manifests.ts';
import type { ApiClient } from '../api-client.ts';
import { readRevisionManifests } from '../bundles/show.ts';
import type { Manifest } from '../manifests/read.ts';

/**
 * Without a rollout, a chart's hooks are written as ordinary objects. A hook for the install alone must not be added to
 * a release that runs already, as after `adopt helm`: it could set up a database again. One that the bundle has already
 * stays in it, or it would be pruned.
 */
export async function withoutLateInstallHooks(
  api: ApiClient,
  { bundle, namespace }: { bundle: string; namespace: string },
  manifests: Manifest[],
  warn: (warning: string) => void,
): Promise<Manifest[]> {
  const hooks = manifests.flatMap((manifest) => {
    const { object, source } = manifest;
    const { hook } = waveAndHookOf(object, source);
    return hook ? [{ manifest, header: headerOf(object, source), isForInstall: hook.upgrade.length === 0 }] : [];
  });
  const idOf = (object: Identity): string => objectId({ ...object, namespace: object.namespace ?? namespace });
  const current = hooks.some(({ isForInstall }) => isForInstall) ? await currentObjects(api, bundle) : undefined;
  const had = current && new Set(current.map(idOf));
  const late = hooks.filter(({ header, isForInstall }) => isForInstall && had?.has(idOf(header)) === false);
  const plain = hooks.filter((hook) => !late.includes(hook));

  const named = (some: typeof hooks): string => listSome(some.map(({ header }) => describeObject(header)));
  if (late.length > 0) warn(`this is an upgrade, so the chart's hooks for an install are left out: ${named(late)}`);
  if (plain.length > 0) warn(`without --rollout, the chart's hooks are written as ordinary objects: ${named(plain)}`);
  return manifests.filter((manifest) => !late.some((hook) => hook.manifest === manifest));
}

/** Returns undefined if the bundle is new or deleted. */
async function currentObjects(api: ApiClient, bundle: string): Promise<Identity[] | undefined> {
  try {
    return (await readRevisionManifests(api, bundle)).map(({ object }) => headerOf(object, 'a manifest'));
  } catch (error) {
    if (error instanceof StatusError && error.code === 404) return undefined;
    throw error;
  }
}

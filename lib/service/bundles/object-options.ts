import { checkObjectOptions } from '../../bundles/object-options.ts';
import type { Cluster } from '../../clusters/clusters.ts';
import type { Options } from '../../contract/bundles.ts';
import type { DraftHeader } from '../../reconcile/prune/count.ts';
import type { Services } from '../../store/services.ts';
import { withFullKinds } from './kinds.ts';

/** Gives the selectors of `--recreate` and `--create-only` their full kinds, and refuses those that cannot be meant. */
export async function resolveObjectOptions(
  services: Services,
  options: Options,
  clusters: readonly Cluster[],
  objects: readonly DraftHeader[],
): Promise<Pick<Options, 'recreate' | 'createOnly'>> {
  const resolved: Pick<Options, 'recreate' | 'createOnly'> = {};
  for (const option of ['recreate', 'createOnly'] as const) {
    const selectors = options[option];
    if (selectors !== undefined) resolved[option] = await withFullKinds(services, selectors, clusters, objects);
  }
  checkObjectOptions(
    { ...options, ...resolved },
    objects.filter(({ leftOut }) => leftOut === undefined),
  );
  return resolved;
}

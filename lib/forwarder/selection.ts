import { findResource, resourceId, type Resource } from '../kube/resource.ts';

/** Each name is a resource as kubectl names it, `GROUP/*`, or `*`. If `include` has any, nothing else is recorded. */
export interface ResourceSelection {
  include: readonly string[];
  exclude: readonly string[];
}

// These are recorded only when named. Leases change every few seconds, and events.k8s.io duplicates core Events.
const ONLY_BY_NAME = new Set(['coordination.k8s.io/leases', 'events.k8s.io/events']);

export interface Selected {
  wanted: Resource[];
  /** Ids of resources that a flag leaves out. */
  excluded: string[];
  /** Names in the flags that match nothing, perhaps because a CRD is yet to come. */
  unmatched: string[];
}

export function select(discovered: readonly Resource[], { include, exclude }: ResourceSelection): Selected {
  const watchable = discovered.filter(({ verbs }) => verbs.includes('list') && verbs.includes('watch'));
  const byDefault = watchable.filter((resource) => !ONLY_BY_NAME.has(resourceId(resource)));
  const matching = (name: string): Resource[] => {
    if (name === '*') return byDefault;
    if (name.endsWith('/*')) return byDefault.filter(({ group }) => group === name.slice(0, -2));
    return [findResource(watchable, name) ?? []].flat();
  };
  const unwanted = new Set(exclude.flatMap(matching));
  const wanted = new Set((include.length > 0 ? include.flatMap(matching) : byDefault).filter((r) => !unwanted.has(r)));
  return {
    wanted: [...wanted],
    excluded: byDefault.filter((resource) => !wanted.has(resource)).map(resourceId),
    unmatched: [...include, ...exclude].filter((name) => matching(name).length === 0),
  };
}

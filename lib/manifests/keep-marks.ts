import { PRUNE_ANNOTATION } from '../kube/annotations.ts';
import { getIn, type JsonObject } from '../kube/json.ts';

/** The values with which each tool is told not to delete an object. */
const MARKS = {
  [PRUNE_ANNOTATION]: ['false', 'disabled'],
  'helm.sh/resource-policy': ['keep'],
  'argocd.argoproj.io/sync-options': ['Prune=false', 'Prune=confirm', 'Delete=false', 'Delete=confirm'],
  'kustomize.toolkit.fluxcd.io/prune': ['disabled'],
  'kustomize.toolkit.fluxcd.io/reconcile': ['disabled'],
  'kustomize.toolkit.fluxcd.io/ssa': ['Ignore'],
};

export const KEEP_MARK_KEYS: readonly string[] = Object.keys(MARKS);

/**
 * Returns the annotation or label that forbids deleting the object, such as `helm.sh/resource-policy: keep`. Flux reads
 * labels as well as annotations, and Helm and Flux ignore case. We read every tool's mark in that lenient way, because
 * keeping an object by mistake is safer than deleting it.
 */
export function keepMarkOf(object: JsonObject): string | undefined {
  for (const [key, values] of Object.entries(MARKS)) {
    const given = ['annotations', 'labels'].flatMap((section) => {
      const value = getIn(object, 'metadata', section, key);
      // YAML reads a `false` without quotes as a boolean.
      const text = typeof value === 'string' || value === false ? String(value) : '';
      return text.toLowerCase().replaceAll(/\s/g, '').split(',');
    });
    const found = values.find((value) => given.includes(value.toLowerCase()));
    if (found !== undefined) return `${key}: ${found}`;
  }
  return undefined;
}

import { KEEP_MARK_KEYS } from './keep-marks.ts';
import { API_SERVICE, CRD, kindId, type Typed } from './manifests.ts';

/** Hooks with their weights and delete policies, waves, and all that is Tidemark's own. */
const ORDERING_MARK = /^(?:tidemark\.dev\/|helm\.sh\/hook|argocd\.argoproj\.io\/(?:hook|sync-wave))/;

/**
 * Says why a field must be the same in every cluster, if it must. These are the fields that Tidemark reads once, when
 * it stores a revision.
 */
export function whyFixed(object: Typed, [top, field, key]: readonly (string | number)[]): string | undefined {
  const isName = top === 'metadata' && (field === 'name' || field === 'namespace');
  if (top === 'apiVersion' || top === 'kind' || isName) return 'it says which object this is';
  if (top === 'metadata' && (field === 'annotations' || field === 'labels') && typeof key === 'string') {
    const isMark = ORDERING_MARK.test(key) || KEEP_MARK_KEYS.includes(key);
    return isMark ? 'it says how the object is applied or pruned' : undefined;
  }
  const isDefinition = top === 'spec' && [CRD, API_SERVICE].includes(kindId(object));
  return isDefinition && (field === 'group' || field === 'names' || field === 'scope')
    ? 'it says which kind the object defines'
    : undefined;
}

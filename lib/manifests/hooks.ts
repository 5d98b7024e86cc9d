import { textIn, type JsonObject } from '../kube/json.ts';

const HELM = 'helm.sh/hook';
const ARGO = 'argocd.argoproj.io/hook';

/** `sync` is Argo CD's: the hook runs after the objects of its wave are written, and before they must be healthy. */
export type HookPhase = 'pre' | 'sync' | 'post';

/** When and how a rollout runs a hook. */
export interface Hook {
  /** The phases in which it runs when a cluster gets the bundle for the first time. */
  install: HookPhase[];
  /** The phases in which it runs for every later revision. */
  upgrade: HookPhase[];
}

/** Hooks that run when a release is installed, upgraded or synced. `crd-install` is Helm 2's. */
const APPLIED = {
  [HELM]: ['pre-install', 'post-install', 'pre-upgrade', 'post-upgrade', 'crd-install'],
  [ARGO]: ['presync', 'sync', 'postsync'],
};

/**
 * Hooks that run on a test, a deletion, a rollback or a failure, or never. `test-success` and `test-failure` are Helm
 * 2's.
 */
const LEFT_OUT = {
  [HELM]: ['test', 'test-success', 'test-failure', 'pre-delete', 'post-delete', 'pre-rollback', 'post-rollback'],
  [ARGO]: ['Skip', 'SyncFail', 'PreDelete', 'PostDelete'],
};

/**
 * Why a manifest is stored with its revision but never written to a cluster. Undefined if it is applied.
 *
 *   helm.sh/hook: pre-delete                 →  left out
 *   helm.sh/hook: pre-upgrade,pre-rollback   →  applied, since it is an upgrade hook too
 *   the same, and Argo CD's hook is Skip     →  left out, as Argo CD would
 */
export function leftOutReason(manifest: JsonObject): string | undefined {
  const hooksOf = (key: string): string[] =>
    (textIn(manifest, 'metadata', 'annotations', key) ?? '').split(',').map((hook) => hook.trim().toLowerCase());
  const isApplied = (key: keyof typeof APPLIED): boolean => hooksOf(key).some((hook) => APPLIED[key].includes(hook));
  if (hooksOf(ARGO).includes('skip')) return `it is marked to be skipped (${ARGO}: Skip)`;
  if (isApplied(ARGO) || isApplied(HELM)) return undefined;
  for (const key of [ARGO, HELM] as const) {
    // The reason is made of known names alone, so that it never quotes the manifest.
    const hooks = LEFT_OUT[key].filter((hook) => hooksOf(key).includes(hook.toLowerCase()));
    if (hooks.length > 0) return `it is a hook that does not run on apply (${key}: ${hooks.join(',')})`;
  }
  // Helm and Argo CD do not run a hook that they do not know, such as a misspelled `predelete`.
  const unknown = [ARGO, HELM].find((key) => hooksOf(key).some((hook) => hook !== ''));
  return unknown && `it is a hook of a kind that is not known (${unknown}: unknown)`;
}

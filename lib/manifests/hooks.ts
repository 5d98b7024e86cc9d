import { StatusError } from '../common/errors.ts';
import { WAVE_ANNOTATION } from '../kube/annotations.ts';
import { getIn, textIn, type JsonObject } from '../kube/json.ts';

const HELM = 'helm.sh/hook';
const ARGO = 'argocd.argoproj.io/hook';

/** `sync` is Argo CD's: the hook runs after the objects of its wave are written, and before they must be healthy. */
export type HookPhase = 'pre' | 'sync' | 'post';

/** When a hook's object is deleted: before it is created again, or once it has succeeded or failed. */
export type DeletePolicy = 'before-creation' | 'succeeded' | 'failed';

/** When and how a rollout runs a hook. */
export interface Hook {
  tool: 'helm' | 'argo';
  /** The phases in which it runs when a cluster gets the bundle for the first time. */
  install: HookPhase[];
  /** The phases in which it runs for every later revision. */
  upgrade: HookPhase[];
  /** The lightest hook of a phase runs first. */
  weight: number;
  deletePolicies: DeletePolicy[];
}

export const HOOK_PHASES: readonly HookPhase[] = ['pre', 'sync', 'post'];
const WAVES = [WAVE_ANNOTATION, 'argocd.argoproj.io/sync-wave'];
const WEIGHT = 'helm.sh/hook-weight';

const DELETE_POLICIES: Record<Hook['tool'], { key: string; names: Record<string, DeletePolicy> }> = {
  helm: {
    key: 'helm.sh/hook-delete-policy',
    names: { 'before-hook-creation': 'before-creation', 'hook-succeeded': 'succeeded', 'hook-failed': 'failed' },
  },
  argo: {
    key: 'argocd.argoproj.io/hook-delete-policy',
    names: { BeforeHookCreation: 'before-creation', HookSucceeded: 'succeeded', HookFailed: 'failed' },
  },
};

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
  const hooksOf = (key: string): string[] => wordsOf(manifest, key);
  const isApplied = (key: keyof typeof APPLIED): boolean => hooksOf(key).some((hook) => APPLIED[key].includes(hook));
  if (hooksOf(ARGO).includes('skip')) return `it is marked to be skipped (${ARGO}: Skip)`;
  if (isApplied(ARGO) || isApplied(HELM)) return undefined;
  for (const key of [ARGO, HELM] as const) {
    // The reason is made of known names alone, so that it never quotes the manifest.
    const hooks = LEFT_OUT[key].filter((hook) => hooksOf(key).includes(hook.toLowerCase()));
    if (hooks.length > 0) return `it is a hook that does not run on apply (${key}: ${hooks.join(',')})`;
  }
  // Helm and Argo CD do not run a hook that they do not know, such as a misspelled `predelete`.
  const unknown = [ARGO, HELM].find((key) => hooksOf(key).length > 0);
  return unknown && `it is a hook of a kind that is not known (${unknown}: unknown)`;
}

/** Whether the object has Helm's or Argo CD's annotation for a hook of any kind. */
export function hasHookAnnotation(object: JsonObject): boolean {
  return [HELM, ARGO].some((key) => wordsOf(object, key).some((word) => word !== 'skip'));
}

/**
 * The name of a hook that has `generateName` and no name. It is the same for every run, so that the hook has one record:
 *
 *   generateName: migrate-   →  migrate-hook
 */
export function derivedNameOf(manifest: JsonObject): string | undefined {
  const prefix = textIn(manifest, 'metadata', 'generateName');
  if (!prefix || getIn(manifest, 'metadata', 'name')) return undefined;
  const isHook = phasesOf(manifest) !== undefined || leftOutReason(manifest) !== undefined;
  // A Job's name is also the value of a label, which has at most 63 characters.
  return isHook ? `${prefix.slice(0, 59)}hook` : undefined;
}

/**
 * Reads where a manifest goes in a rollout. `where` names the manifest in errors. They never quote a value, because the
 * manifest may be a Secret's.
 */
export function waveAndHookOf(manifest: JsonObject, where: string): { wave?: number; hook?: Hook } {
  if (leftOutReason(manifest) !== undefined) return {};
  const wave = WAVES.reduce<number | undefined>((found, key) => found ?? integerOf(manifest, key, where), undefined);
  const phases = phasesOf(manifest);
  if (phases === undefined) return wave ? { wave } : {};
  // Each tool's own annotation comes first. Argo CD reads Helm's in place of its own, so charts rely on that.
  const helmWeight = integerOf(manifest, WEIGHT, where);
  const weight = (phases.tool === 'argo' ? (wave ?? helmWeight) : (helmWeight ?? wave)) ?? 0;
  const [helm, argo] = [deletePoliciesOf(manifest, 'helm', where), deletePoliciesOf(manifest, 'argo', where)];
  const policies = phases.tool === 'argo' ? [argo, helm] : [helm, argo];
  const deletePolicies = policies.find((some) => some.length > 0) ?? ['before-creation'];
  // With `generateName` each run would have had a new name, so an earlier run's object was never in the way.
  if (derivedNameOf(manifest) && !deletePolicies.includes('before-creation')) deletePolicies.push('before-creation');
  return {
    ...(phases.tool === 'argo' && weight !== 0 && { wave: weight }),
    hook: { ...phases, weight, deletePolicies },
  };
}

/** Argo CD's annotation wins over Helm's, as in Argo CD. Helm 2's `crd-install` marks an ordinary object. */
function phasesOf(manifest: JsonObject): Pick<Hook, 'tool' | 'install' | 'upgrade'> | undefined {
  const named = (key: string, nameOf: (phase: HookPhase) => string): HookPhase[] =>
    HOOK_PHASES.filter((phase) => wordsOf(manifest, key).includes(nameOf(phase)));
  const argo = named(ARGO, (phase) => (phase === 'sync' ? phase : `${phase}sync`));
  if (argo.length > 0) return { tool: 'argo', install: argo, upgrade: argo };
  const helm = (action: string): HookPhase[] =>
    named(HELM, (phase) => `${phase}-${action}`).filter((phase) => phase !== 'sync');
  const [install, upgrade] = [helm('install'), helm('upgrade')];
  return install.length + upgrade.length > 0 ? { tool: 'helm', install, upgrade } : undefined;
}

function integerOf(manifest: JsonObject, key: string, where: string): number | undefined {
  const value = getIn(manifest, 'metadata', 'annotations', key) ?? undefined;
  if (value === undefined) return undefined;
  if (typeof value === 'string' && /^\s*[+-]?\d{1,15}\s*$/.test(value)) return Number(value) || 0;
  throw new StatusError(`${where}: the annotation ${key} must be a whole number in quotes, such as "-1"`);
}

function deletePoliciesOf(manifest: JsonObject, tool: Hook['tool'], where: string): DeletePolicy[] {
  const { key, names } = DELETE_POLICIES[tool];
  const unreadable = (): Error =>
    new StatusError(`${where}: the annotation ${key} must list some of ${Object.keys(names).join(', ')}`);
  if (typeof (getIn(manifest, 'metadata', 'annotations', key) ?? '') !== 'string') throw unreadable();
  return wordsOf(manifest, key).map((word) => {
    const policy = Object.entries(names).find(([name]) => name.toLowerCase() === word)?.[1];
    if (policy === undefined) throw unreadable();
    return policy;
  });
}

/** The items of an annotation that is a list with commas, in lower case. */
function wordsOf(object: JsonObject, key: string): string[] {
  const items = (textIn(object, 'metadata', 'annotations', key) ?? '').split(',');
  return items.map((item) => item.trim().toLowerCase()).filter((item) => item !== '');
}

import { describe, expect, test } from 'vitest';
import { derivedNameOf, waveAndHookOf } from '../../lib/manifests/hooks.ts';
import { inRunOrder } from '../../lib/reconcile/hooks/runs.ts';

const [HELM, ARGO] = ['helm.sh/hook', 'argocd.argoproj.io/hook'];
const SYNC_WAVE = 'argocd.argoproj.io/sync-wave';
const read = (annotations: object) => waveAndHookOf({ metadata: { name: 'a', annotations } }, 'app.yaml:3: Job a');

describe('waves and hooks in annotations', () => {
  test("Tidemark's wave comes before Argo CD's, and may be negative", () => {
    expect(read({ [SYNC_WAVE]: '-2' })).toEqual({ wave: -2 });
    expect(read({ [SYNC_WAVE]: '-2', 'tidemark.dev/wave': '0' })).toEqual({});
  });

  test("Helm's hooks keep install and upgrade apart, and before-hook-creation is the default", () => {
    expect(read({ [HELM]: 'pre-install, post-upgrade,pre-rollback', 'helm.sh/hook-weight': '-5' }).hook).toEqual({
      tool: 'helm',
      install: ['pre'],
      upgrade: ['post'],
      weight: -5,
      deletePolicies: ['before-creation'],
    });
    expect(read({ [HELM]: 'crd-install' })).toEqual({});
    expect(read({ [HELM]: 'test', 'helm.sh/hook-weight': 'heavy' })).toEqual({});
  });

  test("Argo CD's annotation wins over Helm's, and its wave is the weight", () => {
    const policy = { 'argocd.argoproj.io/hook-delete-policy': 'HookSucceeded, HookFailed' };
    const phases = ['sync', 'post'];
    expect(read({ [HELM]: 'pre-install', [ARGO]: 'PostSync,Sync', [SYNC_WAVE]: '3', ...policy })).toEqual({
      wave: 3,
      hook: { tool: 'argo', install: phases, upgrade: phases, weight: 3, deletePolicies: ['succeeded', 'failed'] },
    });
  });

  test.each([
    ['tidemark.dev/wave', 'first'],
    [SYNC_WAVE, 1],
    [SYNC_WAVE, '1.5'],
    ['helm.sh/hook-weight', ''],
    ['helm.sh/hook-delete-policy', 'hook-suceeded'],
    ['argocd.argoproj.io/hook-delete-policy', true],
  ])('%s: %j is refused, with the place', (key, value) => {
    expect(() => read({ [HELM]: 'pre-install', [key]: value })).toThrow(
      `app.yaml:3: Job a: the annotation ${key} must`,
    );
  });

  test('only a hook gets a name from generateName, and one that fits in a label', () => {
    const annotations = { [ARGO]: 'PreSync' };
    expect(derivedNameOf({ metadata: { generateName: 'migrate-' } })).toBeUndefined();
    expect(derivedNameOf({ metadata: { generateName: 'migrate-', name: 'a', annotations } })).toBeUndefined();
    expect(derivedNameOf({ metadata: { generateName: 'm'.repeat(80), annotations } })).toHaveLength(63);
  });

  test("Helm's hooks go by weight and name, and Argo CD's put a ServiceAccount before its Job", () => {
    const order = (tool: string) =>
      inRunOrder([
        { apiVersion: 'v1', kind: 'ServiceAccount', name: 'migrator', hook: { tool, weight: 0 } },
        { apiVersion: 'batch/v1', kind: 'Job', name: 'migrate', hook: { tool, weight: 0 } },
        { apiVersion: 'batch/v1', kind: 'Job', name: 'z', hook: { tool, weight: -1 } },
      ] as never).map(({ name }) => name);
    expect(order('helm')).toEqual(['z', 'migrate', 'migrator']);
    expect(order('argo')).toEqual(['z', 'migrator', 'migrate']);
  });
});

// What the soak of rollouts applies. A release is the content of one apply, and every object of it has its name:
//
//   pre hooks             wave 0                          wave 1    post hooks
//   migrate ─▶ smoke  ─▶  settings, only-release-7, db ─▶ web   ─▶  notify ─▶ smoke  ─▶ prune only-release-6
//
// `migrate` is deleted by its policy, `notify` as by its time to live, and `smoke` only before it is created again.
import { DAY, SECOND } from '../../../lib/common/time.ts';
import type { Body } from '../objects.ts';

export const CLUSTERS = ['canary', 'prod'] as const;
export type ClusterName = (typeof CLUSTERS)[number];

export const REGIONS = { canary: 'north', prod: 'south' };
export const BY_HAND = 'by-hand';

/** The object that fails, and where and how. */
export const FLAWS = {
  'a pre hook fails': { cluster: 'canary', name: 'migrate', how: 'fails' },
  'wave 0 fails': { cluster: 'canary', name: 'db', how: 'fails' },
  'wave 1 is never ready': { cluster: 'canary', name: 'web', how: 'hangs' },
  'a post hook fails': { cluster: 'canary', name: 'notify', how: 'fails' },
  'it fails during its soak': { cluster: 'canary', name: 'db', how: 'fails later' },
  'it fails only in prod': { cluster: 'prod', name: 'web', how: 'fails' },
} as const;
export type Flaw = keyof typeof FLAWS;

export interface Wish {
  flaw?: Flaw | undefined;
  /** It is applied without `--rollout`, and has no hooks. */
  isPlain?: boolean;
  manual?: boolean;
  rollsBack?: boolean;
  soakMs?: number;
}

export interface Release extends Wish {
  /** Such as `release-7`. */
  name: string;
  /** When `promote` was first sent. */
  promotedAt?: number;
}

export const HOOKS = { pre: ['migrate', 'smoke'], post: ['notify', 'smoke'] } as const;

export const PATHS = {
  configmaps: (namespace: string) => `/api/v1/namespaces/${namespace}/configmaps`,
  deployments: (namespace: string) => `/apis/apps/v1/namespaces/${namespace}/deployments`,
  jobs: (namespace: string) => `/apis/batch/v1/namespaces/${namespace}/jobs`,
};

export function manifestsOf({ name: release, isPlain }: Release): Body[] {
  const containers = [{ name: 'app', image: release }];
  const configMap = (name: string): Body => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name },
    data: { release, region: '${cluster.values.region}' },
  });
  const deployment = (name: string, wave: string): Body => ({
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, annotations: { 'tidemark.dev/wave': wave } },
    spec: {
      selector: { matchLabels: { app: name } },
      template: { metadata: { labels: { app: name } }, spec: { containers } },
    },
  });
  const job = (name: string, phases: string[], policy: string, spec = {}): Body => ({
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: {
      name,
      annotations: {
        'helm.sh/hook': phases.map((phase) => `${phase}-install,${phase}-upgrade`).join(),
        'helm.sh/hook-delete-policy': policy,
      },
    },
    spec: { template: { spec: { containers, restartPolicy: 'Never' } }, ...spec },
  });
  const hooks = [
    job('migrate', ['pre'], 'before-hook-creation,hook-succeeded'),
    job('smoke', ['pre', 'post'], 'before-hook-creation'),
    job('notify', ['post'], 'before-hook-creation', { ttlSecondsAfterFinished: 0 }),
  ];
  const objects = [configMap('settings'), configMap(`only-${release}`), deployment('db', '0'), deployment('web', '1')];
  return isPlain ? objects : [...objects, ...hooks];
}

export function optionsOf({ isPlain, flaw, manual, rollsBack, soakMs }: Release): object {
  const how = flaw && FLAWS[flaw].how;
  // Only a release that must fail may meet a timeout, or a slow machine would decide what happens.
  const rollout = {
    stages: ['env=canary'],
    healthTimeoutMs: how === 'hangs' ? 5 * SECOND : 30 * DAY,
    soakMs: how === 'fails later' ? 30 * DAY : soakMs,
    manual,
    rollbackOnFailure: rollsBack,
  };
  return { prune: true, substitute: true, ...(!isPlain && { rollout }) };
}

export function releaseOf(object: Body): string | undefined {
  return object?.data?.release ?? object?.spec?.template?.spec.containers[0].image;
}

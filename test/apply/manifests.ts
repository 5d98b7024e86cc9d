import { unique, type Loose } from './subject.ts';

export const CONTAINER = '/spec/template/spec/containers/0';

export function deployment({ container = {}, pod = {}, spec = {}, metadata = {} }: Loose = {}): Loose {
  const labels = { app: 'web' };
  const containers = [{ name: 'web', image: 'web:1', ...container }];
  const template = { metadata: { labels }, spec: { containers, ...pod } };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata,
    spec: { selector: { matchLabels: labels }, template, ...spec },
  };
}

export const containerOf = (workload: Loose) => workload.spec.template.spec.containers[0];
export const names = (list: Loose[]) => list.map(({ name }) => name);
export const env = (...variables: string[]) => variables.map((name) => ({ name, value: name.toLowerCase() }));

export const configMap = (data: Loose, metadata = {}): Loose => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata,
  data,
});
export const secret = (stringData: Loose, rest = {}): Loose => ({
  apiVersion: 'v1',
  kind: 'Secret',
  stringData,
  ...rest,
});
export const service = (spec: Loose): Loose => ({
  apiVersion: 'v1',
  kind: 'Service',
  spec: { ports: [{ name: 'http', port: 80 }], ...spec },
});

export const rule = (resource: string, ...verbs: string[]) => ({ apiGroups: [''], resources: [resource], verbs });
export const role = (...rules: Loose[]): Loose => ({ apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role', rules });

export function job(image: string, spec = {}): Loose {
  const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'run', image }] } };
  return { apiVersion: 'batch/v1', kind: 'Job', spec: { template, ...spec } };
}

export const FREE_FORM = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };

/** A CRD in a group of its own, and a maker of its objects. */
export function customKind(spec: Loose, group = `${unique('g')}.example.com`) {
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec } } };
  const definition: Loose = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `widgets.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind: 'Widget', plural: 'widgets' },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  };
  return {
    group,
    definition,
    widget: (value: Loose): Loose => ({ apiVersion: `${group}/v1`, kind: 'Widget', spec: value }),
  };
}

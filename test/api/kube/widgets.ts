import type { TestCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';

export const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

const anything = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
const properties = { color: { type: 'string' }, size: { type: 'integer' }, shiny: { type: 'boolean' } };

export function widgetVersion(name: string, extra: object = {}) {
  return {
    name,
    served: true,
    storage: name === 'v1',
    schema: { openAPIV3Schema: { ...anything, properties: { spec: { ...anything, properties } } } },
    selectableFields: Object.keys(properties).map((field) => ({ jsonPath: `.spec.${field}` })),
    ...extra,
  };
}

/** Whether the server kept the selectable fields of this installed CRD. Before 1.31 it drops them by default. */
export async function hasSelectableFields(cluster: TestCluster, plural: string): Promise<boolean> {
  return 'selectableFields' in (await cluster.ok('GET', `${CRDS}/${plural}.example.com`)).spec.versions[0];
}

/** A CRD at `example.com/v1`. `extra` goes into its version. */
export async function installWidgets(cluster: TestCluster, kind = 'Widget', extra: object = {}) {
  const plural = `${kind.toLowerCase()}s`;
  await cluster.ok('POST', CRDS, {
    metadata: { name: `${plural}.example.com` },
    spec: {
      group: 'example.com',
      scope: 'Namespaced',
      names: { kind, plural, listKind: `${kind}Collection` },
      versions: [widgetVersion('v1', extra)],
    },
  });
  await eventually(async () => {
    await cluster.ok('GET', `/apis/example.com/v1/${plural}`);
    const { resources } = await cluster.ok('GET', '/apis/example.com/v1');
    if (!resources.some(({ name }) => name === plural)) throw new Error(`${plural} is not in discovery yet`);
  });
}

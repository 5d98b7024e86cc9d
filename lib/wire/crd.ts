import * as v from 'valibot';
import { validate } from '../common/validate.ts';
import { listIn, textIn, type Json } from '../kube/json.ts';
import type { Resource } from '../kube/resource.ts';
import { VersionSchema, type Version } from '../kube/version.ts';
import { CrdIdSchema, CustomResourceSchema, type CrdId, type ApiResource } from './messages.ts';

export const CRDS = { group: 'apiextensions.k8s.io', version: 'v1', name: 'customresourcedefinitions' };

export function crdNameOf({ name, group }: Resource): string {
  return `${name}.${group}`;
}

export interface CrdState extends CrdId {
  name: string;
  version: Version;
}

const Crd = v.object({
  metadata: v.object({ ...CrdIdSchema.entries, name: v.string(), resourceVersion: VersionSchema }),
});

export function crdStateOf(crd: Json): CrdState {
  const { resourceVersion: version, ...rest } = validate(Crd, crd, 'a CRD').metadata;
  return { ...rest, version };
}

export function isSameCrd(a: CrdId | undefined, b: CrdId | undefined): boolean {
  return a?.uid === b?.uid && a?.generation === b?.generation;
}

/** Returns what a CRD declares for one of its versions, or undefined if it has no such version. */
export function customResourceIn(crd: Json, version: string): ApiResource['custom'] {
  const served = listIn(crd, 'spec', 'versions').find((entry) => textIn(entry, 'name') === version);
  if (served === undefined) return undefined;
  return v.parse(CustomResourceSchema, {
    columns: listIn(served, 'additionalPrinterColumns'),
    selectableFields: listIn(served, 'selectableFields').map((field) => textIn(field, 'jsonPath')),
    listKind: textIn(crd, 'spec', 'names', 'listKind'),
  });
}

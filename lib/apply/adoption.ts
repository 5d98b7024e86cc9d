import { StatusError } from '../common/errors.ts';
import { getIn, isObject, listIn, parseJson, textIn, type Json, type JsonObject } from '../kube/json.ts';
import { fieldsOf, union, type Applied } from '../patch/applied.ts';
import { othersAt, fieldsIn, rootField, type ManagedFieldsEntry, type Field } from '../patch/field.ts';
import { isController } from '../patch/managers.ts';
import { isLastApplied, prepare } from '../patch/prepare.ts';
import type { Schema } from '../patch/schema.ts';

/** The label `app.kubernetes.io/managed-by` is no mark: `helm template` prints it too. */
const MARKS = [
  { tool: 'Flux', section: 'labels', key: 'kustomize.toolkit.fluxcd.io/name' },
  { tool: 'Flux', section: 'labels', key: 'helm.toolkit.fluxcd.io/name' },
  { tool: 'Argo CD', section: 'annotations', key: 'argocd.argoproj.io/tracking-id' },
  { tool: 'Argo CD', section: 'labels', key: 'argocd.argoproj.io/instance' },
  { tool: 'Helm', section: 'annotations', key: 'meta.helm.sh/release-name' },
];

/** The tool that manages an object, and how that shows. Marks that `own` has too are of our making. */
export function managingTool(
  live: JsonObject,
  own: JsonObject | undefined,
): { tool: string; sign: string } | undefined {
  const mark = MARKS.find(
    ({ section, key }) => getIn(live, 'metadata', section, key) && !getIn(own, 'metadata', section, key),
  );
  if (mark) return { tool: mark.tool, sign: `it has ${mark.key} in its ${mark.section}` };
  // By default Argo CD 2 marks its objects with a label that charts use as well.
  const manager = managersOf(live).find((name) => /^argocd-(application-)?controller$/.test(name));
  return manager === undefined ? undefined : { tool: 'Argo CD', sign: `${manager} wrote it` };
}

/** Tools that send a whole object, and so come to own its defaults. */
const CREATORS = /^(kubectl-(client-side-apply|create|run|expose|replace)|helm.*|argocd.*|before-first-apply)$/;

export function predecessorsOf(live: JsonObject): string[] {
  return managersOf(live).filter((manager) => CREATORS.test(manager));
}

function managersOf(live: JsonObject): string[] {
  return [...new Set(listIn(live, 'metadata', 'managedFields').flatMap((entry) => textIn(entry, 'manager') ?? []))];
}

/** What `kubectl apply` and its like last applied. With `annotationToo`, the merge removes their record of it as well. */
export function inheritedFields(live: JsonObject, shape: Schema, annotationToo: boolean): Applied {
  const annotations = getIn(live, 'metadata', 'annotations');
  let fields = fieldsOf(appliedServerSide(live, shape), shape);
  for (const [key, text] of isObject(annotations) ? Object.entries(annotations) : []) {
    const manifest = isLastApplied(key) && typeof text === 'string' ? readManifest(text) : undefined;
    if (manifest === undefined) continue;
    fields = union(fields, fieldsOf(manifest, shape));
    if (annotationToo) fields = union(fields, fieldsOf({ metadata: { annotations: { [key]: '' } } }, shape));
  }
  return fields;
}

const isKubectlApply = ({ manager, applies }: ManagedFieldsEntry): boolean => applies && manager === 'kubectl';

/** `kubectl apply --server-side` leaves no annotation, so its manifest is rebuilt from what it owns. */
function appliedServerSide(live: JsonObject, shape: Schema): JsonObject {
  const owned = ownedByKubectl(rootField(live, shape, {}), live);
  if (!isObject(owned)) return {};
  return prepare({ ...owned, apiVersion: live.apiVersion ?? null, kind: live.kind ?? null }, 'keep');
}

function ownedByKubectl(place: Field, value: Json): Json | undefined {
  if (!place.owners.some(isKubectlApply)) return undefined;
  const granular = Array.isArray(value) ? place.shape.keys !== undefined : isObject(value) && !place.shape.atomic;
  // A value or an element that another manager has applied too would stay if kubectl dropped it.
  const shared = othersAt(place).some((owner) => owner.applies && !isKubectlApply(owner));
  const list = place.path.at(-1)?.list;
  if (shared && (!granular || list)) return undefined;
  if (!granular) return value;
  const parts = fieldsIn(place, value).flatMap(([inner, member]): [string, Json][] => {
    const key = String(inner.path.at(-1)?.at);
    const part = list?.keys?.includes(key) ? member : ownedByKubectl(inner, member);
    return part === undefined ? [] : [[key, part]];
  });
  return Array.isArray(value) ? parts.map(([, part]) => part) : Object.fromEntries(parts);
}

/**
 * Who added a key to an atomic map, if the key is to stay. managedFields names only the map's last writer.
 * A controller's key stays, and so does any that is there at adoption. To an observer, a person's edit is drift.
 */
export function adderOf(place: Field, stage: 'adopting' | 'observing' | 'managing'): string | undefined {
  const writer = othersAt(place).at(-1)?.manager;
  if (writer === undefined) return stage !== 'managing' && place.owners.length === 0 ? 'unknown' : undefined;
  const found = stage === 'adopting' || (stage === 'observing' && CREATORS.test(writer));
  return found || isController(writer) ? writer : undefined;
}

function readManifest(text: string): JsonObject | undefined {
  try {
    const manifest = parseJson(text);
    return isObject(manifest) ? prepare(manifest) : undefined;
  } catch (error) {
    if (error instanceof StatusError) return undefined;
    throw error;
  }
}

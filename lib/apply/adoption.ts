import { StatusError } from '../common/errors.ts';
import { getIn, isObject, listIn, parseJson, textIn, type Json, type JsonObject } from '../kube/json.ts';
import { fieldsOf, union, type Applied } from '../patch/applied.ts';
import { fieldsIn, othersAt, rootField, type Field, type ManagedFieldsEntry } from '../patch/field.ts';
import { isController } from '../patch/managers.ts';
import { isLastApplied, prepare } from '../patch/prepare.ts';
import type { Schema } from '../patch/schema.ts';

/**
 * The labels and annotations by which other tools mark their objects. `app.kubernetes.io/managed-by` is not among them,
 * since `helm template` prints it too.
 */
const MARKS = [
  { tool: 'Flux', section: 'labels', key: 'kustomize.toolkit.fluxcd.io/name' },
  { tool: 'Flux', section: 'labels', key: 'helm.toolkit.fluxcd.io/name' },
  { tool: 'Argo CD', section: 'annotations', key: 'argocd.argoproj.io/tracking-id' },
  { tool: 'Argo CD', section: 'labels', key: 'argocd.argoproj.io/instance' },
  { tool: 'Helm', section: 'annotations', key: 'meta.helm.sh/release-name' },
];

/** The tool that manages an object, and the sign of it. A mark that our `own` manifest has too does not count. */
export function managingTool(
  live: JsonObject,
  own: JsonObject | undefined,
): { tool: string; sign: string } | undefined {
  const mark = MARKS.find(
    ({ section, key }) => getIn(live, 'metadata', section, key) && !getIn(own, 'metadata', section, key),
  );
  if (mark) return { tool: mark.tool, sign: `it has ${mark.key} in its ${mark.section}` };
  // Argo CD 2 marks its objects with a label that charts use as well, so its field manager is the only sure sign.
  const manager = managersOf(live).find((name) => /^argocd-(application-)?controller$/.test(name));
  return manager === undefined ? undefined : { tool: 'Argo CD', sign: `${manager} wrote it` };
}

/** These tools send a whole object, so managedFields also credits them with the defaults that the server filled in. */
const CREATORS = /^(kubectl-(client-side-apply|create|run|expose|replace)|helm.*|argocd.*|before-first-apply)$/;

export function predecessorsOf(live: JsonObject): string[] {
  return managersOf(live).filter((manager) => CREATORS.test(manager));
}

function managersOf(live: JsonObject): string[] {
  return [...new Set(listIn(live, 'metadata', 'managedFields').flatMap((entry) => textIn(entry, 'manager') ?? []))];
}

/**
 * The fields that `kubectl apply` or a tool like it last applied. With `annotationToo`, that tool's last-applied
 * annotation is among them, so that adopting the object removes it.
 */
export function inheritedFields(live: JsonObject, schema: Schema, annotationToo: boolean): Applied {
  const annotations = getIn(live, 'metadata', 'annotations');
  let fields = fieldsOf(appliedServerSide(live, schema), schema);
  for (const [key, text] of isObject(annotations) ? Object.entries(annotations) : []) {
    const manifest = isLastApplied(key) && typeof text === 'string' ? readManifest(text) : undefined;
    if (manifest === undefined) continue;
    fields = union(fields, fieldsOf(manifest, schema));
    if (annotationToo) fields = union(fields, fieldsOf({ metadata: { annotations: { [key]: '' } } }, schema));
  }
  return fields;
}

const isKubectlApply = ({ manager, applies }: ManagedFieldsEntry): boolean => applies && manager === 'kubectl';

/** `kubectl apply --server-side` leaves no annotation, so its manifest is rebuilt from what it owns. */
function appliedServerSide(live: JsonObject, schema: Schema): JsonObject {
  const owned = ownedByKubectl(rootField(live, schema, {}), live);
  if (!isObject(owned)) return {};
  return prepare({ ...owned, apiVersion: live.apiVersion ?? null, kind: live.kind ?? null }, 'keep');
}

function ownedByKubectl(field: Field, value: Json): Json | undefined {
  if (!field.owners.some(isKubectlApply)) return undefined;
  const granular = Array.isArray(value) ? field.schema.keys !== undefined : isObject(value) && !field.schema.atomic;
  // A value or an element that another manager has applied too would stay if kubectl dropped it.
  const shared = othersAt(field).some((owner) => owner.applies && !isKubectlApply(owner));
  const list = field.path.at(-1)?.list;
  if (shared && (!granular || list)) return undefined;
  if (!granular) return value;
  const parts = fieldsIn(field, value).flatMap(([inner, member]): [string, Json][] => {
    const key = String(inner.path.at(-1)?.at);
    const part = list?.keys?.includes(key) ? member : ownedByKubectl(inner, member);
    return part === undefined ? [] : [[key, part]];
  });
  return Array.isArray(value) ? parts.map(([, part]) => part) : Object.fromEntries(parts);
}

/**
 * Who added a key to an atomic map, if the key is to stay. managedFields names only the last writer of the whole map.
 * A controller's key always stays, and so does any key that is there when the object is adopted. A key that a person
 * adds later is drift.
 */
export function adderOf(field: Field, stage: 'adopting' | 'observing' | 'managing'): string | undefined {
  const writer = othersAt(field).at(-1)?.manager;
  if (writer === undefined) return stage !== 'managing' && field.owners.length === 0 ? 'unknown' : undefined;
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

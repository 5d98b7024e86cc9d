import { isObject, listIn, textIn, type Json } from './json.ts';

/** Maps each field of a pod spec that refers to another object to that object's kind and the path to its name. */
const REFERENCES = new Map<string, [kind: string, ...path: string[]][]>([
  ['configMap', [['ConfigMap', 'name']]],
  ['configMapRef', [['ConfigMap', 'name']]],
  ['configMapKeyRef', [['ConfigMap', 'name']]],
  [
    'secret',
    [
      ['Secret', 'secretName'],
      ['Secret', 'name'],
    ],
  ],
  ['secretRef', [['Secret', 'name']]],
  ['secretKeyRef', [['Secret', 'name']]],
  ['serviceAccountName', [['ServiceAccount']]],
  ['persistentVolumeClaim', [['PersistentVolumeClaim', 'claimName']]],
]);

export const REFERABLE_KINDS = ['ConfigMap', 'Secret', 'ServiceAccount', 'PersistentVolumeClaim'];

/** Returns the objects that any pod spec inside `value` refers to, each as `Kind name`. */
export function referencesOf(value: Json | undefined): string[] {
  if (Array.isArray(value)) return value.flatMap(referencesOf);
  if (!isObject(value)) return [];
  const pullSecrets = listIn(value, 'imagePullSecrets').map((one) => `Secret ${textIn(one, 'name')}`);
  const others = Object.entries(value).flatMap(([field, member]) => [
    ...(REFERENCES.get(field) ?? []).flatMap(([kind, ...path]) => {
      const name = textIn(member, ...path);
      return name === undefined ? [] : `${kind} ${name}`;
    }),
    ...referencesOf(member),
  ]);
  return [...pullSecrets, ...others];
}

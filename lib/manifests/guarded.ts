import { CRD, kindId, type Typed } from './manifests.ts';

/** Deleting one of these deletes data or other objects with it, so pruning needs consent for each kind. */
export const GUARDED_KINDS = [
  'Namespace',
  'CustomResourceDefinition',
  'PersistentVolumeClaim',
  'PersistentVolume',
  'VolumeSnapshot',
  'VolumeSnapshotContent',
] as const;
export type GuardedKind = (typeof GUARDED_KINDS)[number];

const KIND_IDS: Record<GuardedKind, string> = {
  Namespace: 'Namespace',
  CustomResourceDefinition: CRD,
  PersistentVolumeClaim: 'PersistentVolumeClaim',
  PersistentVolume: 'PersistentVolume',
  VolumeSnapshot: 'snapshot.storage.k8s.io/VolumeSnapshot',
  VolumeSnapshotContent: 'snapshot.storage.k8s.io/VolumeSnapshotContent',
};

const SHORT_NAMES: Record<GuardedKind, string[]> = {
  Namespace: ['ns'],
  CustomResourceDefinition: ['crd', 'crds'],
  PersistentVolumeClaim: ['pvc'],
  PersistentVolume: ['pv'],
  VolumeSnapshot: ['vs'],
  VolumeSnapshotContent: ['vsc', 'vscs'],
};

/** Accepts the names that kubectl does, such as `pvc`, `namespaces` and `volumesnapshots.snapshot.storage.k8s.io`. */
export function guardedKindNamed(text: string): GuardedKind | undefined {
  return GUARDED_KINDS.find((kind) => {
    const group = KIND_IDS[kind].split('/').at(-2);
    const names = [kind.toLowerCase(), `${kind.toLowerCase()}s`, ...SHORT_NAMES[kind]];
    return names.some((name) => [name, group ? `${name}.${group}` : name].includes(text.toLowerCase()));
  });
}

/** Returns the object's kind if it is guarded and `--allow-delete` does not name it. */
export function missingConsent(object: Typed, allowDelete: readonly GuardedKind[]): GuardedKind | undefined {
  return GUARDED_KINDS.find((kind) => KIND_IDS[kind] === kindId(object) && !allowDelete.includes(kind));
}

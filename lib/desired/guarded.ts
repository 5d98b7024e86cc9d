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

/** What `--allow-delete` must still name before an object of this kind may be deleted. */
export function missingConsent(object: Typed, allowDelete: readonly GuardedKind[]): GuardedKind | undefined {
  return GUARDED_KINDS.find((kind) => KIND_IDS[kind] === kindId(object) && !allowDelete.includes(kind));
}

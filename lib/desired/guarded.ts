/** Deleting one of these deletes data or other objects with it, so pruning needs consent for each kind. */
export const GUARDED_KINDS = ['Namespace', 'CustomResourceDefinition', 'PersistentVolumeClaim'] as const;

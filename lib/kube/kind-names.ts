import { findResource, type Resource } from './resource.ts';

/**
 * Resolves a name as kubectl takes it to a kind: `deploy` and `deployments.apps` both give `Deployment`. Text that is
 * already a kind, or that names no resource, is returned unchanged.
 */
export function kindNamed(resources: readonly Resource[], text: string): string {
  if (resources.some(({ kind }) => kind.toLowerCase() === text.toLowerCase())) return text;
  return findResource(resources, text)?.kind ?? text;
}

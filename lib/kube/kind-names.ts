import { findResource, type Resource } from './resource.ts';

/**
 * The kind that a user means, where kinds are compared by name: `deploy` and `deployments.apps` are `Deployment`.
 * Text that is a kind already, or that names no resource, stays as it is.
 */
export function kindNamed(resources: readonly Resource[], text: string): string {
  if (resources.some(({ kind }) => kind.toLowerCase() === text.toLowerCase())) return text;
  return findResource(resources, text)?.kind ?? text;
}

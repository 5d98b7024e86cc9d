import type { TestCluster } from './cluster.ts';

/** Compares by number, so 1.31.4 is at least 1.9 and 1.31. */
export const atLeast = (version: string, least: string) => version.localeCompare(least, 'en', { numeric: true }) >= 0;

/** What the API server says that it is, such as `1.31.4`. */
export async function serverVersion(cluster: TestCluster): Promise<string> {
  return (await cluster.ok('GET', '/version')).gitVersion.slice(1);
}

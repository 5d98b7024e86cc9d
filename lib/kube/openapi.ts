import { getJson, type KubeClient } from './client.ts';
import { getIn, isObject, printJson, textIn } from './json.ts';
import { groupVersionPath, type Resource } from './resource.ts';

/** What a cluster publishes for one group version. */
export interface PublishedSchemas {
  /** The API server's version, such as `v1.34.3`. */
  gitVersion: string;
  /** The OpenAPI v3 document's `components.schemas`, as JSON. */
  schemas: string;
}

export async function fetchSchemas(
  client: KubeClient,
  at: Pick<Resource, 'group' | 'version'>,
): Promise<PublishedSchemas> {
  const path = `/openapi/v3${groupVersionPath(at)}`;
  const [version, document] = await Promise.all([getJson(client, { path: '/version' }), getJson(client, { path })]);
  const schemas = getIn(document, 'components', 'schemas');
  if (!isObject(schemas)) throw new Error(`${path} holds no schemas`);
  return { gitVersion: textIn(version, 'gitVersion') ?? '', schemas: printJson(schemas) };
}

import { ApiClient, route } from '../../lib/cli/api-client.ts';
import { uploadManifests, type BundleFlags } from '../../lib/cli/bundles/upload.ts';
import type { ClientConfig } from '../../lib/cli/config.ts';
import type { JsonObject } from '../../lib/kube/json.ts';

/** `tidemark apply` without a process of its own, for tests that need many bundles. It does not wait. */
export async function applyQuickly(
  { endpoint, token, ca }: ClientConfig,
  bundle: string,
  objects: JsonObject[],
  flags: Partial<BundleFlags> = {},
): Promise<void> {
  const api = new ApiClient({ endpoint, token, ca });
  const manifests = objects.map((object, i) => ({ object, source: `test:${i}` }));
  const request = await uploadManifests(api, bundle, manifests, { timeout: 0, ...flags });
  await api.send('POST', route`/v1/bundles/${bundle}/revisions`, request);
}

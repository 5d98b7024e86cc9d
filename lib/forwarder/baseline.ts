import type { KubeClient } from '../kube/client.ts';
import type { Json } from '../kube/json.ts';
import { listPages } from '../kube/list.ts';
import { apiVersionOf, resourceId, resourcePath, type Resource } from '../kube/resource.ts';
import { isBefore, type Version } from '../kube/version.ts';
import type { Capture } from '../wire/capture.ts';
import { crdStateOf, customResourceIn, isSameCrd } from '../wire/crd.ts';
import { compareKeys, cutPages, type Entry } from '../wire/entries.ts';
import type { PageRef, ApiResource } from '../wire/messages.ts';
import { makeIndex, makePage } from '../wire/pages.ts';
import type { StreamPosition } from '../wire/positions.ts';
import { Unrecordable } from './continuity.ts';
import { CrdChanged, readCrd } from './crd-changes.ts';
import type { Outbox } from './outbox.ts';

export interface BaselineSource {
  client: KubeClient;
  resource: Resource;
  /** A custom resource's CRD, as it was read before the list. */
  crd: Json | undefined;
  /** The list must be later than this version, at which history is known to be wrong. */
  after: Version | undefined;
  capture: Capture;
  now: () => number;
  signal: AbortSignal;
}

/**
 * Lists a resource and sends it page by page. The index is sent last, and the pages are never served without it.
 * `onVersion` is called at the first page, with the position from which the stream's watch must start.
 */
export async function sendBaseline(
  outbox: Outbox,
  source: BaselineSource,
  onVersion: (position: StreamPosition) => void,
): Promise<void> {
  const { client, resource, capture, signal } = source;
  const id = resourceId(resource);
  const apiResource = describeResource(source);
  const pages: PageRef[] = [];
  let [version, time] = ['', 0];
  for await (const listed of listPages(client, { path: resourcePath(resource), signal })) {
    const entries = listed.items.map((item) => ({ ...capture(item), unindexedVersions: [] }));
    checkVersions(listed.version, entries, source.after);
    if (version === '') {
      [version, time] = [listed.version, source.now()];
      const apiVersion = apiVersionOf(resource);
      onVersion({ resource: id, apiVersion, end: version, version, time, baseline: version, crd: apiResource.crd });
    }
    for (const pageEntries of cutPages(entries.sort((a, b) => compareKeys(a.key, b.key)))) {
      const { page, blob } = await makePage(version, pageEntries);
      if (listed.version !== version || compareKeys(page.first, pages.at(-1)?.last ?? '') <= 0) {
        throw new Error('the pages of its list are not one ordered whole');
      }
      await outbox.sendParts(id, blob);
      pages.push(page);
    }
  }
  const crd = await readCrd(client, resource, signal);
  if (!isSameCrd(apiResource.crd, crd === undefined ? undefined : crdStateOf(crd))) {
    throw new CrdChanged('its CRD changed while it was being listed');
  }
  await outbox.send({
    type: 'baseline',
    ...(await outbox.carry(id, makeIndex(version, pages))),
    version,
    time,
    shape: apiResource, // The released format has this name for it.
  });
}

function checkVersions(version: Version, entries: readonly Entry[], after: Version | undefined): void {
  const later = entries.find((entry) => isBefore(version, entry.version));
  if (later !== undefined) throw new Unrecordable(`a list at ${version} holds an object at ${later.version}`);
  if (after !== undefined && !isBefore(after, version))
    throw new Unrecordable(`it changed, but its list is at ${version}`);
}

function describeResource({ resource, crd }: BaselineSource): ApiResource {
  if (crd === undefined) return resource;
  const { uid, generation } = crdStateOf(crd);
  const custom = customResourceIn(crd, resource.version) ?? { columns: [], selectableFields: [] };
  return { ...resource, crd: { uid, generation }, custom };
}

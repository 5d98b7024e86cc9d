import type { KubeClient } from '../kube/client.ts';
import { listMetadata, type ListPage } from '../kube/list.ts';
import { isBefore, versionBefore, type Version } from '../kube/version.ts';

/** Compares two lists of one resource, to find out what a silent watch cannot tell. */
export class ProgressProbe {
  readonly #list: (query: Record<string, string>) => Promise<ListPage>;

  constructor(client: KubeClient, path: string, signal: AbortSignal) {
    this.#list = (query) => listMetadata(client, path, query, signal);
  }

  /**
   * Stands in for bookmarks, which some resources, such as Events, never get. Returns the current version if a list now
   * equals a list at `version`. An object may still have been created and deleted in between, so the caller must also
   * see a watch stay silent. Without this, the stream's version would fall behind until etcd compacted it, which would
   * cause a gap.
   */
  async unchangedUpTo(version: Version): Promise<Version | undefined> {
    const now = await this.#list({ limit: '500' });
    if (now.next !== undefined || !isBefore(version, now.version)) return undefined;
    const then = await this.#exactly(version, 500);
    return then.next === undefined && Buffer.concat(then.items).equals(Buffer.concat(now.items))
      ? now.version
      : undefined;
  }

  /** Counts the objects that were deleted at `version`. */
  async deletionsAt(version: Version): Promise<number> {
    const countAt = async (at: Version): Promise<number> => {
      const { items, remaining = 0 } = await this.#exactly(at, 1);
      return items.length + remaining;
    };
    return (await countAt(versionBefore(version))) - (await countAt(version));
  }

  #exactly(version: Version, limit: number): Promise<ListPage> {
    return this.#list({ resourceVersion: version, resourceVersionMatch: 'Exact', limit: String(limit) });
  }
}

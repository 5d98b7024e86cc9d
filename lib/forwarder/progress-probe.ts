// What a watch cannot say about its own silence, two lists can.
import type { KubeClient } from '../kube/client.ts';
import { listMetadata, type ListPage } from '../kube/list.ts';
import { isBefore, versionBefore, type Version } from '../kube/version.ts';

/** Asks the server about one resource. */
export class ProgressProbe {
  readonly #list: (query: Record<string, string>) => Promise<ListPage>;

  constructor(client: KubeClient, path: string, signal: AbortSignal) {
    this.#list = (query) => listMetadata(client, path, query, signal);
  }

  /**
   * For a stream that gets no bookmarks, as Events do not: the cluster's present version, if a list there is the same
   * as one at `version`. That rules out all but an object that came and went, which a silent watch then rules out too.
   * Without this, the stream's version would trail until etcd compacts it away, and that would be a gap.
   */
  async unchangedUpTo(version: Version): Promise<Version | undefined> {
    const now = await this.#list({ limit: '500' });
    if (now.next !== undefined || !isBefore(version, now.version)) return undefined;
    const then = await this.#exactly(version, 500);
    return then.next === undefined && Buffer.concat(then.items).equals(Buffer.concat(now.items))
      ? now.version
      : undefined;
  }

  /** How many objects went at `version`. */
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

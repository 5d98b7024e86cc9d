import { padVersion, type Version } from '../../kube/version.ts';
import { putBlob } from '../../store/blobs.ts';
import type { Table } from '../../store/table.ts';
import { blobOf } from '../../wire/blob.ts';
import type { PageRef } from '../../wire/messages.ts';
import { putInBucket } from '../model/bucket.ts';
import { streamName, type StreamId } from '../model/keys.ts';
import type { StoredPage } from '../model/snapshots.ts';

/** A larger pack would save few PUTs, and more would have to be copied when one of its pages changes. */
const PACK_BYTES = 2 ** 20;

/**
 * Stores the new pages of one snapshot. S3 charges for each PUT whatever its size, so pages are laid end to end in
 * packs, and a read asks for a range of one. Pages too small for a pack are blobs in the table, as a baseline's are.
 */
export class Packer {
  readonly #table: Table;
  readonly #id: StreamId;
  readonly #version: string;
  readonly #stored: StoredPage[] = [];
  #waiting: { page: PageRef; stored: Buffer }[] = [];

  constructor(table: Table, id: StreamId, version: Version) {
    this.#table = table;
    this.#id = id;
    this.#version = padVersion(version);
  }

  /** `stored` is the page's compressed bytes. */
  async add({ first, last, count, ref, rawSize }: PageRef, stored: Buffer): Promise<void> {
    // A page that is copied from an older snapshot gets the new version, so that the older one's sweep spares it.
    this.#waiting.push({ page: { first, last, count, rawSize, ref: { ...ref, version: this.#version } }, stored });
    if (this.#waitingBytes() >= PACK_BYTES) await this.#flush();
  }

  /** Stores what is left, and says where each page that was added is. */
  async finish(): Promise<StoredPage[]> {
    await this.#flush();
    return this.#stored;
  }

  #waitingBytes(): number {
    return this.#waiting.reduce((sum, { stored }) => sum + stored.length, 0);
  }

  async #flush(): Promise<void> {
    const { bucket } = this.#table;
    const [pages, isSmall] = [this.#waiting, this.#waitingBytes() < bucket.minBytes];
    this.#waiting = [];
    if (isSmall) {
      for (const { page, stored } of pages) await putBlob(this.#table, streamName(this.#id), { ref: page.ref, stored });
      this.#stored.push(...pages.map(({ page }) => page));
      return;
    }
    const pack = blobOf(this.#version, Buffer.concat(pages.map(({ stored }) => stored)));
    await putInBucket(bucket, 'packs', this.#id, pack);
    let offset = 0;
    for (const { page, stored } of pages) {
      this.#stored.push({ ...page, pack: { ref: pack.ref, offset } });
      offset += stored.length;
    }
  }
}

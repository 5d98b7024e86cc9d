import { randomBytes } from 'node:crypto';
import { mkdir, open, opendir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { codeOf } from '../common/errors.ts';
import type { Bucket, ByteRange } from '../store/bucket.ts';

/** A file costs two flushes to disk, so only pages and the batches of a very busy stream are worth one. */
const FILE_MIN_BYTES = 16 * 2 ** 10;

/** Implements the bucket as files under one folder. */
export class FolderBucket implements Bucket {
  readonly minBytes: number;
  readonly #root: string;

  constructor(root: string, minBytes: number = FILE_MIN_BYTES) {
    this.#root = root;
    this.minBytes = minBytes;
  }

  async get(key: string, range?: ByteRange): Promise<Buffer | undefined> {
    const path = join(this.#root, key);
    return unlessMissing(range === undefined ? readFile(path) : readRange(path, range));
  }

  /** The file is on disk before this returns. Otherwise a power cut could leave an item that points to nothing. */
  async put(key: string, bytes: Buffer): Promise<void> {
    const path = join(this.#root, key);
    const firstMade = await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    // If a crash leaves this file, its name sorts beside the real one, and so retention deletes both.
    const temporary = `${path}-${randomBytes(6).toString('hex')}`;
    await writeFile(temporary, bytes, { mode: 0o600, flush: true });
    await rename(temporary, path);
    const top = dirname(firstMade ?? path);
    for (let folder = dirname(path); folder.length >= top.length; folder = dirname(folder)) {
      await flushFolder(folder);
      if (folder === dirname(folder)) break;
    }
  }

  async *list(folder: string, below?: string, above: string = ''): AsyncGenerator<string> {
    for await (const { name } of (await unlessMissing(opendir(join(this.#root, folder)))) ?? []) {
      if (name > above && (below === undefined || name < below)) yield name;
    }
  }

  async deleteMany(keys: readonly string[]): Promise<void> {
    // One at a time, because the table's reads share Node's few threads for files.
    for (const key of keys) await rm(join(this.#root, key), { force: true });
  }
}

async function readRange(path: string, { offset, length }: ByteRange): Promise<Buffer> {
  const file = await open(path);
  try {
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, offset);
    return buffer.subarray(0, bytesRead);
  } finally {
    await file.close();
  }
}

/** Some network file systems cannot flush a folder. */
async function flushFolder(path: string): Promise<void> {
  const folder = await open(path);
  await folder.sync().catch(() => undefined);
  await folder.close();
}

async function unlessMissing<T>(reading: Promise<T>): Promise<T | undefined> {
  try {
    return await reading;
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

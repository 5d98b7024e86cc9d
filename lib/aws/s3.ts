import {
  DeleteObjectsCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  S3Client,
  type S3ClientConfig,
} from '@aws-sdk/client-s3';
import { S3_MIN_BYTES, type Bucket, type ByteRange } from '../store/bucket.ts';

export function s3Client(settings: S3ClientConfig): S3Client {
  // Every read is checked against the blob's own hash, so the SDK need not check it too.
  return new S3Client({ ...settings, responseChecksumValidation: 'WHEN_REQUIRED' });
}

/** Implements the bucket on S3, or on a server that speaks its protocol. */
export class S3Bucket implements Bucket {
  readonly minBytes = S3_MIN_BYTES;
  readonly #client: S3Client;
  readonly #name: string;

  constructor(client: S3Client, name: string) {
    this.#client = client;
    this.#name = name;
  }

  async get(key: string, range?: ByteRange): Promise<Buffer | undefined> {
    const Range = range && `bytes=${range.offset}-${range.offset + range.length - 1}`;
    try {
      const { Body } = await this.#client.send(new GetObjectCommand({ Bucket: this.#name, Key: key, Range }));
      return Body && Buffer.from(await Body.transformToByteArray());
    } catch (error) {
      if (error instanceof Error && error.name === 'NoSuchKey') return undefined;
      throw error;
    }
  }

  async put(key: string, bytes: Buffer): Promise<void> {
    await this.#client.send(new PutObjectCommand({ Bucket: this.#name, Key: key, Body: bytes }));
  }

  async *list(folder: string, below?: string): AsyncGenerator<string> {
    const Prefix = `${folder}/`;
    let ContinuationToken: string | undefined;
    do {
      const page = await this.#client.send(new ListObjectsV2Command({ Bucket: this.#name, Prefix, ContinuationToken }));
      for (const { Key = '' } of page.Contents ?? []) {
        const name = Key.slice(Prefix.length);
        // S3 lists keys in order, so no later one can be wanted.
        if (below !== undefined && name >= below) return;
        yield name;
      }
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken !== undefined);
  }

  async deleteMany(keys: readonly string[]): Promise<void> {
    if (keys.length === 0) return;
    const Delete = { Objects: keys.map((Key) => ({ Key })), Quiet: true };
    // The call succeeds even if it could delete none of the keys.
    const [failed] = (await this.#client.send(new DeleteObjectsCommand({ Bucket: this.#name, Delete }))).Errors ?? [];
    if (failed !== undefined) throw new Error(`S3 did not delete ${failed.Key}: ${failed.Code}: ${failed.Message}`);
  }
}

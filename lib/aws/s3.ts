import { addAbortSignal, type Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import {
  DeleteObjectsCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  S3Client,
  type ObjectIdentifier,
  type S3ClientConfig,
} from '@aws-sdk/client-s3';
import { SECOND } from '../common/time.ts';
import { S3_MIN_BYTES, type Bucket, type ByteRange } from '../store/bucket.ts';

const MAX_BODY_ATTEMPTS = 3;

export function s3Client(settings: S3ClientConfig): S3Client {
  // Every read is checked against the blob's own hash, so the SDK need not check it too.
  return new S3Client({ ...settings, responseChecksumValidation: 'WHEN_REQUIRED' });
}

/** Implements the bucket on S3, or on a server that speaks its protocol. */
export class S3Bucket implements Bucket {
  readonly minBytes = S3_MIN_BYTES;
  readonly #client: S3Client;
  readonly #name: string;
  readonly #bodyTimeoutMs: number;

  constructor(client: S3Client, name: string, bodyTimeoutMs: number = 5 * SECOND) {
    this.#bodyTimeoutMs = bodyTimeoutMs;
    this.#client = client;
    this.#name = name;
  }

  async get(key: string, range?: ByteRange): Promise<Buffer | undefined> {
    const Range = range && `bytes=${range.offset}-${range.offset + range.length - 1}`;
    const command = new GetObjectCommand({ Bucket: this.#name, Key: key, Range });
    // The SDK's timeout and its retries end when the headers arrive, so the body needs its own.
    for (let attempt = 1; ; attempt++) {
      const reply = await this.#client.send(command).catch(unlessMissing);
      if (reply === undefined) return undefined;
      try {
        return await buffer(addAbortSignal(AbortSignal.timeout(this.#bodyTimeoutMs), reply.Body as Readable));
      } catch (error) {
        if (attempt < MAX_BODY_ATTEMPTS) continue;
        // With the SDK's `$metadata` this counts as transient, so a worker's message is delivered again.
        throw Object.assign(new Error(`S3 did not send all of ${key}`, { cause: error }), {
          $metadata: reply.$metadata,
        });
      }
    }
  }

  async put(key: string, bytes: Buffer): Promise<void> {
    await this.#client.send(new PutObjectCommand({ Bucket: this.#name, Key: key, Body: bytes }));
  }

  async *list(folder: string, below?: string, above?: string): AsyncGenerator<string> {
    const Prefix = `${folder}/`;
    const query = { Bucket: this.#name, Prefix, StartAfter: above && Prefix + above };
    let ContinuationToken: string | undefined;
    do {
      const page = await this.#client.send(new ListObjectsV2Command({ ...query, ContinuationToken }));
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
    const objects = keys.map((Key) => ({ Key }));
    await deleteObjects(this.#client, this.#name, objects);
  }
}

export async function deleteObjects(client: S3Client, name: string, Objects: ObjectIdentifier[]): Promise<void> {
  if (Objects.length === 0) return;
  const command = new DeleteObjectsCommand({ Bucket: name, Delete: { Objects, Quiet: true } });
  // The call succeeds even if it could delete none of the keys.
  const [failed] = (await client.send(command)).Errors ?? [];
  if (failed !== undefined) throw new Error(`S3 did not delete ${failed.Key}: ${failed.Code}: ${failed.Message}`);
}

function unlessMissing(error: unknown): undefined {
  if (error instanceof Error && error.name === 'NoSuchKey') return undefined;
  throw error;
}

/**
 * Holds large immutable bytes beside the table: S3 on AWS, and files in local mode. Bytes are stored here first, and an
 * item of the table then points to them. So what nothing points to is never read, and only costs its storage.
 *
 * A key is `FOLDER/NAME`. Both are made of lower-case letters, digits and hyphens, and a folder may contain slashes.
 */
export interface Bucket {
  /** Fewer bytes than this are cheaper to keep in the table. */
  readonly minBytes: number;
  /** Returns undefined if there is no such key. */
  get(key: string, range?: ByteRange): Promise<Buffer | undefined>;
  /** Stores all the bytes or none. A key is only ever written with the same bytes. */
  put(key: string, bytes: Buffer): Promise<void>;
  /** Yields the names in a folder, in no particular order. The two bounds limit the names, and are not included. */
  list(folder: string, below?: string, above?: string): AsyncGenerator<string>;
  /** Takes at most `MAX_KEYS_PER_DELETE` keys. A key that does not exist is no error. */
  deleteMany(keys: readonly string[]): Promise<void>;
}

export interface ByteRange {
  offset: number;
  length: number;
}

/** This is S3's limit. */
export const MAX_KEYS_PER_DELETE = 1000;

/** To write, keep and delete 4 KB costs about as much in DynamoDB as one PUT and one GET do in S3. */
export const S3_MIN_BYTES = 4096;

import { S3_MIN_BYTES, type Bucket } from '../store/bucket.ts';

/** Gives a bucket that is made on first use. Most invocations need none, and need not wait for S3's client to load. */
export function lazyBucket(load: () => Promise<Bucket>): Bucket {
  return {
    minBytes: S3_MIN_BYTES,
    get: async (key, range) => (await load()).get(key, range),
    put: async (key, bytes) => (await load()).put(key, bytes),
    async *list(...query) {
      yield* (await load()).list(...query);
    },
    deleteMany: async (keys) => (await load()).deleteMany(keys),
  };
}

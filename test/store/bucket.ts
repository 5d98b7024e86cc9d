// What every implementation of the bucket must do. It runs on files here, and on S3's emulator in test/aws.
import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { collect } from '../../lib/common/streams.ts';
import type { Bucket } from '../../lib/store/bucket.ts';

export function testBucket(bucketOf: () => Bucket) {
  const newFolder = () => `packs/${randomBytes(8).toString('hex')}`;

  test('a bucket gives back bytes and ranges of them, and nothing for a key that it does not have', async () => {
    const [bucket, key, bytes] = [bucketOf(), `${newFolder()}/a`, randomBytes(70_000)];
    expect([await bucket.get(key), await bucket.get(key, { offset: 0, length: 1 })]).toEqual([undefined, undefined]);
    await Promise.all([bucket.put(key, bytes), bucket.put(key, bytes)]);
    expect((await bucket.get(key))?.equals(bytes)).toBe(true);
    expect(await bucket.get(key, { offset: 69_990, length: 10 })).toEqual(bytes.subarray(69_990));
    expect(await bucket.get(key, { offset: 5, length: 1 })).toEqual(bytes.subarray(5, 6));
  });

  test('a bucket lists one folder up to a name, and deletes what it is told to', async () => {
    const [bucket, folder] = [bucketOf(), newFolder()];
    const names = async (below?: string) => (await collect(bucket.list(folder, below))).sort();
    expect(await names()).toEqual([]);
    const keys = ['01-a', '02-a', '02-b', '03-a'].map((name) => `${folder}/${name}`);
    for (const key of [...keys, `${folder}0/00-a`]) await bucket.put(key, Buffer.from('x'));
    expect([await names('02'), await names('03')]).toEqual([['01-a'], ['01-a', '02-a', '02-b']]);
    expect((await collect(bucket.list(folder, '03', '02'))).sort()).toEqual(['02-a', '02-b']);
    await bucket.deleteMany([]);
    await bucket.deleteMany([keys[1]!, `${folder}/never-there`]);
    expect(await names()).toEqual(['01-a', '02-b', '03-a']);
  });
}

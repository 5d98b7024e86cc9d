// The adapter and `undelete` on moto. main-job.test.ts has the packaged functions use the bucket.
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pMap from 'p-map';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { CLIENT_SETTINGS } from '../../lib/aws/deployed.ts';
import { S3Bucket, s3Client } from '../../lib/aws/s3.ts';
import { parseRestoreTime, undelete } from '../../lib/aws/undelete.ts';
import { collect } from '../../lib/common/streams.ts';
import { SECOND } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';
import { testBucket } from '../store/bucket.ts';
import { startCloud } from './support/cloud.ts';

const dir = mkdtempSync(join(tmpdir(), 'tidemark-aws-'));
const cloud = await startCloud(dir, 'https://127.0.0.1/', 'Bucket');
const name = cloud.template.values['Bucket']!;
const clientAt = (endpoint: string) => s3Client({ ...CLIENT_SETTINGS, endpoint });
const bucket = new S3Bucket(clientAt(cloud.endpoint), name);
afterAll(async () => {
  await cloud.stop();
  rmSync(dir, { recursive: true, force: true });
});

/** S3's pages have 1,000 keys, and moto is slow to take that many. */
function withSmallPages() {
  const client = clientAt(cloud.endpoint);
  client.middlewareStack.add((next) => (args) => next({ ...args, input: { ...args.input, MaxKeys: 2 } }));
  return client;
}

/** Waits for the next whole second, since S3's times are no finer. */
async function nextSecond() {
  await sleep(SECOND + 5 - (Date.now() % SECOND));
  return Date.now();
}

testBucket(() => bucket);

test('a bucket that does not exist is an error, and not a missing object', async () => {
  await expect(new S3Bucket(clientAt(cloud.endpoint), 'absent').get('a/b')).rejects.toThrow('bucket does not exist');
});

test('a refused deletion is an error although the call succeeds', async () => {
  const refusal = '<DeleteResult><Error><Key>a/b</Key><Code>AccessDenied</Code></Error></DeleteResult>';
  const server = createServer((_request, response) => response.end(refusal));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const faulty = new S3Bucket(clientAt(`http://127.0.0.1:${(server.address() as AddressInfo).port}`), name);
  await expect(faulty.deleteMany(['a/b'])).rejects.toThrow('S3 did not delete a/b: AccessDenied');
});

test('undelete brings back what was deleted since a time and nothing else, wherever a page ends', async () => {
  const keysOf = (...names: string[]) => names.map((one) => `undone/${one}`);
  const put = (...names: string[]) => pMap(keysOf(...names), (key) => bucket.put(key, Buffer.from(key)));
  await put('before', 'both', 'kept', 'once', 'rewritten', 'twice');
  await bucket.deleteMany(keysOf('before', 'both'));
  const since = (await nextSecond()) + 500;
  await sleep(500);
  await bucket.deleteMany(keysOf('both', 'once', 'rewritten', 'twice'));
  await bucket.deleteMany(keysOf('twice'));
  await put('later', 'rewritten');

  const client = withSmallPages();
  expect([await undelete(client, name, since), await undelete(client, name, since)]).toEqual([5, 0]);
  expect(await collect(bucket.list('undone'))).toEqual(['kept', 'later', 'once', 'rewritten', 'twice']);
  expect(String(await bucket.get('undone/twice'))).toBe('undone/twice');
});

test.each([
  ['2026-05-01T09:30:00', 'not a time with a zone'],
  ['2026-05-02T00:00:01Z', 'in the future'],
  ['2026-03-27T23:59:59Z', 'too long ago'],
])('undelete refuses %s', (text, reason) => {
  expect(() => parseRestoreTime(text, Date.parse('2026-05-02T00:00:00Z'))).toThrow(reason);
});

test('a listing goes on from page to page', async () => {
  const names = ['1', '2', '3', '4', '5', '6'];
  for (const one of names) await bucket.put(`many/${one}`, Buffer.from('x'));
  const paged = new S3Bucket(withSmallPages(), name);
  expect([await collect(paged.list('many')), await collect(paged.list('many', '6'))]).toEqual([
    names,
    names.slice(0, 5),
  ]);
});

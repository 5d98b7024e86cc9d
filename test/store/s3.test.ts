import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { S3Bucket, s3Client } from '../../lib/aws/s3.ts';
import { isTransient } from '../../lib/store/errors.ts';

test('a body that stalls or is cut is asked for again, three times at most', async () => {
  const faults = ['stall', 'cut', 'none', 'cut', 'cut', 'cut', 'none'];
  const server = createServer((_request, response) => {
    const fault = faults.shift();
    response.writeHead(200, { 'content-length': 4 }).write('ab', () => fault === 'cut' && response.socket!.end());
    if (fault === 'none') response.end('cd');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const bucket = new S3Bucket(s3Client({ endpoint, forcePathStyle: true }), 'bucket', 1000);

  expect(String(await bucket.get('packs/a/b'))).toBe('abcd');
  const error = await bucket.get('packs/a/b').catch((thrown) => thrown);
  expect([error.message, isTransient(error)]).toEqual(['S3 did not send all of packs/a/b', true]);
  expect(faults).toEqual(['none']);
});

import type { IncomingMessage } from 'node:http';
import { PutBucketVersioningCommand, CreateBucketCommand, S3Client } from '@aws-sdk/client-s3';
import type { Template } from './template.ts';

/** moto's CloudFormation ignores a bucket's versioning. Its other properties change nothing that moto answers. */
export async function createBucket(endpoint: string, { raw, values }: Template) {
  const [client, Bucket] = [new S3Client({ endpoint }), values['Bucket']];
  const { VersioningConfiguration } = raw.Resources.Bucket.Properties;
  await client.send(new CreateBucketCommand({ Bucket }));
  await client.send(new PutBucketVersioningCommand({ Bucket, VersioningConfiguration }));
}

/** Puts a request to S3 in the form of the calls that are JSON. One that is not known here keeps its method and URL. */
export function s3Call({ method, url = '', headers }: IncomingMessage, bytes: Buffer) {
  const { pathname, searchParams: query } = new URL(url, 'http://127.0.0.1');
  const [, Bucket, ...path] = pathname.split('/');
  const Key = decodeURIComponent(path.join('/'));
  const call = (operation: string, input = {}) => ({
    target: `s3.${operation}`,
    body: JSON.stringify({ Bucket, ...input }),
  });
  const isPlain = [...query.keys()].every((name) => name === 'x-id');
  if (Key && isPlain && method === 'GET') return call('GetObject', { Keys: [Key], Range: headers.range });
  if (Key && isPlain && method === 'PUT') return call('PutObject', { Keys: [Key] });
  if (!Key && method === 'GET' && query.has('list-type')) return call('ListObjectsV2');
  if (!Key && method === 'POST' && query.has('delete') && !bytes.includes('<VersionId>')) {
    return call('DeleteObjects', { Keys: [...String(bytes).matchAll(/<Key>(.*?)<\/Key>/g)].map(([, key]) => key) });
  }
  return call(`${method} ${url}`);
}

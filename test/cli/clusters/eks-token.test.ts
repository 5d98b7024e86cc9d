// The rules are those of aws-iam-authenticator's verifier, and the signature is worked out without the SDK.
import { createHash, createHmac } from 'node:crypto';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { eksTokens } from '../../../lib/aws/eks-token.ts';
import { MINUTE } from '../../../lib/common/time.ts';

const NOW = Date.UTC(2026, 0, 2, 3, 4, 5);
const SECRET = 'dummy/secret+key';
const SESSION = `${'dummy+/='.repeat(150)}==`;

beforeEach(() => {
  vi.useFakeTimers({ now: NOW, toFake: ['Date'] });
  vi.stubEnv('AWS_ACCESS_KEY_ID', 'DUMMYKEY');
  vi.stubEnv('AWS_SECRET_ACCESS_KEY', SECRET);
  vi.stubEnv('AWS_SESSION_TOKEN', SESSION);
});
afterEach(() => void (vi.useRealTimers(), vi.unstubAllEnvs()));

const urlOf = (token: string) => new URL(Buffer.from(token.slice('k8s-aws-v1.'.length), 'base64url').toString());

function signatureFor({ host, searchParams }: URL, cluster: string) {
  const hash = (text: string) => createHash('sha256').update(text).digest('hex');
  const query = [...searchParams]
    .filter(([name]) => name !== 'X-Amz-Signature')
    .map(([name, value]) => `${name}=${encodeURIComponent(value)}`)
    .sort();
  const request = [
    'GET',
    '/',
    query.join('&'),
    `host:${host}`,
    `x-k8s-aws-id:${cluster}`,
    '',
    'host;x-k8s-aws-id',
    hash(''),
  ];
  const scope = ['20260102', 'eu-west-1', 'sts', 'aws4_request'];
  const toSign = ['AWS4-HMAC-SHA256', '20260102T030405Z', scope.join('/'), hash(request.join('\n'))].join('\n');
  let key: Buffer = Buffer.from(`AWS4${SECRET}`);
  for (const part of [...scope, toSign]) key = createHmac('sha256', key).update(part).digest();
  return key.toString('hex');
}

test('a token is a presigned GetCallerIdentity with the allowed parameters alone, signed for one cluster', async () => {
  const token = await eksTokens('prod', 'eu-west-1')();
  expect(token).toMatch(/^k8s-aws-v1\.[\w-]+$/);
  expect(token.length).toBeLessThanOrEqual(4096);
  const url = urlOf(token);
  expect(url.origin + url.pathname).toBe('https://sts.eu-west-1.amazonaws.com/');
  // Go's parser refuses a bare semicolon, and the verifier a parameter that repeats.
  expect(url.search).not.toContain(';');
  expect(url.searchParams.size).toBe(9);
  expect(Object.fromEntries(url.searchParams)).toEqual({
    Action: 'GetCallerIdentity',
    Version: '2011-06-15',
    'X-Amz-Algorithm': 'AWS4-HMAC-SHA256',
    'X-Amz-Credential': 'DUMMYKEY/20260102/eu-west-1/sts/aws4_request',
    'X-Amz-Date': '20260102T030405Z',
    'X-Amz-Expires': '60',
    'X-Amz-Security-Token': SESSION,
    'X-Amz-SignedHeaders': 'host;x-k8s-aws-id',
    'X-Amz-Signature': signatureFor(url, 'prod'),
  });
  expect(url.searchParams.get('X-Amz-Signature')).not.toBe(signatureFor(url, 'staging'));
});

test('it is kept for a while, and renewed long before its 15 minutes are up', async () => {
  const next = eksTokens('prod', 'eu-west-1');
  const first = await next();
  vi.setSystemTime(NOW + MINUTE);
  expect(await next()).toBe(first);
  vi.setSystemTime(NOW + 10 * MINUTE);
  expect(urlOf(await next()).searchParams.get('X-Amz-Date')).toBe('20260102T031405Z');
});

test('new credentials renew it at once', async () => {
  const next = eksTokens('prod', 'eu-west-1');
  await next();
  vi.stubEnv('AWS_ACCESS_KEY_ID', 'NEWKEY');
  expect(urlOf(await next()).searchParams.get('X-Amz-Credential')).toMatch(/^NEWKEY\//);
});

test("China's regions have their own STS", async () => {
  expect(urlOf(await eksTokens('prod', 'cn-north-1')()).host).toBe('sts.cn-north-1.amazonaws.com.cn');
});

test('a token that the verifier would find too long is not sent', async () => {
  vi.stubEnv('AWS_SESSION_TOKEN', 'x'.repeat(3000));
  await expect(eksTokens('prod', 'eu-west-1')()).rejects.toThrow('over 4096 bytes');
});

import { X509Certificate } from 'node:crypto';
import dns from 'node:dns';
import { setDefaultCACertificates } from 'node:tls';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { eventBridgeBus } from '../../lib/aws/eventbridge.ts';
import { ApiClient } from '../../lib/cli/api-client.ts';
import { HttpsAgent } from '../../lib/common/https-agent.ts';
import { proxyFor } from '../../lib/common/proxy-rules.ts';
import { clientFor, kubeconfigOf, parseKubeconfig } from '../../lib/kube/kubeconfig.ts';
import { sharedCluster } from '../support/cluster.ts';
import { tempFile } from './clusters/support.ts';
import { cert, serve, startProxy } from './support.ts';

// Every host name resolves to this machine, so that a direct connection never leaves it.
beforeEach(() => {
  const lookup = (_, { all }, done) => done(null, all ? [{ address: '127.0.0.1', family: 4 }] : '127.0.0.1', 4);
  vi.spyOn(dns, 'lookup').mockImplementation(lookup as never);
  for (const name of ['NO_PROXY', 'no_proxy']) vi.stubEnv(name, '');
});
afterEach(() => void vi.restoreAllMocks().unstubAllEnvs());

/** Sets HTTPS_PROXY, and returns the targets that the proxy served. */
async function useProxy(login = 'me:p%40ss') {
  const { host, targets } = await startProxy();
  vi.stubEnv('HTTPS_PROXY', `http://${login}@${host}`);
  return targets;
}

const apiAt = (host: string, port: number) =>
  new ApiClient({ endpoint: `https://${host}:${port}`, token: 't', ca: cert });
const serveEmpty = () => serve((_, response) => response.end('{}'));

test('Tidemark is reached through one tunnel, but not on loopback or if NO_PROXY names it', async () => {
  const [targets, port] = [await useProxy(), await serveEmpty()];
  const api = apiAt('server.test', port);
  for (const path of ['/a', '/b']) expect(await api.get(path)).toEqual({});
  await apiAt('127.0.0.1', port).get('/');
  vi.stubEnv('NO_PROXY', '.test');
  await apiAt('server.test', port).get('/');
  expect(targets).toEqual([`server.test:${port}`]);
});

test("the server's certificate is checked through the tunnel, and an error names the proxy but no password", async () => {
  const port = await serveEmpty();
  await useProxy();
  await expect(apiAt('other.test', port).get('/')).rejects.toThrow('does not match certificate');
  await useProxy('me:hunter2');
  await expect(apiAt('server.test', port).get('/')).rejects.toThrow(/the proxy http:\/\/127\.0\.0\.1:\d+ .*407$/);
});

test('a cluster is reached through it', async () => {
  const [{ server, token }, targets] = [await sharedCluster(), await useProxy()];
  const host = `cluster.test:${new URL(server).port}`;
  const cluster = { server: `https://${host}`, 'insecure-skip-tls-verify': true };
  const client = clientFor(parseKubeconfig(kubeconfigOf('c', cluster, { token })));
  onTestFinished(() => client.close());
  expect((await client.send({ path: '/api/v1/namespaces/default' })).status).toBe(200);
  expect(targets).toEqual([host]);
});

test("AWS is reached through it, also for a service account's credentials", async () => {
  const targets = await useProxy();
  const keys = '<AccessKeyId>dummy</AccessKeyId><SecretAccessKey>dummy</SecretAccessKey><SessionToken>d</SessionToken>';
  const result = `<AssumeRoleWithWebIdentityResult><Credentials>${keys}</Credentials></AssumeRoleWithWebIdentityResult>`;
  const [events, sts] = [await serveEmpty(), await serve((_, response) => response.end(`<R>${result}</R>`))];
  setDefaultCACertificates([cert]);
  const env = {
    AWS_ENDPOINT_URL: `https://server.test:${events}`,
    AWS_ENDPOINT_URL_STS: `https://server.test:${sts}`,
    AWS_ACCESS_KEY_ID: '',
    AWS_PROFILE: '',
    AWS_CONFIG_FILE: tempFile(''),
    AWS_SHARED_CREDENTIALS_FILE: tempFile(''),
    AWS_ROLE_ARN: 'arn:aws:iam::111122223333:role/forwarder',
    AWS_WEB_IDENTITY_TOKEN_FILE: tempFile('dummy'),
  };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  expect(await eventBridgeBus('bus').check()).toBeUndefined();
  expect(targets).toEqual([`server.test:${sts}`, `server.test:${events}`]);
});

test.for([
  ['example.com', ['example.com', 'a.EXAMPLE.com'], ['badexample.com']],
  ['.example.com, *.b.org', ['a.example.com', 'a.b.org'], ['example.com', 'b.org']],
  ['a.com:443,b.com:8443', ['a.com'], ['b.com']],
  ['10.96.0.0/12,192.0.2.1,0.2.2', ['10.100.0.1', '192.0.2.1'], ['10.112.0.1', '192.0.2.2']],
  ['fd00::/8,2001:db8::1,[2001:db8::2]:443', ['fd00::1', '2001:db8:0::1', '2001:db8::2'], ['2001:db8::3', '10.0.0.1']],
  [',10.0.0.0/99,', ['localhost', '127.0.0.2', '::1'], ['10.0.0.1', 'a.com']],
  ['*', ['a.com', '10.0.0.1'], []],
] as const)('NO_PROXY=%s', ([no_proxy, direct, proxied]) => {
  const isProxied = (host: string) => proxyFor(host, 443, { https_proxy: 'proxy:3128', no_proxy }) !== undefined;
  expect([...direct, ...proxied].filter(isProxied)).toEqual(proxied);
});

test('a proxy of another type is refused, and not passed by', async () => {
  vi.stubEnv('HTTPS_PROXY', 'socks5://me:hunter2@127.0.0.1:1080');
  await expect(apiAt('server.test', await serveEmpty()).get('/')).rejects.toThrow(/is not an http.* URL$/);
});

test('an IPv6 address is matched against the certificate', () => {
  const check = (host: string) =>
    new HttpsAgent({}).options.checkServerIdentity!(host, new X509Certificate(cert).toLegacyObject());
  expect(check('::1')).toBeUndefined();
  expect(check('::2')).toBeInstanceOf(Error);
});

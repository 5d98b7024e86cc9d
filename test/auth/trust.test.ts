import type { RequestListener } from 'node:http';
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { exportSPKI, SignJWT, UnsecuredJWT, type JWTPayload } from 'jose';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { checkIssuer, MAX_FETCHES_PER_MINUTE } from '../../lib/auth/issuer-keys.ts';
import { listTokens } from '../../lib/auth/tokens.ts';
import { listTrustRules } from '../../lib/auth/trust-rules.ts';
import { collect } from '../../lib/common/streams.ts';
import { HOUR, MINUTE } from '../../lib/common/time.ts';
import { MAX_TOKENS_PER_RULE, signIn } from '../../lib/service/sign-in.ts';
import { toItem } from '../../lib/store/documents.ts';
import { sharedCluster } from '../support/cluster.ts';
import { DISCOVERY, newKey, startIssuer, type TestIssuer } from '../support/issuer.ts';
import { runCli, startTidemark, type TestTidemark } from '../support/tidemark.ts';

const cluster = await sharedCluster();
const namespace = await cluster.namespace();
const JOB = { sub: 'repo:acme/shop:ref:refs/heads/main', aud: 'tidemark', repository_id: '42', ref: 'refs/heads/main' };

let tidemark: TestTidemark;
let issuer: TestIssuer;

beforeAll(async () => {
  tidemark = await startTidemark({ clusters: { c: cluster }, selection: { include: ['cm'] } });
});
afterAll(() => tidemark.stop());

beforeEach(async () => {
  issuer = await startIssuer();
  await setRule('ci');
});
afterEach(async () => {
  const { table } = tidemark.services;
  for (const { name } of await listTrustRules(table)) await tidemark.request('DELETE', `/v1/trust/${name}`);
  await issuer.stop();
});

const bearer = (secret: string) => ({ authorization: `Bearer ${secret}` });
const ruleOf = (rest?: object) => ({
  issuer: issuer.url,
  audience: 'tidemark',
  claims: { repository_id: '42', ref: 'refs/heads/main' },
  role: 'operator',
  ...rest,
});
const setRule = (name: string, rest?: object) => tidemark.request('PUT', `/v1/trust/${name}`, ruleOf(rest));
const exchange = (idToken: string, body = {}) => tidemark.request('POST', '/v1/login', body, bearer(idToken));
const login = async (claims?: JWTPayload, body?: object) => exchange(await issuer.sign({ ...JOB, ...claims }), body);
const whoami = (secret: string) => tidemark.request('GET', '/v1/whoami', undefined, bearer(secret));
const storedTokens = async () => (await listTokens(tidemark.services.table)).filter(({ trust }) => trust);
const refusal = (why: string, code = 401) => ({ body: { code, message: expect.stringContaining(why) } });
const fetches = () => issuer.requests.filter((path) => path === DISCOVERY).length;
const seconds = (fromNow: number) => Math.floor((Date.now() + fromNow) / 1000);

async function loginLater(ms: number, key = issuer.key) {
  const idToken = await issuer.sign({ ...JOB, exp: seconds(ms + MINUTE) }, key);
  return signIn({ ...tidemark.services, now: () => Date.now() + ms }, idToken, {});
}

describe('the command', () => {
  function newJob(env: Record<string, string>) {
    const folder = dirname(tidemark.config);
    const [config, caFile] = [join(folder, `${crypto.randomUUID()}.json`), join(folder, 'ca.pem')];
    writeFileSync(caFile, tidemark.ca);
    const connection = { TIDEMARK_ENDPOINT: `${tidemark.endpoint}/`, TIDEMARK_CA_FILE: caFile };
    const noActions = { ACTIONS_ID_TOKEN_REQUEST_URL: '', ACTIONS_ID_TOKEN_REQUEST_TOKEN: '' };
    return (line: string, input?: string) =>
      runCli(config, line.split(' '), { env: { ...connection, ...noActions, ...env }, input });
  }
  const manifest = JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' } });
  const admin = (line: string) => tidemark.cli(line.split(' '));

  test('signs in from GitHub Actions, and a revision names the rule and the subject', async () => {
    const add = `trust add main --issuer ${issuer.url} --audience ${tidemark.endpoint} --role operator`;
    const added = await admin(`${add} --claim repository_id=42 --claim ref=${JOB.ref} --cluster c -n ${namespace}`);
    expect(added).toMatchObject({ code: 0, stdout: 'added the trust rule main\n' });
    expect((await admin('trust list')).stdout).toMatch(/main +operator +c .* repository_id=42 ref=refs\/heads\/main/);

    const job = newJob(issuer.actionsEnv(JOB));
    expect(await job('login --oidc')).toMatchObject({ code: 0, stdout: expect.stringContaining('as main (operator)') });
    expect((await job(`apply app -f - -n ${namespace}`, manifest)).code).toBe(0);
    const { revisions } = (await tidemark.request('GET', '/v1/bundles/app/revisions')).body;
    expect(revisions[0].author).toMatch(new RegExp(`^main \\(\\w{12}\\) for ${JOB.sub}$`));

    expect((await admin('trust remove main')).code).toBe(0);
    expect((await job('login --oidc')).stderr).toContain(`no trust rule accepts its audience, "${tidemark.endpoint}"`);
    expect((await job('login --oidc --audience tidemark')).stdout).toContain('as ci (operator)');
  });

  test('signs in with TIDEMARK_ID_TOKEN, and a reviewer can diff but not apply', async () => {
    await setRule('ci', { role: 'reviewer' });
    const job = newJob({ TIDEMARK_ID_TOKEN: `${await issuer.sign(JOB)}\n` });
    expect(await job('login --oidc')).toMatchObject({ code: 0, stderr: '' });
    const args = `proposed -f - -n ${await cluster.namespace()}`;
    expect(await job(`diff ${args}`, manifest)).toMatchObject({ code: 1, stdout: expect.stringContaining('created') });
    expect((await job(`apply ${args}`, manifest)).stderr).toContain('needs the role operator or admin');
    expect((await tidemark.request('GET', '/v1/bundles/proposed')).status).toBe(404);
  });

  test('says what is missing or ambiguous', async () => {
    expect((await newJob({})('login --oidc')).stderr).toMatch(/id-token: write.*TIDEMARK_ID_TOKEN/);
    const add = `trust add x --issuer ${issuer.url} --audience a --role viewer`;
    expect(await admin(`${add} --claim ref=a ref=b`)).toMatchObject({ code: 2, stderr: expect.stringMatching(/two/) });
  });
});

describe('a token from a rule', () => {
  test("has the rule's role and scope, for an hour", async () => {
    await setRule('ci', { role: 'viewer', clusters: ['c'], namespaces: [namespace] });
    const { secret, token } = (await login()).body;
    expect(token).toMatchObject({ role: 'viewer', clusters: ['c'], expiresAt: token.createdAt + HOUR });
    const list = async (name: string) =>
      (await tidemark.request('GET', `/clusters/c/api/v1/namespaces/${name}/configmaps`, undefined, bearer(secret)))
        .status;
    expect([await list(namespace), await list('default')]).toEqual([200, 403]);
  });

  test('ends when the rule changes, and not when it is set again as it was', async () => {
    const { secret } = (await login()).body;
    const reordered = await setRule('ci', { claims: { ref: JOB.ref, repository_id: '42' } });
    expect([reordered.body.outcome, (await whoami(secret)).status]).toEqual(['unchanged', 200]);
    expect((await setRule('ci', { namespaces: ['shop'] })).body.outcome).toBe('changed');
    expect((await whoami(secret)).status).toBe(401);
  });

  test('ends with the rule even if a crash left it stored, and a new rule does not revive it', async () => {
    const { secret } = (await login()).body;
    await tidemark.services.table.delete({ pk: 'trust', sk: 'rule#ci' });
    expect(await whoami(secret)).toMatchObject(refusal('its trust rule was changed or removed'));
    await setRule('ci');
    expect(await whoami(secret)).toMatchObject(refusal('its trust rule was changed or removed'));
  });

  test("is deleted with its rule, and so are the issuer's keys", async () => {
    const { secret } = (await login()).body;
    await tidemark.request('DELETE', '/v1/trust/ci');
    expect((await whoami(secret)).status).toBe(401);
    expect([await collect(tidemark.services.table.query({ pk: 'trust' })), await storedTokens()]).toEqual([[], []]);
  });

  test('cannot manage tokens or rules, even as an admin', async () => {
    await setRule('ci', { role: 'admin' });
    const { secret, token } = (await login()).body;
    for (const [method, path, body] of [
      ['POST', '/v1/tokens', { name: 'longer', role: 'viewer' }],
      ['DELETE', `/v1/tokens/${token.id}`],
      ['PUT', '/v1/trust/mine', ruleOf()],
      ['DELETE', '/v1/trust/ci'],
    ] as const) {
      expect(await tidemark.request(method, path, body, bearer(secret))).toMatchObject(refusal('cannot manage', 403));
    }
  });

  test('is deleted by a later sign-in once it has expired, and other tokens stay', async () => {
    const ordinary = await tidemark.newToken({ role: 'viewer', expiresAt: 1 });
    await login();
    const live = await loginLater(30 * MINUTE);
    const last = await loginLater(HOUR + MINUTE);
    expect(new Set((await storedTokens()).map(({ id }) => id))).toEqual(new Set([live.token.id, last.token.id]));
    expect(await whoami(ordinary)).toMatchObject(refusal('has expired'));
  });

  test('is refused once the rule has too many', async () => {
    const { token } = (await login()).body;
    const copies = Array.from({ length: MAX_TOKENS_PER_RULE - 1 }, (_, i) =>
      toItem({ pk: 'tokens', sk: `${i}` }, token),
    );
    await tidemark.services.table.putMany(copies);
    expect(await login()).toMatchObject(refusal('tokens in the last hour', 429));
  });
});

describe('an ID token', () => {
  test.each<[string, JWTPayload, string]>([
    ['another audience', { aud: 'other' }, 'accepts its audience, "other"'],
    ['no audience', { aud: undefined }, 'accepts its audience'],
    ['a wrong claim', { ref: 'refs/heads/main-2' }, 'accepts the claims of repo:acme/shop'],
    ['a missing claim', { repository_id: undefined }, 'accepts the claims'],
    ['a list for a claim', { repository_id: ['42'] }, 'accepts the claims'],
    ['an expiry just past', { exp: seconds(-1000) }, 'has expired'],
    ['an expiry long past', { exp: seconds(-HOUR) }, 'has expired'],
    ['no expiry', { exp: undefined }, '"exp"'],
    ['a start in the future', { nbf: seconds(HOUR) }, '"nbf"'],
    ['no subject', { sub: undefined }, 'no subject'],
  ])('with %s is refused', async (_, claims, why) => {
    expect(await login(claims)).toMatchObject(refusal(why));
    expect(await storedTokens()).toEqual([]);
  });

  test('may have several audiences, a number for a claim, and a clock a little ahead', async () => {
    expect((await login({ aud: ['other', 'tidemark'], repository_id: 42, nbf: seconds(20_000) })).status).toBe(200);
  });

  test("that is refused does not learn the rule's values, and the log names the claim", async () => {
    expect((await login({ repository_id: '7' })).body.message).not.toMatch(/42|repository_id/);
    expect(tidemark.log.lines).toContainEqual(expect.objectContaining({ differing: 'ci: repository_id' }));
  });

  test('is refused unless a private key of the issuer signed it', async () => {
    issuer.key = await newKey('RS256');
    const claims = issuer.claims(JOB);
    const hs256 = new SignJWT(claims).setProtectedHeader({ alg: 'HS256', kid: issuer.key.kid });
    const publicKey = Buffer.from(await exportSPKI(issuer.key.publicKey));
    expect(await exchange(new UnsecuredJWT(claims).encode())).toMatchObject(refusal('its algorithm must be'));
    expect(await exchange(await hs256.sign(publicKey))).toMatchObject(refusal('its algorithm must be'));
    expect(await exchange('tmk_abc')).toMatchObject(refusal('not a JWT'));
    expect(issuer.requests).toEqual([]);

    const [header, , signature] = (await issuer.sign({ ...JOB, ref: 'other' })).split('.');
    const [, payload] = (await issuer.sign(JOB)).split('.');
    expect(await exchange(`${header}.${payload}.${signature}`)).toMatchObject(refusal('no key of its issuer'));
    expect((await login()).status).toBe(200);
  });

  test('gets the rule with the most claims, or the one that it names', async () => {
    await setRule('broad', { claims: { repository_id: '42' }, role: 'viewer' });
    expect((await login()).body.token.name).toBe('ci');
    expect((await login({}, { rule: 'broad' })).body.token.name).toBe('broad');
    expect(await login({ ref: 'other' }, { rule: 'ci' })).toMatchObject(refusal('no trust rule named "ci"'));
    await setRule('twin');
    expect(await login()).toMatchObject(refusal('pass --rule, with one of ci, twin', 409));
  });
});

describe("an issuer's keys", () => {
  async function otherIssuer() {
    const other = await startIssuer();
    onTestFinished(() => other.stop());
    return other;
  }

  test('are never fetched from an issuer that nobody named, or from where a token points', async () => {
    const other = await otherIssuer();
    expect(await exchange(await other.sign(JOB))).toMatchObject(refusal('no trust rule names its issuer'));
    expect(await login({ iss: `${issuer.url}/below` })).toMatchObject(refusal('no trust rule names its issuer'));
    expect(issuer.requests).toEqual([]);
    const header = { alg: 'ES256', jku: `${other.url}/keys`, jwk: other.key.jwk };
    const pointing = await new SignJWT(issuer.claims(JOB)).setProtectedHeader(header).sign(other.key.privateKey);
    expect(await exchange(pointing)).toMatchObject(refusal('no key of its issuer'));
    expect(other.requests).toEqual([]);
  });

  test('are kept, and fetched again after a rotation, which ends the old key', async () => {
    const old = issuer.key;
    expect([(await login()).status, (await login()).status, fetches()]).toEqual([200, 200, 1]);
    issuer.key = await newKey();
    expect([(await login()).status, fetches()]).toEqual([200, 2]);
    expect(await exchange(await issuer.sign(JOB, old))).toMatchObject(refusal('no key of its issuer'));
  });

  test.each([6, -6])('are not believed %i minutes later', async (minutes) => {
    const old = issuer.key;
    await login();
    issuer.key = await newKey();
    await expect(loginLater(minutes * MINUTE, old)).rejects.toThrow('no key of its issuer');
  });

  test('are fetched only a few times a minute, while good tokens go on working', async () => {
    const unknown = await issuer.sign(JOB, await newKey());
    const now = Date.now();
    // Each call has services of its own, as an instance on Lambda does.
    const attempt = (idToken: string) => signIn({ ...tidemark.services, now: () => now }, idToken, {});
    const results = await Promise.allSettled(Array.from({ length: 20 }, () => attempt(unknown)));
    expect(results.filter(({ status }) => status === 'fulfilled')).toEqual([]);
    expect((await attempt(await issuer.sign(JOB))).token.name).toBe('ci');
    expect(fetches()).toBe(MAX_FETCHES_PER_MINUTE);
    issuer.key = await newKey();
    expect((await loginLater(MINUTE)).token.name).toBe('ci');
  });

  const answer =
    (body: object | string): RequestListener =>
    (_, response) =>
      response.end(typeof body === 'string' ? body : JSON.stringify(body));

  test.each<[string, string, (other: string) => RequestListener]>([
    ['no redirect is followed', DISCOVERY, (other) => (_, to) => to.writeHead(302, { location: other }).end()],
    ['no redirect is followed', '/keys', (other) => (_, to) => to.writeHead(307, { location: other }).end()],
    ['jwks_uri is not on', DISCOVERY, (other) => answer({ issuer: issuer.url, jwks_uri: `${other}/keys` })],
    ['names another issuer', DISCOVERY, (other) => answer({ issuer: other, jwks_uri: `${issuer.url}/keys` })],
    ['is larger than', '/keys', () => answer({ keys: [], padding: 'x'.repeat(2 ** 18) })],
    ['is not JSON', '/keys', () => answer('<html>')],
    ['no complete answer within', '/keys', () => (_, response) => response.write('{')],
  ])('are refused with "%s" for %s', async (why, path, listener) => {
    const other = await otherIssuer();
    issuer.overrides[path] = listener(other.url);
    expect(await login()).toMatchObject(refusal(why, 502));
    expect(other.requests).toEqual([]);
  });

  test('come over plain http only in local mode', async () => {
    const onAws = { ...tidemark.services, stack: 'tidemark-prod' };
    expect(() => checkIssuer(onAws, issuer.url)).toThrow('must be an https:// URL');
    await expect(signIn(onAws, await issuer.sign(JOB), {})).rejects.toThrow('must be an https:// URL');
    expect(issuer.requests).toEqual([]);
  });
});

test.each([
  [{ audience: undefined }, 'audience: is required'],
  [{ claims: {} }, 'claims: needs at least one'],
  [{ claims: { ref: '' } }, 'claims.ref: must not be empty'],
  [{ claims: { aud: 'tidemark' } }, 'name another claim'],
  [{ claims: { ref: 'a', constructor: 'b' } }, 'a claim cannot be named'],
  [{ role: 'forwarder' }, 'role: expected'],
  [{ issuer: 'http://issuer.invalid' }, 'Plain http is only for loopback'],
  [{ issuer: 'http://127.0.0.1.invalid' }, 'Plain http is only for loopback'],
  [{ issuer: 'https://user@issuer.invalid' }, 'with no user, query or fragment'],
])('a rule with %j is refused', async (rest, why) => {
  expect(await setRule('bad', rest)).toMatchObject(refusal(why, 400));
});

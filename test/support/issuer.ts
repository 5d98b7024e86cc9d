import { createServer, type RequestListener } from 'node:http';
import { exportJWK, generateKeyPair, SignJWT, type JWTPayload } from 'jose';
import { closeServer, listenOnLoopback } from '../../lib/common/listen.ts';

export const DISCOVERY = '/.well-known/openid-configuration';

export async function newKey(alg: string = 'ES256') {
  const { privateKey, publicKey } = await generateKeyPair(alg);
  const kid = crypto.randomUUID();
  return { alg, kid, privateKey, publicKey, jwk: { ...(await exportJWK(publicKey)), kid, use: 'sig' } };
}

export type TestIssuer = Awaited<ReturnType<typeof startIssuer>>;

/** An OIDC issuer on loopback. It also hands out tokens in the way that GitHub Actions does to a job. */
export async function startIssuer(alg?: string) {
  const jobs = new Map<string, JWTPayload>();
  const server = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url!, url);
    issuer.requests.push(pathname);
    const send = (body: object) => response.end(JSON.stringify(body));
    const job = jobs.get(request.headers.authorization ?? '');
    if (issuer.overrides[pathname]) issuer.overrides[pathname](request, response);
    else if (pathname === DISCOVERY) send({ issuer: url, jwks_uri: `${url}/keys` });
    else if (pathname === '/keys') send({ keys: [issuer.key.jwk] });
    else if (pathname === '/token' && job && searchParams.has('api-version'))
      void issuer.sign({ ...job, aud: searchParams.get('audience')! }).then((value) => send({ value }));
    else response.writeHead(403).end();
  });
  const url = `http://127.0.0.1:${await listenOnLoopback(server, { number: 0, isRequired: true })}`;
  const issuer = {
    url,
    /** The one key that it publishes and signs with. */
    key: await newKey(alg),
    /** The path of each request so far. */
    requests: [] as string[],
    overrides: {} as Record<string, RequestListener>,
    claims: (claims: JWTPayload): JWTPayload => ({ iss: url, exp: Math.floor(Date.now() / 1000) + 300, ...claims }),
    sign(claims: JWTPayload, key?: Awaited<ReturnType<typeof newKey>>): Promise<string> {
      const { privateKey, kid, alg: algorithm } = key ?? issuer.key;
      return new SignJWT(issuer.claims(claims)).setProtectedHeader({ alg: algorithm, kid }).sign(privateKey);
    },
    /** The variables of a GitHub Actions job that has `id-token: write`. */
    actionsEnv(claims: JWTPayload) {
      const bearer = crypto.randomUUID();
      jobs.set(`Bearer ${bearer}`, claims);
      return { ACTIONS_ID_TOKEN_REQUEST_URL: `${url}/token?api-version=2.0`, ACTIONS_ID_TOKEN_REQUEST_TOKEN: bearer };
    },
    stop: () => closeServer(server),
  };
  return issuer;
}

// Verifies an OIDC ID token. The token's own `jku`, `x5u` and `jwk` headers are never used.
import { createLocalJWKSet, decodeJwt, decodeProtectedHeader, errors, jwtVerify, type JWTPayload } from 'jose';
import { messageOf, StatusError } from '../common/errors.ts';
import { SECOND } from '../common/time.ts';
import type { Services } from '../store/services.ts';
import { refreshKeys, storedKeys, type KeySet } from './issuer-keys.ts';

/** Only these need a private key to sign. With HS256, the issuer's public key would do as the secret. */
const ALGORITHMS = ['RS256', 'RS384', 'RS512', 'PS256', 'PS384', 'PS512', 'ES256', 'ES384', 'ES512', 'EdDSA'];

/** A token is used at once, so an issuer whose clock is a little ahead would otherwise never be believed. */
const CLOCK_TOLERANCE_SECONDS = 60;

export type IdClaims = JWTPayload & { sub: string };

export function refusedIdToken(reason: string): StatusError {
  return new StatusError(`the ID token is refused: ${reason}`, 401);
}

/** Reads the issuer that a token claims to have. Nothing is verified yet. */
export function claimedIssuer(idToken: string): string {
  const { alg = 'none', iss } = decode(idToken);
  if (!ALGORITHMS.includes(alg)) throw refusedIdToken(`its algorithm must be one of ${ALGORITHMS.join(', ')}`);
  if (typeof iss !== 'string') throw refusedIdToken('it names no issuer');
  return iss;
}

function decode(idToken: string): { alg?: string; iss?: unknown } {
  try {
    return { alg: decodeProtectedHeader(idToken).alg, iss: decodeJwt(idToken).iss };
  } catch {
    throw refusedIdToken('it is not a JWT');
  }
}

/** Checks the signature and the times. `issuer` must come from a trust rule, because its keys may be fetched. */
export async function verifyIdToken(services: Services, idToken: string, issuer: string): Promise<IdClaims> {
  const stored = await storedKeys(services, issuer);
  let claims = stored && (await verifyWith(stored, idToken, issuer, services.now()));
  if (claims === undefined) {
    // The issuer may have a new key.
    const fresh = await refreshKeys(services, issuer);
    if (fresh === undefined) {
      const cause = stored ? 'no known key of the issuer signed the ID token' : "the issuer's keys are not known";
      throw new StatusError(`${cause}, and they were asked for too often: try again in a minute`, stored ? 401 : 429);
    }
    claims = await verifyWith(fresh, idToken, issuer, services.now());
  }
  if (claims === undefined) throw refusedIdToken('no key of its issuer signed it');
  const { sub, exp = 0 } = claims;
  if (exp * SECOND <= services.now()) throw refusedIdToken('it has expired');
  if (typeof sub !== 'string' || sub === '') throw refusedIdToken('it names no subject');
  return { ...claims, sub };
}

/** Returns undefined if none of the keys signed the token. */
async function verifyWith(
  { keys }: KeySet,
  idToken: string,
  issuer: string,
  now: number,
): Promise<JWTPayload | undefined> {
  const options = {
    issuer,
    algorithms: ALGORITHMS,
    requiredClaims: ['exp'],
    clockTolerance: CLOCK_TOLERANCE_SECONDS,
    currentDate: new Date(now),
  };
  // Each key is a set of its own, because a token with no `kid` may fit several, and one may be unusable.
  for (const key of keys) {
    try {
      return (await jwtVerify(idToken, createLocalJWKSet({ keys: [key] }), options)).payload;
    } catch (error) {
      // jose looks at the claims only after the signature has passed.
      if (error instanceof errors.JWTExpired) throw refusedIdToken('it has expired');
      if (error instanceof errors.JWTClaimValidationFailed) throw refusedIdToken(messageOf(error));
    }
  }
  return undefined;
}

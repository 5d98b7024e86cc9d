import { StatusError } from '../common/errors.ts';
import { SECOND } from '../common/time.ts';
import type { ForwarderCredentials } from '../wire/relay.ts';

type Issued = NonNullable<ForwarderCredentials['aws']>;

/** The settings of an SDK client that acts with the credentials that a forwarder gets for its token. */
export interface IssuedIdentity {
  region: () => Promise<string>;
  credentials: () => Promise<{ accessKeyId: string; secretAccessKey: string; sessionToken: string; expiration: Date }>;
}

/** Fractions of the credentials' life. The last tenth is left for a long poll that is under way. */
const [RENEW_AT, USE_UNTIL] = [0.5, 0.9];
const RETRY_AFTER = 10 * SECOND;

/**
 * Renews the credentials at half their life, beside the calls that use them. So events still flow while `api` is down
 * for a few minutes. Once Tidemark has refused the token, they are not used again.
 */
export function renewedIdentity(fetch: () => Promise<Issued | undefined>, first?: Issued): IssuedIdentity {
  let held = first && { issued: first, age: stopwatch() };
  let renewing: Promise<Issued> | undefined;
  let sinceFailure = (): number => Infinity;

  async function fetchAndHold(): Promise<Issued> {
    const age = stopwatch();
    try {
      const issued = await fetch();
      if (issued === undefined) throw new Error('Tidemark gave no credentials for AWS');
      held = { issued, age };
      return issued;
    } catch (error) {
      sinceFailure = stopwatch();
      if (error instanceof StatusError && [401, 403, 404].includes(error.code)) held = undefined;
      throw error;
    }
  }
  const renew = (): Promise<Issued> => (renewing ??= fetchAndHold().finally(() => (renewing = undefined)));

  async function current(): Promise<Issued> {
    const used = held ? held.age() / held.issued.lifetimeMs : Infinity;
    if (held === undefined || used >= USE_UNTIL) return renew();
    const { issued } = held;
    if (used >= RENEW_AT && sinceFailure() >= RETRY_AFTER) renew().catch(() => undefined);
    return issued;
  }

  return {
    region: async () => (await current()).bus.split(':')[3] ?? '',
    async credentials() {
      const { accessKeyId, secretAccessKey, sessionToken } = await current();
      // The SDK would judge an expiration by the time of day, which can be wrong. A past one makes it ask here each time.
      return { accessKeyId, secretAccessKey, sessionToken, expiration: new Date(0) };
    },
  };
}

/** Goes by the faster clock: the time of day can be set back, and the other one stops while the machine sleeps. */
function stopwatch(): () => number {
  const [steady, wall] = [performance.now(), Date.now()];
  return () => Math.max(performance.now() - steady, Date.now() - wall);
}

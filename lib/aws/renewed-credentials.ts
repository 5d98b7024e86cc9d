import type { ForwarderCredentials } from '../wire/relay.ts';

type Issued = NonNullable<ForwarderCredentials['aws']>;
export type CredentialsProvider = () => Promise<{
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken: string;
  expiration: Date;
}>;

/** Gives the SDK the short-lived credentials that a forwarder gets for its token, and renews them at half their life. */
export function renewedCredentials(fetch: () => Promise<Issued | undefined>, first?: Issued): CredentialsProvider {
  let held = first && { issued: first, at: performance.now() };
  let renewing: Promise<Issued> | undefined;

  async function renew(): Promise<Issued> {
    const at = performance.now();
    const issued = await fetch();
    if (issued === undefined) throw new Error('Tidemark gave no credentials for AWS');
    held = { issued, at };
    return issued;
  }

  return async () => {
    const fresh = held && performance.now() - held.at < held.issued.lifetimeMs / 2 ? held.issued : undefined;
    const { accessKeyId, secretAccessKey, sessionToken } =
      fresh ?? (await (renewing ??= renew().finally(() => (renewing = undefined))));
    // The SDK would judge an expiration by the time of day, which can be wrong. A past one makes it ask here each time.
    return { accessKeyId, secretAccessKey, sessionToken, expiration: new Date(0) };
  };
}

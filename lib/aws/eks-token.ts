import { fromEnv } from '@aws-sdk/credential-provider-env';
import { Sha256 } from '@smithy/core/checksum';
import { SignatureV4 } from '@smithy/signature-v4';
import { MINUTE } from '../common/time.ts';

const PREFIX = 'k8s-aws-v1.';
const MAX_TOKEN_BYTES = 4096;
/** EKS accepts a token for 15 minutes, whatever its expiry says. It is renewed much sooner because clocks differ. */
const RENEW_AFTER = 5 * MINUTE;

/** Makes bearer tokens for one EKS cluster. They are signed locally with the function's role, with no call to AWS. */
export function eksTokens(eksName: string, region: string): () => Promise<string> {
  let last: { token: string; accessKeyId: string; until: number } | undefined;
  return async () => {
    const credentials = await fromEnv()();
    // A token stops working when the credentials that signed it expire, so new credentials get a new token.
    if (last?.accessKeyId === credentials.accessKeyId && Date.now() < last.until) return last.token;

    const hostname = `sts.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}`;
    const { query = {} } = await new SignatureV4({ service: 'sts', region, credentials, sha256: Sha256 }).presign(
      {
        method: 'GET',
        protocol: 'https:',
        hostname,
        path: '/',
        query: { Action: 'GetCallerIdentity', Version: '2011-06-15' },
        headers: { host: hostname, 'x-k8s-aws-id': eksName },
      },
      { expiresIn: 60 },
    );
    const pairs = Object.entries(query).map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`);
    const token = PREFIX + Buffer.from(`https://${hostname}/?${pairs.join('&')}`).toString('base64url');
    if (token.length > MAX_TOKEN_BYTES) throw new Error(`the EKS token is over ${MAX_TOKEN_BYTES} bytes`);
    last = { token, accessKeyId: credentials.accessKeyId, until: Date.now() + RENEW_AFTER };
    return token;
  };
}

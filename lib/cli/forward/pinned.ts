import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { request } from 'node:https';
import type { TLSSocket } from 'node:tls';
import { pinOf } from '../../auth/pins.ts';
import { messageOf, StatusError } from '../../common/errors.ts';
import { HttpsAgent } from '../../common/https-agent.ts';
import { SECOND } from '../../common/time.ts';

const TIMEOUT = 10 * SECOND;

/** Returns the endpoint's certificate, in PEM, if it has this pin. The request that fetches it carries no token. */
export async function pinnedCertificate(endpoint: string, pin: string, signal: AbortSignal): Promise<string> {
  const probe = request(endpoint, {
    method: 'HEAD',
    agent: new HttpsAgent({}),
    rejectUnauthorized: false,
    signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT)]),
  });
  try {
    const [reply] = (await once(probe.end(), 'response').catch((error: unknown) => {
      throw new StatusError(`cannot reach ${endpoint}: ${messageOf(error)}`, 503);
    })) as [IncomingMessage];
    const certificate = (reply.socket as TLSSocket).getPeerX509Certificate();
    if (certificate !== undefined && pinOf(certificate) === pin) return certificate.toString();
    throw new StatusError(`${endpoint} does not have the certificate of the "tidemark up" that made this token`, 401);
  } finally {
    probe.on('error', () => undefined).destroy();
  }
}

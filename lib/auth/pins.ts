// `tidemark up` has a certificate that no system trusts. So that a forwarder needs only a URL and a token there too,
// its token ends with a pin, which is the certificate's hash:
//
//   tmk_SECRET.PIN    the forwarder trusts the certificate that has this hash, and only then sends the token
import { createHash, X509Certificate } from 'node:crypto';

export function pinOf(certificate: X509Certificate): string {
  return createHash('sha256').update(certificate.raw).digest('base64url');
}

export function withPin(secret: string, pem: string): string {
  return `${secret}.${pinOf(new X509Certificate(pem))}`;
}

export function splitPin(token: string): { secret: string; pin: string | undefined } {
  const [, secret = token, pin] = /^(tmk_[\w-]{43})\.([\w-]{43})$/.exec(token) ?? [];
  return { secret, pin };
}

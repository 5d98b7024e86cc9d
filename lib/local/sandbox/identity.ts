import { generateKeyPairSync, randomBytes, X509Certificate } from 'node:crypto';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { writePrivateFile } from '../../common/files.ts';
import { DAY } from '../../common/time.ts';

/** The credentials and the port that a sandbox keeps across restarts, beside etcd's data. */
export interface SandboxIdentity {
  token: string;
  tokenFile: string;
  signingKeyFile: string;
  certDir: string;
  /** Returns undefined until the API server has created its certificate. */
  ca(): string | undefined;
  /** The port of the last start. */
  port(): number | undefined;
  savePort(port: number): void;
}

export function openIdentity(dir: string): SandboxIdentity {
  const tokenFile = join(dir, 'tokens.csv');
  const signingKeyFile = join(dir, 'service-accounts.key');
  const certDir = join(dir, 'certs');
  const portFile = join(dir, 'port');
  const ca = (): string | undefined => readIfThere(join(certDir, 'apiserver.crt'));

  if (!existsSync(tokenFile)) {
    writePrivateFile(tokenFile, `${randomBytes(24).toString('hex')},admin,1,"system:masters"\n`);
  }
  if (!existsSync(signingKeyFile)) {
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    writePrivateFile(signingKeyFile, privateKey.export({ type: 'sec1', format: 'pem' }).toString());
  }
  // The API server's own certificate lasts a year, and it makes a new one only when there is none.
  if (!isUsable(ca()) || !existsSync(join(certDir, 'apiserver.key'))) rmSync(certDir, { recursive: true, force: true });

  return {
    token: readFileSync(tokenFile, 'utf8').replace(/,.*/s, ''),
    tokenFile,
    signingKeyFile,
    certDir,
    ca,
    port: () => Number(readIfThere(portFile)) || undefined,
    savePort: (port) => writePrivateFile(portFile, `${port}\n`),
  };
}

function readIfThere(file: string): string | undefined {
  return existsSync(file) ? readFileSync(file, 'utf8') : undefined;
}

function isUsable(certificate: string = ''): boolean {
  try {
    return Date.parse(new X509Certificate(certificate).validTo) > Date.now() + 7 * DAY;
  } catch {
    return false;
  }
}

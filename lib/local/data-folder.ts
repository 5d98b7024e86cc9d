import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ClassicLevel } from 'classic-level';
import { generate } from 'selfsigned';
import * as v from 'valibot';
import { newSecret } from '../auth/tokens.ts';
import { codeOf, messageOf, StatusError } from '../common/errors.ts';
import { writePrivateFile } from '../common/files.ts';
import { DAY } from '../common/time.ts';
import { validate } from '../common/validate.ts';
import { parseJson } from '../kube/json.ts';
import { FORMAT } from '../wire/format.ts';
import { checkTable } from './table-check.ts';

const IdentitySchema = v.object({
  format: v.literal(FORMAT, `is not ${FORMAT}, so a later release wrote it`),
  adminToken: v.string(),
  forwarderToken: v.string(),
  /** The keys that encrypt desired Secrets, in base64, with the newest last. */
  keys: v.array(v.object({ id: v.string(), secret: v.string() })),
  tls: v.object({ key: v.string(), cert: v.string(), renewAt: v.number() }),
  /** The last port is reused, so that a kubeconfig still works after a restart. */
  port: v.optional(v.number()),
});
export type LocalIdentity = v.InferOutput<typeof IdentitySchema>;

export interface DataFolder {
  tablePath: string;
  identity: LocalIdentity;
  /** Saves the changes that were made to `identity`. */
  save(): void;
  release(): Promise<void>;
}

/** Opens and locks the folder. LevelDB uses an operating system lock, which is released even after `kill -9`. */
export async function openDataFolder(dir: string): Promise<DataFolder> {
  const lock = await takeLock(dir);
  try {
    const [file, tablePath] = [join(dir, 'identity.json'), join(dir, 'table')];
    if (existsSync(tablePath) && !existsSync(file)) {
      throw new StatusError(
        `${file} is missing, and it holds the key to the table beside it: restore it or use another folder`,
      );
    }
    checkTable(tablePath);
    const identity = existsSync(file) ? readIdentity(file) : await newIdentity();
    if (identity.tls.renewAt < Date.now()) identity.tls = await newCertificate();
    const save = (): void => writePrivateFile(file, JSON.stringify(identity, undefined, 2));
    save();
    return { tablePath, identity, save, release: () => lock.close() };
  } catch (error) {
    await lock.close();
    throw error;
  }
}

async function takeLock(dir: string): Promise<ClassicLevel> {
  try {
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    const lock = new ClassicLevel(join(dir, 'lock'));
    await lock.open().catch(async (error: Error) => {
      if (codeOf(error.cause) === 'LEVEL_LOCKED') throw error;
      // The lock database holds no data, so a damaged one is simply recreated.
      await ClassicLevel.destroy(lock.location);
      await lock.open();
    });
    return lock;
  } catch (error) {
    const cause = error instanceof Error ? (error.cause ?? error) : error;
    throw codeOf(cause) === 'LEVEL_LOCKED'
      ? new StatusError(
          `the data folder ${dir} is in use by another "tidemark up": stop it, or pass another --data-dir`,
        )
      : new StatusError(`cannot use the data folder ${dir}: ${messageOf(cause)}`);
  }
}

function readIdentity(file: string): LocalIdentity {
  try {
    return validate(IdentitySchema, parseJson(readFileSync(file)), 'its content');
  } catch (error) {
    throw new StatusError(`cannot read ${file}: ${messageOf(error)}`);
  }
}

function newKey(number: number): LocalIdentity['keys'][number] {
  return { id: `local-${number}`, secret: randomBytes(32).toString('base64') };
}

/** Adds an encryption key, which is used from the next start on, and returns its id. */
export async function addLocalKey(dir: string): Promise<string> {
  if (!existsSync(join(dir, 'identity.json'))) throw new StatusError(`${dir} is not a data folder of "tidemark up"`);
  const folder = await openDataFolder(dir);
  try {
    const key = newKey(folder.identity.keys.length + 1);
    folder.identity.keys.push(key);
    folder.save();
    return key.id;
  } finally {
    await folder.release();
  }
}

async function newIdentity(): Promise<LocalIdentity> {
  const keys = [newKey(1)];
  return { format: FORMAT, adminToken: newSecret(), forwarderToken: newSecret(), keys, tls: await newCertificate() };
}

// macOS accepts no server certificate that lasts longer than 825 days.
const CERTIFICATE_LIFE = 800 * DAY;

async function newCertificate(): Promise<LocalIdentity['tls']> {
  const now = Date.now();
  const { private: key, cert } = await generate([{ name: 'commonName', value: 'tidemark' }], {
    keyType: 'ec',
    algorithm: 'sha256',
    notBeforeDate: new Date(now - DAY),
    notAfterDate: new Date(now + CERTIFICATE_LIFE),
    extensions: [
      { name: 'basicConstraints', cA: true },
      { name: 'extKeyUsage', serverAuth: true },
      {
        name: 'subjectAltName',
        altNames: [
          { type: 7, ip: '127.0.0.1' },
          { type: 2, value: 'localhost' },
        ],
      },
    ],
  });
  return { key, cert, renewAt: now + CERTIFICATE_LIFE / 2 };
}

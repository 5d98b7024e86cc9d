import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';

/** The 256-bit keys, oldest first. The last one encrypts new data, and older ones are kept to decrypt. */
export type Keys = readonly { id: string; secret: Buffer }[];

/**
 * Loads the keys, which are kept outside the table: in Secrets Manager, or locally in a file. A source that caches must
 * reload if it does not have the key `wanted`.
 */
export type KeySource = (wanted?: string) => Promise<Keys>;

const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/**
 * Authenticated encryption. `context` names the item that holds the text, so a copy in another item will not decrypt.
 */
export class Keyring {
  readonly #source: KeySource;

  constructor(source: KeySource) {
    this.#source = source;
  }

  /** Returns `<key id>:<nonce, tag and ciphertext in base64>`. */
  async seal(plain: Buffer, context: string): Promise<string> {
    const key = (await this.#source()).at(-1);
    if (key === undefined) throw new Error('there is no encryption key');
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, key.secret, nonce).setAAD(Buffer.from(context));
    const text = Buffer.concat([cipher.update(plain), cipher.final()]);
    return `${key.id}:${Buffer.concat([nonce, cipher.getAuthTag(), text]).toString('base64')}`;
  }

  async open(sealed: string, context: string): Promise<Buffer> {
    const id = sealed.slice(0, sealed.indexOf(':'));
    const key = (await this.#source(id)).find((candidate) => candidate.id === id);
    if (key === undefined) throw new Error(`the encryption key "${id}" is gone, and ${context} was sealed with it`);
    const bytes = Buffer.from(sealed.slice(id.length + 1), 'base64');
    const decipher = createDecipheriv(CIPHER, key.secret, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(context)).setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
    return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]);
  }
}

import { decrypt, encrypt } from '../common/cipher.ts';

/** The 256-bit keys, oldest first. The last one encrypts new data, and older ones are kept to decrypt. */
export type Keys = readonly { id: string; secret: Buffer }[];

/**
 * Loads the keys, which are kept outside the table: in Secrets Manager, or locally in a file. A source that caches must
 * reload if it does not have the key `wanted`.
 */
export type KeySource = (wanted?: string) => Promise<Keys>;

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
    return `${key.id}:${encrypt(key.secret, plain, context)}`;
  }

  async open(sealed: string, context: string): Promise<Buffer> {
    const id = sealed.slice(0, sealed.indexOf(':'));
    const key = (await this.#source(id)).find((candidate) => candidate.id === id);
    if (key === undefined) throw new Error(`the encryption key "${id}" is gone, and ${context} was sealed with it`);
    return decrypt(key.secret, sealed.slice(id.length + 1), context);
  }
}

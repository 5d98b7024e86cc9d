type Keyed = { pk: string; sk: string };

const MAX_KEYS = 100;

const idOf = ({ pk, sk }: Keyed): string => `${pk.length} ${pk}${sk}`;

/**
 * Combines the reads of one tick of the event loop into one request. The request is sent only after all of them were
 * asked for, so each is still strongly consistent.
 */
export class ReadBatcher<Key extends Keyed, Item extends Keyed> {
  readonly #fetch: (keys: Key[]) => Promise<Item[]>;
  #open: { keys: Map<string, Key>; items: Promise<Map<string, Item>> } | undefined;

  constructor(fetch: (keys: Key[]) => Promise<Item[]>) {
    this.#fetch = fetch;
  }

  async read(keys: readonly Key[]): Promise<Item[]> {
    if (this.#open === undefined || this.#open.keys.size + keys.length > MAX_KEYS) {
      const batch = new Map<string, Key>();
      this.#open = { keys: batch, items: this.#send(batch) };
    }
    const open = this.#open;
    for (const key of keys) open.keys.set(idOf(key), key);
    const items = await open.items;
    return keys.flatMap((key) => items.get(idOf(key)) ?? []);
  }

  async #send(keys: Map<string, Key>): Promise<Map<string, Item>> {
    await new Promise((resolve) => process.nextTick(resolve));
    if (this.#open?.keys === keys) this.#open = undefined;
    return new Map((await this.#fetch([...keys.values()])).map((item) => [idOf(item), item]));
  }
}

import { LRUCache } from 'lru-cache';

/** An LRU cache for immutable values, bounded in bytes. Concurrent reads of one key share a single load. */
export class Cache<T extends object> {
  readonly values: LRUCache<string, T>;
  readonly #loading = new Map<string, Promise<T>>();

  constructor(maxSize: number) {
    this.values = new LRUCache({ maxSize });
  }

  async read(key: string, load: () => Promise<{ value: T; size: number }>): Promise<T> {
    const known = this.values.get(key) ?? this.#loading.get(key);
    if (known !== undefined) return known;
    const loaded = load().then(({ value, size }) => {
      this.values.set(key, value, { size });
      return value;
    });
    this.#loading.set(key, loaded);
    return loaded.finally(() => this.#loading.delete(key));
  }
}

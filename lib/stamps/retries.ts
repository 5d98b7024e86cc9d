import { MINUTE, SECOND } from '../common/time.ts';
import type { StampRetry } from '../contract/stamps.ts';
import { compareKeys } from '../wire/entries.ts';

const FIRST_WAIT = 10 * SECOND;
const LONGEST_WAIT = 15 * MINUTE;
const MAX_OBJECTS = 200;

type Subject = Pick<StampRetry, 'key' | 'uid'>;

/** Once `MAX_OBJECTS` fail, the rule itself is at fault, and all its other objects share this one wait. */
const OTHERS: Subject = { key: '', uid: '' };

/** When each object whose stamp failed is tried again. It lasts for one run, and starts from what the last one stored. */
export class Retries {
  readonly #byUid: Map<string, StampRetry>;
  readonly #stillDue = new Set<string>();
  readonly #failedInThisRun = new Set<string>();

  constructor(stored: readonly StampRetry[] = []) {
    this.#byUid = new Map(stored.map((retry) => [retry.uid, retry]));
  }

  /** The failure for which an object that is due must still wait. */
  waiting(object: Subject, now: number): StampRetry | undefined {
    const { uid } = this.#subjectFor(object);
    this.#stillDue.add(uid);
    const retry = this.#failedInThisRun.has(uid) ? undefined : this.#byUid.get(uid);
    // A longer wait than any that is set comes from a clock that was ahead.
    return retry !== undefined && now < retry.at && retry.at <= now + LONGEST_WAIT ? retry : undefined;
  }

  failed(object: Subject, problem: string, now: number): void {
    const { key, uid } = this.#subjectFor(object);
    if (this.#failedInThisRun.has(uid)) return;
    this.#failedInThisRun.add(uid);
    this.#stillDue.add(uid);
    const attempts = (this.#byUid.get(uid)?.attempts ?? 0) + 1;
    const at = now + Math.min(LONGEST_WAIT, FIRST_WAIT * 2 ** (attempts - 1));
    this.#byUid.set(uid, { key, uid, attempts, at, problem });
  }

  succeeded({ uid }: Subject): void {
    this.#byUid.delete(uid);
  }

  /** The run went through the keys in (after, upTo]. An object there that it did not meet is gone, or no longer due. */
  toStore(after: string | undefined, upTo: string | undefined): StampRetry[] | undefined {
    const wasPassed = (key: string): boolean =>
      (after === undefined || compareKeys(key, after) > 0) && (upTo === undefined || compareKeys(key, upTo) <= 0);
    const kept = [...this.#byUid.values()].filter(({ key, uid }) => this.#stillDue.has(uid) || !wasPassed(key));
    return kept.length === 0 ? undefined : kept;
  }

  #subjectFor(object: Subject): Subject {
    return this.#byUid.has(object.uid) || this.#byUid.size < MAX_OBJECTS ? object : OTHERS;
  }
}

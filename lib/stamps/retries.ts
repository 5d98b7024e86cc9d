import { MINUTE, SECOND } from '../common/time.ts';
import type { StampRetry } from '../contract/stamps.ts';
import { compareKeys } from '../wire/entries.ts';

const FIRST_WAIT = 10 * SECOND;
const LONGEST_WAIT = 15 * MINUTE;
const MAX_OBJECTS = 200;

type RetrySubject = Pick<StampRetry, 'key' | 'uid'>;

/** Once `MAX_OBJECTS` objects fail, the rule itself is probably at fault, and all others share this one backoff. */
const OTHERS: RetrySubject = { key: '', uid: '' };

/**
 * The backoff of each object whose stamp failed. An instance serves one run, and starts from what the last run stored.
 */
export class Retries {
  readonly #byUid: Map<string, StampRetry>;
  readonly #stillDue = new Set<string>();
  readonly #failedInThisRun = new Set<string>();

  constructor(stored: readonly StampRetry[] = []) {
    this.#byUid = new Map(stored.map((retry) => [retry.uid, retry]));
  }

  /** Returns the earlier failure if the object is still backing off. It also notes that the object is still due. */
  waiting(object: RetrySubject, now: number): StampRetry | undefined {
    const { uid } = this.#subjectFor(object);
    this.#stillDue.add(uid);
    const retry = this.#failedInThisRun.has(uid) ? undefined : this.#byUid.get(uid);
    // A wait that is longer than the maximum was set by a clock that ran ahead, and is ignored.
    return retry !== undefined && now < retry.at && retry.at <= now + LONGEST_WAIT ? retry : undefined;
  }

  failed(object: RetrySubject, problem: string, now: number): void {
    const { key, uid } = this.#subjectFor(object);
    if (this.#failedInThisRun.has(uid)) return;
    this.#failedInThisRun.add(uid);
    this.#stillDue.add(uid);
    const attempts = (this.#byUid.get(uid)?.attempts ?? 0) + 1;
    const at = now + Math.min(LONGEST_WAIT, FIRST_WAIT * 2 ** (attempts - 1));
    this.#byUid.set(uid, { key, uid, attempts, at, problem });
  }

  succeeded({ uid }: RetrySubject): void {
    this.#byUid.delete(uid);
  }

  /**
   * The backoffs to store after a run that covered the keys in (after, upTo]. An object in that range that the run did
   * not see is gone or no longer due, so its backoff is dropped.
   */
  toStore(after: string | undefined, upTo: string | undefined): StampRetry[] | undefined {
    const wasCovered = (key: string): boolean =>
      (after === undefined || compareKeys(key, after) > 0) && (upTo === undefined || compareKeys(key, upTo) <= 0);
    const kept = [...this.#byUid.values()].filter(({ key, uid }) => this.#stillDue.has(uid) || !wasCovered(key));
    return kept.length === 0 ? undefined : kept;
  }

  #subjectFor(object: RetrySubject): RetrySubject {
    return this.#byUid.has(object.uid) || this.#byUid.size < MAX_OBJECTS ? object : OTHERS;
  }
}

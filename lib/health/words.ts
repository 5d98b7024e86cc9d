// The vocabulary of the general rule. It holds plain words that many controllers use, and no kind's own terms.

/** What a phase, a reason or a condition's type says. `lacking` is the absence of something good, as in `NotReady`. */
export type Meaning = 'failed' | 'lacking' | 'busy' | 'good';

const setOf = (words: string): Set<string> => new Set(words.trim().split(/\s+/));

const FAILED = setOf(`
  fail fails failed failing failure failures err error errors errored fatal degraded unhealthy invalid stalled broken
  rejected denied refused forbidden unauthorized aborted exceeded timeout crash crashed faulted misconfigured red lost`);
const LACKING = setOf(`
  unready unavailable unreachable unschedulable unknown missing incomplete insufficient inactive offline down
  disconnected stopped paused blocked orphan orphaned expired canceled cancelled yellow partial partially already`);
const BUSY = setOf(`
  pending progress progressing inprogress reconciling creating updating upgrading installing provisioning deploying
  initializing initialising starting restarting issuing waiting scaling resizing migrating deleting terminating queued`);
const GOOD = setOf(`
  ready healthy available succeeded success successful successfully complete completed synced synchronized reconciled
  established programmed accepted deployed installed provisioned applied valid active bound running online ok green
  created exists operational admitted stable`);
const NEGATIONS = setOf('not no non cannot unable without');

/** `ErrImagePull`, `HEALTH_OK` and `In-progress` give `err image pull`, `health ok` and `in progress`. */
export function wordsOf(text: string): string[] {
  return (text.slice(0, 200).match(/[A-Z]+(?![a-z])|[A-Z]?[a-z]+/g) ?? []).map((word) => word.toLowerCase());
}

/** The worst word decides: `InstallFailed` is failed, `NotReady` is lacking, and `NoErrors` says nothing. */
export function meaningOf(text: string): Meaning | undefined {
  const words = wordsOf(text);
  const isNegated = words.some((word) => NEGATIONS.has(word));
  const failure = words.findIndex((word) => FAILED.has(word));
  if (failure >= 0) return words.slice(0, failure).some((word) => NEGATIONS.has(word)) ? undefined : 'failed';
  if (isNegated || words.some((word) => LACKING.has(word))) return 'lacking';
  if (words.some((word) => BUSY.has(word))) return 'busy';
  return words.some((word) => GOOD.has(word)) || words.join('').endsWith('uptodate') ? 'good' : undefined;
}

/** In a condition's type the last word decides: `UpgradePending` is busy, and `ScalingActive` is good. */
export function meaningOfType(type: string): Meaning | undefined {
  const words = wordsOf(type);
  const whole = meaningOf(type);
  const last = meaningOf(words.join('').endsWith('uptodate') ? 'ready' : (words.at(-1) ?? ''));
  if (words.some((word) => NEGATIONS.has(word)))
    return last === 'good' || words.at(-1) === 'found' ? 'lacking' : undefined;
  return last ?? (whole === 'failed' && FAILED.has(words[0] ?? '') ? whole : undefined);
}

/** As `meaningOf`, but in a phase any other word such as `Rebalancing` also tells of work under way. */
export function meaningOfPhase(phase: string): Meaning | undefined {
  return (
    meaningOf(phase) ??
    (wordsOf(phase).some((word) => /^(?!serving|passing|listening).{3,}ing$/.test(word)) ? 'busy' : undefined)
  );
}

// The words in which a status's reason says how an object has drifted. Notifications read the drift back from stored
// reasons, so those who write them and `readDriftReason` share them here. Stored reasons outlive a release: after a
// change of wording the earlier words must still be read.
export const ABSENCE = {
  missing: 'it does not exist',
  terminating: 'it is being deleted',
  contested: 'it keeps being deleted',
} as const;

const DIFFERS = 'it differs in ';
const KEEPS_CHANGING = ' keeps changing ';

export function differsIn(paths: Iterable<string>): string {
  return DIFFERS + [...paths].join(', ');
}

export function keepsChanging(manager: string, paths: readonly string[]): string {
  return manager + KEEPS_CHANGING + paths.join(', ');
}

/** `paths` is the rest of the reason, from its first path on. */
export function readDriftReason(reason: string, isContested: boolean): { paths?: string; deleted: boolean } {
  const words = isContested ? KEEPS_CHANGING : DIFFERS;
  const at = reason.indexOf(words);
  if (at >= 0) return { paths: reason.slice(at + words.length), deleted: false };
  return { deleted: Object.values(ABSENCE).some((absence) => reason.includes(absence)) };
}

import * as v from 'valibot';

/** A resourceVersion: decimal digits with no leading zero. It can be too long for a JavaScript number. */
export type Version = string;

const WIDTH = 39;
const DIGITS = /^[1-9]\d{0,38}$/;

export const VersionSchema = v.pipe(v.string(), v.regex(DIGITS, 'is not a resourceVersion'));

export function isVersion(text: string | undefined): text is Version {
  return text !== undefined && DIGITS.test(text);
}

export function compareVersions(a: Version, b: Version): number {
  return a.length - b.length || (a < b ? -1 : a > b ? 1 : 0);
}

export function isBefore(a: Version, b: Version): boolean {
  return compareVersions(a, b) < 0;
}

export function laterOf(a: Version, b: Version): Version {
  return isBefore(a, b) ? b : a;
}

/** Pads to a fixed width, so that versions sort correctly as strings in keys and conditions. */
export function padVersion(version: Version): string {
  return version.padStart(WIDTH, '0');
}

export function unpadVersion(padded: string): Version {
  return padded.replace(/^0+(?=\d)/, '');
}

export function versionBefore(version: Version): Version {
  return String(BigInt(version) - 1n);
}

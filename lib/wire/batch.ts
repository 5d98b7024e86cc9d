import { padVersion, type Version } from '../kube/version.ts';
import { makeBlob, type Blob } from './blob.ts';
import { packChanges, type Change } from './entries.ts';
import { QUALITY } from './format.ts';

/** Encodes the body of a batch that ends at `to`, as a forwarder sends it. */
export function makeBatch(to: Version, changes: readonly Change[]): Blob {
  return makeBlob(padVersion(to), packChanges(changes), QUALITY.thorough);
}

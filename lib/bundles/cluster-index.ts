// With `--substitute`, each cluster gets its own form of a revision's manifests. Only the manifests as given are
// stored. Whoever compares a record with a revision, or writes a manifest, reads them through this file.
import { digest } from '../kube/digest.ts';
import type { JsonObject } from '../kube/json.ts';
import { substitute } from '../manifests/substitute.ts';
import { textOf, type Variable, type VariableSource } from '../manifests/variables.ts';
import type { Services } from '../store/services.ts';
import type { Desired } from './bundles.ts';
import { readManifest, readRevisionIndex, RevisionIndex, type IndexEntry } from './contents.ts';

/**
 * The revision's index as one cluster sees it. An entry that has variables gains `valuesDigest`, which is part of its
 * desired hash. So a new value is like a new manifest for the objects that use it, and is nothing to the others. A
 * missing value is no error here: it fails the object when its manifest is read.
 */
export async function readIndexFor(
  services: Services,
  revision: Pick<Desired, 'index' | 'options'> & { bundle: string },
  cluster: VariableSource,
): Promise<RevisionIndex> {
  const index = await readRevisionIndex(services, revision);
  if (!revision.options.substitute) return index;
  const digests = new Map<string, string>();
  const withDigest = (entry: IndexEntry): IndexEntry => {
    if (entry.variables === undefined) return entry;
    const key = entry.variables.join();
    const valuesDigest = digests.get(key) ?? digestOfValues(entry.variables, cluster);
    digests.set(key, valuesDigest);
    return { ...entry, valuesDigest };
  };
  return new RevisionIndex(index.all.map(withDigest));
}

/** A digest of all that the revision reads of the cluster. It is undefined if the revision reads nothing. */
export function valuesDigestOf(index: RevisionIndex, cluster: VariableSource): string | undefined {
  const variables = [...new Set(index.all.flatMap((entry) => entry.variables ?? []))];
  return variables.length === 0 ? undefined : digestOfValues(variables, cluster);
}

function digestOfValues(variables: readonly Variable[], cluster: VariableSource): string {
  return digest(variables.map((variable) => textOf(variable, cluster) ?? null));
}

/** The manifest with the cluster's values in it. Throws if one is missing, so no object is ever filled in by halves. */
export async function readManifestFor(
  services: Services,
  bundle: string,
  entry: IndexEntry,
  cluster: VariableSource,
): Promise<JsonObject> {
  const manifest = await readManifest(services, bundle, entry);
  return entry.variables === undefined ? manifest : substitute(manifest, cluster);
}

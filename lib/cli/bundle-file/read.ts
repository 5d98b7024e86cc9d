// This folder reads the bundle file, tidemark.yaml, and lays the command line over it.
import { createReadStream } from 'node:fs';
import { StatusError } from '../../common/errors.ts';
import { readInput } from '../manifests/files.ts';
import type { ManifestSource } from '../sources/types.ts';
import { checkKeys } from './keys.ts';
import { EXCLUSIVE_KEYS, FILE_KEYS } from './schema.ts';
import { sourcesIn } from './sources.ts';
import { parseTree, refuseAt, type Setting } from './tree.ts';

export interface BundleFile {
  /** By key, as the file spells it. */
  settings: Map<string, Setting>;
  sources: ManifestSource[];
}

const MAX_MIB = 1;

export async function readBundleFile(path: string): Promise<BundleFile> {
  const { text } = await readInput(path, createReadStream(path), MAX_MIB);
  const root = parseTree(text, path);
  if (root === undefined) throw new StatusError(`${path} is empty: a bundle file has keys such as bundle and sources`);
  const settings = root.value;
  if (!(settings instanceof Map)) refuseAt(root, 'expected keys and values, such as "bundle: shop"');
  checkKeys(settings, FILE_KEYS);
  for (const [one, other] of EXCLUSIVE_KEYS) {
    const [first, second] = [settings.get(one), settings.get(other)];
    if (first && second) refuseAt(second, `${other} cannot be used with ${one}, which is at ${first.place}`);
  }
  return { settings, sources: sourcesIn(settings, path) };
}

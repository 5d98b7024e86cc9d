import { Option, type Command } from 'commander';
import pMap from 'p-map';
import * as v from 'valibot';
import { StatusError } from '../../common/errors.ts';
import { Name, validate } from '../../common/validate.ts';
import { MAX_HISTORY_LIMIT, type Target, type Uploaded, type UploadPlan } from '../../contract/bundles.ts';
import { ClusterName } from '../../contract/clusters.ts';
import { digest } from '../../kube/digest.ts';
import { isSensitive } from '../../kube/sensitive.ts';
import { GUARDED_KINDS, guardedKindNamed } from '../../manifests/guarded.ts';
import { leftOutReason } from '../../manifests/hooks.ts';
import { checkManifest, headerOf } from '../../manifests/manifests.ts';
import { findVariables } from '../../manifests/substitute.ts';
import { prepare } from '../../patch/prepare.ts';
import { route, type ApiClient } from '../api-client.ts';
import type { Manifest } from '../manifests/read.ts';
import { commaSeparated, repeated } from '../options.ts';
import { note } from '../output.ts';
import { withSourceFlags } from '../sources/flags.ts';
import { loadSources } from '../sources/load.ts';
import type { ManifestSource } from '../sources/types.ts';
import { maxPruneOption, type GuardFlags, type PruneQuestion } from './guards.ts';
import { rolloutOptions, type RolloutFlags } from './rollout-flags.ts';

export interface PruneFlags {
  prune?: boolean;
  allowDelete?: string[];
  recreate?: string[];
}

export interface BundleFlags extends PruneFlags, RolloutFlags, GuardFlags {
  sources: ManifestSource[];
  /** The path of the bundle file. */
  config?: string;
  cluster?: string[];
  clusterSelector?: string;
  namespace?: string;
  observe?: boolean;
  takeOver?: boolean;
  ignore?: string[];
  strict?: true;
  createOnly?: string[];
  substitute?: true;
  revisionHistoryLimit?: number;
  ifRevision?: number;
  message?: string;
}

export function allowDeleteOption(deleters: string = '--prune'): Option {
  const description = `let ${deleters} delete a ${GUARDED_KINDS.join(', ')}; may repeat`;
  return new Option('--allow-delete <kind>', description).argParser(commaSeparated);
}

export function pruneOptions({
  prune = false,
  allowDelete = [],
  recreate,
}: PruneFlags): Required<Omit<PruneFlags, 'recreate'>> {
  if (allowDelete.length > 0 && !prune && !recreate)
    throw new StatusError('--allow-delete needs --prune, or an apply with --recreate');
  const kinds = allowDelete.flatMap((text) => guardedKindNamed(text) ?? []);
  if (kinds.length < allowDelete.length)
    throw new StatusError(`--allow-delete takes one of ${GUARDED_KINDS.join(', ')}`);
  return { prune, allowDelete: [...new Set(kinds)].sort() };
}

/** Adds the flags that `apply` and `diff` share. */
export function withBundleFlags(command: Command): Command {
  return withSourceFlags(command)
    .argument('[bundle]', "the bundle's name, unless the bundle file has it")
    .option('--cluster <name>', 'may repeat, and may be left out when there is only one', repeated)
    .addOption(
      new Option('--cluster-selector <selector>', 'every cluster with these labels, now or later').conflicts('cluster'),
    )
    .option('-n, --namespace <name>', 'for objects that name none (default: "default")')
    .option('--prune', 'delete the objects that the bundle no longer names')
    .addOption(allowDeleteOption('--prune or --recreate'))
    .addOption(maxPruneOption())
    .option('--observe', 'report drift, and write nothing')
    .option('--ignore <rule>', 'leave a field to others, as KIND[/NAME]:PATH; may repeat', repeated)
    .option('--strict', 'also remove the fields that people add by hand')
    .option(
      '--recreate <object>',
      'delete and create KIND[/NAME] if its change is refused as immutable; may repeat',
      repeated,
    )
    .option('--create-only <object>', 'write KIND[/NAME] only when it is absent; may repeat', repeated)
    .option('--substitute', 'fill in ${cluster.name}, ${cluster.labels.KEY} and ${cluster.values.KEY} for each cluster')
    .option('--take-over', 'manage objects even if Helm, Argo CD or Flux does')
    .option(
      '--revision-history-limit <count>',
      'delete all but this many earlier revisions (default: keep all)',
      parseHistoryLimit,
    );
}

function parseHistoryLimit(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MAX_HISTORY_LIMIT) return Number(text);
  throw new StatusError(`--revision-history-limit takes a number from 1 to ${MAX_HISTORY_LIMIT}`);
}

const CHUNK_BYTES = 2 ** 19;
const MAX_BUNDLE_BYTES = 32 * 2 ** 20;

type SizedManifest = Manifest & { size: number };

/** The flags that say how manifests are applied, and not where they come from. */
export type UploadFlags = Omit<BundleFlags, 'sources' | 'config'>;

/**
 * Reads or renders the manifests, and uploads them. Returns the body of the request that `apply` or `diff` then sends.
 * `diff` passes `warn`, which collects the warnings and has each source rendered a second time.
 */
export async function uploadBundle(
  api: ApiClient,
  bundle: string,
  flags: BundleFlags,
  question?: PruneQuestion,
  warn?: (warning: string) => void,
): Promise<object> {
  // A mistake in the flags is reported before any input is read.
  optionsOf(bundle, flags);
  const passOn = (warning: string): void => note(`Warning: ${warning}`);
  const manifests = await loadSources(api, bundle, flags, {
    target: () => targetOf(api, flags),
    checkStable: warn !== undefined,
    hooksArePlain: rolloutOptions(flags).rollout === undefined,
    warn: warn ?? passOn,
    passOn,
  });
  return uploadManifests(api, bundle, manifests, flags, question);
}

function optionsOf(bundle: string, flags: UploadFlags): object {
  validate(Name, bundle, "the bundle's name");
  const { observe, takeOver, ignore, strict, recreate, createOnly, substitute, revisionHistoryLimit } = flags;
  return {
    ...pruneOptions(flags),
    ...rolloutOptions(flags),
    observe,
    takeOver,
    ignore,
    strict,
    recreate,
    createOnly,
    substitute,
    revisionHistoryLimit,
  };
}

/**
 * Checks the manifests, asks the server which of them it has already, and uploads the rest in chunks. Returns the body
 * of the request that `apply` or `diff` then sends.
 */
export async function uploadManifests(
  api: ApiClient,
  bundle: string,
  given: readonly Manifest[],
  flags: UploadFlags,
  question?: PruneQuestion,
): Promise<object> {
  const options = optionsOf(bundle, flags);
  const manifests = given.map(measure);
  if (manifests.reduce((sum, { size }) => sum + size, 0) > MAX_BUNDLE_BYTES) {
    throw new StatusError(`the manifests are larger than ${MAX_BUNDLE_BYTES / 2 ** 20} MiB as JSON: split the bundle`);
  }
  const { namespace, maxPrune, ifRevision, message, substitute } = flags;
  const settings = { target: await targetOf(api, flags), options, namespace, maxPrune, ifRevision, message };
  const headers = manifests.map(({ object, source }) => ({
    ...headerOf(object, source),
    leftOut: leftOutReason(object),
    variables: substitute && findVariables(object, source)?.variables,
    source,
  }));
  const plan = await api.send<UploadPlan>('POST', route`/v1/bundles/${bundle}/plans`, {
    ...settings,
    reportPrune: question?.reportPrune,
    objects: headers,
  });
  if (question !== undefined) settings.maxPrune = await question.ask(plan);

  const { base, stored } = plan;
  const known = new Set(stored);
  const digests = new Map<Manifest, string | undefined>();
  for (const manifest of known.size === 0 ? [] : manifests) {
    const id = isSensitive(manifest.object) ? undefined : digest(manifest.object);
    if (id !== undefined && known.has(id)) digests.set(manifest, id);
  }
  const upload = async (chunk: SizedManifest[]): Promise<Uploaded> => {
    const body = { base, manifests: chunk.map(({ object, source }) => ({ object, source })) };
    const uploaded = await api.send<Uploaded>('POST', route`/v1/bundles/${bundle}/pieces`, body);
    for (const [i, manifest] of chunk.entries()) digests.set(manifest, uploaded.digests[i]);
    return uploaded;
  };
  const uploads = await pMap(inChunks(manifests.filter((manifest) => !digests.has(manifest))), upload, {
    concurrency: 3,
  });
  return {
    ...settings,
    base,
    // The API calls an uploaded chunk a piece.
    pieces: uploads.flatMap(({ piece }) => piece ?? []),
    objects: manifests.map((manifest) => ({ source: manifest.source, digest: digests.get(manifest) })),
  };
}

function measure(manifest: Manifest): SizedManifest {
  const { object, source } = manifest;
  try {
    prepare(object);
  } catch (error) {
    throw error instanceof StatusError ? new StatusError(`${source}: ${error.message}`) : error;
  }
  return { ...manifest, size: checkManifest(object, source) };
}

async function targetOf(api: ApiClient, { cluster, clusterSelector }: UploadFlags): Promise<Target> {
  if (clusterSelector?.trim() === '') throw new StatusError('--cluster-selector needs a value');
  const wrong = cluster?.find((name) => !v.safeParse(ClusterName, name).success);
  if (wrong !== undefined) {
    const advice = wrong.includes(',')
      ? 'repeat --cluster, or write "clusters" as a list'
      : 'see "tidemark cluster list"';
    throw new StatusError(`${JSON.stringify(wrong)} is not a cluster's name: ${advice}`);
  }
  if (clusterSelector !== undefined) return { selector: clusterSelector };
  return { clusters: [...new Set(cluster ?? [await api.pickCluster(undefined)])].sort() };
}

function inChunks(manifests: readonly SizedManifest[]): SizedManifest[][] {
  const chunks: SizedManifest[][] = [];
  let filled = Infinity;
  for (const manifest of manifests) {
    if (filled + manifest.size > CHUNK_BYTES) {
      chunks.push([]);
      filled = 0;
    }
    chunks.at(-1)?.push(manifest);
    filled += manifest.size;
  }
  return chunks;
}

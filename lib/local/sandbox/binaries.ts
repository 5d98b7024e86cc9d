import { existsSync } from 'node:fs';
import { chmod, copyFile, mkdir, mkdtemp, open, readdir, rename, rm, stat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { messageOf, StatusError } from '../../common/errors.ts';
import { DAY } from '../../common/time.ts';
import { findCondaTools, installFromConda } from './conda.ts';
import { installFromEnvtest } from './envtest.ts';
import {
  CONTROLLER_MANAGER,
  fileNameOf,
  findProgram,
  pathFolders,
  type BinaryName,
  type OnProgress,
  type ProgramName,
} from './programs.ts';

export type { BinaryName, OnProgress };

/** Installs programs somewhere under `scratch`, and returns their folder. */
type Installer = (scratch: string) => Promise<string>;

const SCRATCH_PREFIX = '.incomplete-';

/**
 * Finds these programs in KUBEBUILDER_ASSETS or PATH. If any is missing there, all are taken from the cache, so that
 * their versions match. What the cache lacks is downloaded.
 */
export async function findBinaries<Name extends BinaryName>(
  names: readonly Name[],
  onProgress: OnProgress,
): Promise<Record<Name, string>> {
  const missingFrom = (folders: string[]): Name[] => names.filter((name) => findProgram(name, folders) === undefined);
  const pathsIn = (folders: string[]): Record<Name, string> =>
    Object.fromEntries(names.map((name) => [name, findProgram(name, folders)])) as Record<Name, string>;

  const installed = installedFolders();
  if (missingFrom(installed).length === 0) return pathsIn(installed);
  const cache = cacheFolder();
  const missing = missingFrom([cache]);
  if (missing.length > 0) {
    const fromEnvtest: Installer = (scratch) => installFromEnvtest(scratch, onProgress);
    await fetchInto(cache, missing, [...condaInstallers(missing, onProgress), fromEnvtest], onProgress);
  }
  return pathsIn([cache]);
}

export async function findKubectl(onProgress: OnProgress): Promise<string> {
  return (await findBinaries(['kubectl'], onProgress)).kubectl;
}

/**
 * This is separate from `findBinaries`, so that a missing controller manager never makes a sandbox switch to another
 * etcd, which might not open its data.
 */
export async function findControllerManager(onProgress: OnProgress): Promise<string> {
  const cache = cacheFolder();
  const found = findProgram(CONTROLLER_MANAGER, [...installedFolders(), cache]);
  if (found !== undefined) return found;
  const installers = condaInstallers([CONTROLLER_MANAGER], onProgress);
  if (installers.length === 0) {
    throw cannotGet([CONTROLLER_MANAGER], ['it is fetched with micromamba, mamba or conda, and none is on PATH']);
  }
  await fetchInto(cache, [CONTROLLER_MANAGER], installers, onProgress);
  return join(cache, fileNameOf(CONTROLLER_MANAGER));
}

function installedFolders(): string[] {
  return [process.env['KUBEBUILDER_ASSETS'] ?? '', ...pathFolders()];
}

function condaInstallers(names: readonly ProgramName[], onProgress: OnProgress): Installer[] {
  return findCondaTools().map((tool) => (scratch) => installFromConda(tool, names, scratch, onProgress));
}

function cannotGet(names: readonly ProgramName[], causes: string[]): StatusError {
  return new StatusError(
    `cannot get ${names.join(', ')}: ${causes.join('; ')}. ` +
      'Install what is missing on PATH, or in a folder that KUBEBUILDER_ASSETS names.',
  );
}

function cacheFolder(): string {
  const base = process.env['XDG_CACHE_HOME'] || process.env['LOCALAPPDATA'] || join(homedir(), '.cache');
  return resolve(base, 'tidemark', `kubernetes-1.34-${process.platform}-${process.arch}`);
}

async function fetchInto(
  cache: string,
  names: readonly ProgramName[],
  installers: Installer[],
  onProgress: OnProgress,
): Promise<void> {
  onProgress(`fetching ${names.join(', ')} into ${cache}, this one time`);
  await mkdir(cache, { recursive: true }).catch((error: unknown) =>
    Promise.reject(cannotGet(names, [messageOf(error)])),
  );
  await removeAbandonedScratch(cache);

  const causes: string[] = [];
  for (const installer of installers) {
    const lastCause = causes.at(-1);
    if (lastCause !== undefined) onProgress(lastCause);
    try {
      return await install(installer, names, cache);
    } catch (error) {
      causes.push(messageOf(error));
    }
  }
  throw cannotGet(names, causes);
}

/** Each program enters the cache by an atomic rename, so two processes can install at once without a lock. */
async function install(installer: Installer, names: readonly ProgramName[], cache: string): Promise<void> {
  const scratch = await mkdtemp(join(cache, SCRATCH_PREFIX));
  try {
    const folder = await installer(scratch);
    // conda-forge packs the controller manager with the API server. Keeping it now saves a second install.
    const extras = existsSync(join(folder, fileNameOf(CONTROLLER_MANAGER))) ? [CONTROLLER_MANAGER] : [];
    const files = [...new Set([...names, ...extras])].map(fileNameOf);
    for (const file of files) await copyDurably(join(folder, file), join(scratch, file));
    for (const file of files) await rename(join(scratch, file), join(cache, file));
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

// The file is copied, because conda installs links into a package cache that it may clean later.
async function copyDurably(from: string, to: string): Promise<void> {
  await copyFile(from, to);
  await chmod(to, 0o755);
  const file = await open(to, 'r+');
  await file.sync().finally(() => file.close());
}

/** Removes the scratch folders that killed processes left behind. */
async function removeAbandonedScratch(cache: string): Promise<void> {
  for (const name of (await readdir(cache)).filter((entry) => entry.startsWith(SCRATCH_PREFIX))) {
    const changed = (await stat(join(cache, name)).catch(() => undefined))?.mtimeMs ?? Infinity;
    if (changed < Date.now() - DAY) await rm(join(cache, name), { recursive: true, force: true });
  }
}

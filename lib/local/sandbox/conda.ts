import { join } from 'node:path';
import { SECOND } from '../../common/time.ts';
import { findProgram, pathFolders, runProgram, type OnProgress, type ProgramName } from './programs.ts';

const PACKAGES: Record<ProgramName, string> = {
  'kube-apiserver': 'kubernetes-server=1.34.3',
  'kube-controller-manager': 'kubernetes-server=1.34.3',
  kubectl: 'kubernetes-client=1.34.3',
  etcd: 'etcd=3.4.16',
};

export function findCondaTools(): string[] {
  return ['micromamba', 'mamba', 'conda'].flatMap((name) => findProgram(name, pathFolders()) ?? []);
}

/** Installs under `scratch`, and returns the folder that holds the programs. */
export function installFromConda(
  tool: string,
  names: readonly ProgramName[],
  scratch: string,
  onProgress: OnProgress,
): Promise<string> {
  const packages = names.map((name) => PACKAGES[name]);
  return installPackages(tool, packages, scratch, onProgress);
}

/** The same for any packages of conda-forge, such as `etcd=3.4.16`. */
export async function installPackages(
  tool: string,
  packages: readonly string[],
  scratch: string,
  onProgress: OnProgress,
): Promise<string> {
  const prefix = join(scratch, 'env');
  onProgress(`installing ${packages.join(', ')} from conda-forge with ${tool}`);
  const started = Date.now();
  const ticker = setInterval(
    () => onProgress(`still installing (${Math.round((Date.now() - started) / SECOND)}s)`),
    5 * SECOND,
  );
  try {
    await runProgram(tool, [
      'create',
      '--yes',
      '--prefix',
      prefix,
      '--override-channels',
      '--channel',
      'conda-forge',
      ...packages,
    ]);
  } finally {
    clearInterval(ticker);
  }
  return join(prefix, 'bin');
}

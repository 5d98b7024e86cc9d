import { createHash } from 'node:crypto';
import { copyFileSync, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { findCondaTools } from '../../lib/local/sandbox/conda.ts';
import { runProgram } from '../../lib/local/sandbox/programs.ts';

const CLIENTS = {
  k9s: 'k9s=0.50.18',
  helm: 'kubernetes-helm=4.2.0',
  flux: 'flux=2.8.8',
  kustomize: 'kustomize=5.8.1',
  actionlint: 'actionlint=1.7.12',
};

/** The folder that holds k9s, Helm 4, flux, kustomize and actionlint. */
export function fetchClients(): Promise<string> {
  return fetchFromConda(CLIENTS);
}

/** The folder that holds Helm 3. */
export function fetchHelm3(): Promise<string> {
  return fetchFromConda({ helm: 'kubernetes-helm=3.19.0' });
}

/** Takes the package of each program. They are fetched from conda-forge the first time. */
async function fetchFromConda(programs: Record<string, string>): Promise<string> {
  const packages = Object.values(programs);
  const versions = createHash('sha256').update(packages.join(' ')).digest('hex').slice(0, 12);
  const folder = join(process.env['XDG_CACHE_HOME'] || join(homedir(), '.cache'), 'tidemark', `clients-${versions}`);
  if (Object.keys(programs).every((name) => existsSync(join(folder, name)))) return folder;

  const [tool] = findCondaTools();
  if (tool === undefined) throw new Error('the tests of real clients need micromamba, mamba or conda on PATH');
  mkdirSync(folder, { recursive: true });
  const scratch = mkdtempSync(join(folder, 'scratch-'));
  try {
    const prefix = join(scratch, 'env');
    const channel = ['--override-channels', '--channel', 'conda-forge'];
    await runProgram(tool, ['create', '--yes', '--prefix', prefix, ...channel, ...packages]);
    // A program enters the cache by a rename, so that a run that is interrupted leaves no half of one.
    for (const name of Object.keys(programs)) {
      copyFileSync(join(prefix, 'bin', name), join(scratch, name));
      renameSync(join(scratch, name), join(folder, name));
    }
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
  return folder;
}

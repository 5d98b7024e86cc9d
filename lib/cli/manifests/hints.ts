import { existsSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';

const KUSTOMIZATIONS = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];

/**
 * For a file that could not be read as manifests, says which flag it was probably meant for. `given` is the path that
 * led to the file. No folder above it is looked at.
 */
export function flagHint(file: string, given: string): string | undefined {
  if (/^tidemark\.ya?ml$/.test(basename(file))) return `${file} looks like a bundle file: pass it to --config`;
  if (file === given && !['Chart.yaml', ...KUSTOMIZATIONS].includes(basename(file))) return undefined;
  for (let folder = dirname(file); ; folder = dirname(folder)) {
    if (existsSync(join(folder, 'Chart.yaml'))) {
      return `${folder} is a Helm chart: use --chart ${folder}, or "chart:" in a bundle file`;
    }
    if (KUSTOMIZATIONS.some((name) => existsSync(join(folder, name)))) {
      return `${folder} holds a kustomization: use -k ${folder}, or "kustomize:" in a bundle file`;
    }
    if (file === given || relative(given, folder) === '' || resolve(folder) === resolve(folder, '..')) return undefined;
  }
}

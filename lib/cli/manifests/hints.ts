import { existsSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, relative, resolve } from 'node:path';

const KUSTOMIZATIONS = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];

/**
 * For a file that could not be read as manifests, says which flag it was probably meant for. `given` is the path that
 * led to the file. No folder above it is looked at, except for a chart's templates.
 */
export function flagHint(file: string, given: string): string | undefined {
  if (/^tidemark\.ya?ml$/.test(basename(file))) return `${file} looks like a bundle file: pass it to --config`;
  // For helm, -f means a values file.
  if (file === given && /values/i.test(basename(file)))
    return `${file} looks like a chart's values: pass it to --values, since -f takes manifests`;
  const owner = /^(.*)[/\\]templates[/\\]/.exec(resolve(file))?.[1];
  if (owner !== undefined && existsSync(join(owner, 'Chart.yaml')))
    return chartHint(isAbsolute(file) ? owner : relative('.', owner) || '.');
  if (file === given && !['Chart.yaml', ...KUSTOMIZATIONS].includes(basename(file))) return undefined;
  for (let folder = dirname(file); ; folder = dirname(folder)) {
    if (existsSync(join(folder, 'Chart.yaml'))) return chartHint(folder);
    if (KUSTOMIZATIONS.some((name) => existsSync(join(folder, name)))) return kustomizeHint(folder);
    if (file === given || relative(given, folder) === '' || resolve(folder) === resolve(folder, '..')) return undefined;
  }
}

export function chartHint(path: string): string {
  return `${path} is a Helm chart: use --chart ${path}, or "chart:" in a bundle file`;
}

function kustomizeHint(folder: string): string {
  return `${folder} holds a kustomization: use -k ${folder}, or "kustomize:" in a bundle file`;
}

/** A file named `Kustomization` is not read as a manifest, so nothing fails, and the files beside it are taken unbuilt. */
export function unbuiltWarnings(paths: readonly string[]): string[] {
  return paths
    .filter((path) => existsSync(join(path, 'Kustomization')))
    .map((path) => `the files are read as they are, but ${kustomizeHint(path)}`);
}

import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { StatusError } from '../../common/errors.ts';
import type { Input } from '../manifests/files.ts';
import { runRenderer } from './run.ts';
import type { KustomizeSource } from './types.ts';

export interface Rendering {
  inputs: Input[];
  warnings: string[];
}

const BUILDERS = [
  ['kustomize', 'build'],
  ['kubectl', 'kustomize'],
] as const;

export async function buildKustomization({ folder }: KustomizeSource, timeout: number): Promise<Rendering> {
  if (!existsSync(folder)) throw new StatusError(`cannot read ${folder}: there is no such folder`);
  for (const [program, verb] of BUILDERS) {
    // An absolute path cannot be taken for a flag, or for the address of a repository.
    const args = [verb, resolve(folder)];
    const output = await runRenderer({ program, args, described: `${program} ${verb} ${folder}`, timeout });
    if (output === undefined) continue;
    const warnings = output.warnings.map((line) => `${program}: ${line}`);
    return { inputs: [{ name: `${folder} (rendered)`, text: output.text }], warnings };
  }
  throw new StatusError(
    `building ${folder} needs kustomize or kubectl, and neither is on the PATH. ` +
      'Install one: see https://kubectl.docs.kubernetes.io/installation/kustomize/',
  );
}

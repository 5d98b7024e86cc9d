import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { readManifests } from '../../../lib/cli/manifests/read.ts';
import { parseJson } from '../../../lib/kube/json.ts';
import { sharedCluster } from '../../support/cluster.ts';

export const header = (name = 'a') => `apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: ${name}}\n`;

/** A folder with these files, for the length of the test. */
export function folderWith(files: Record<string, string | Buffer>) {
  const folder = mkdtempSync(join(tmpdir(), 'tidemark-manifests-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export function read(content: string | Buffer) {
  return readManifests([folderWith({ 'in.yaml': content })]);
}

export async function readObjects(content: string | Buffer) {
  return (await read(content)).map(({ object }) => object);
}

/** The objects that real kubectl finds in `input`. */
export async function kubectlReads(input: string | Buffer) {
  const cluster = await sharedCluster();
  const { code, stdout, stderr } = await cluster.kubectl(['label', '--local', '-f', '-', 'absent-', '-o', 'json'], {
    input,
  });
  if (code !== 0 || stdout === '') throw new Error(`kubectl found no object: ${stderr}`);
  return stdout.split(/(?<=\n\}\n)/).map((text) => {
    const object = parseJson(text) as { metadata: { labels?: null } };
    // The command itself adds this, empty.
    delete object.metadata.labels;
    return object;
  });
}

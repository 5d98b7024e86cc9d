import { printJson } from '../../../lib/kube/json.ts';
import type { TestTidemark } from '../../support/tidemark.ts';

/** Runs `apply` or `diff` with these objects on standard input. */
export function withObjects(tidemark: TestTidemark, args: string[], objects: object[]) {
  return tidemark.cli([...args, '-f', '-'], { input: objects.map((object) => printJson(object)).join('\n') });
}

export async function statusOf(tidemark: TestTidemark, bundle: string) {
  return (await tidemark.request('GET', `/v1/bundles/${bundle}`)).body;
}

// Times a manual edit of a Deployment, from sending it to seeing its repair on a watch.
import { EventEmitter, once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { sleep } from '../../lib/common/wait.ts';
import { parseJson, textIn, type JsonObject } from '../../lib/kube/json.ts';
import type { Cluster } from './cluster.ts';
import type { RunCli } from './local.ts';
import { median, ms, percentile, timed } from './report.ts';
import type { Scope } from './scope.ts';

export const DEPLOYMENTS = '/apis/apps/v1/namespaces/default/deployments';
export const [IMAGE, WARM_UP, EDITS] = ['nginx:1.27', 30, 300];
const [OWNED, PAUSE_MS] = [20, 100];

/** Gives the name of the Deployment that gets the nth edit. */
type Target = (n: number) => string;
export type EditTimes = [ours: number[], theirs: number[]];

export function deployment(name: string): JsonObject {
  const template = { metadata: { labels: { name } }, spec: { containers: [{ name: 'web', image: IMAGE }] } };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name },
    spec: { selector: { matchLabels: { name } }, template },
  };
}

/** Applies a bundle of Deployments. They take turns, so that no repair counts as contested. */
export async function applyDeployments(scope: Scope, tidemark: RunCli, bundle: string): Promise<Target> {
  const file = join(scope.folder(), 'bundle.json');
  const items = Array.from({ length: OWNED }, (_, i) => deployment(`${bundle}-${i}`));
  writeFileSync(file, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  await tidemark('apply', bundle, '-f', file, '--wait');
  return (n) => `${bundle}-${n % OWNED}`;
}

type Side = [cluster: Cluster, target: Target];

/** Gives a function that edits both sides in turn, `count` times each. */
export async function editsInTurn(first: Side, second: Side): Promise<(count: number) => Promise<EditTimes>> {
  const [editFirst, editSecond] = [await editorOf(first), await editorOf(second)];
  return async (count) => {
    const [ours, theirs]: EditTimes = [[], []];
    for (let n = 0; n < count; n++) {
      ours.push(await editFirst(n));
      theirs.push(await editSecond(n));
    }
    return [ours, theirs];
  };
}

async function editorOf([{ client, ok }, target]: Side): Promise<(n: number) => Promise<number>> {
  const repairs = new EventEmitter();
  const watch = await client.open({ path: DEPLOYMENTS, query: { watch: '1' }, timeoutMs: 3.6e6 });
  const lines = createInterface({ input: watch.body }).on('error', () => undefined);
  lines.on('line', (line) => {
    const event = parseJson(line);
    const image = textIn(event, 'object', 'spec', 'template', 'spec', 'containers', 0, 'image');
    if (image === IMAGE) repairs.emit(textIn(event, 'object', 'metadata', 'name') ?? '');
  });
  return async (n) => {
    const name = target(n);
    await sleep(PAUSE_MS);
    const patch = [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: `nginx:oops-${n}` }];
    const signal = AbortSignal.timeout(30_000);
    return timed(() =>
      Promise.all([
        once(repairs, name, { signal }),
        ok('PATCH', `${DEPLOYMENTS}/${name}?fieldManager=kubectl-edit`, patch),
      ]),
    );
  };
}

export function medianAndTail(times: readonly number[]): string {
  return `${ms(median(times))}; p99 ${ms(percentile(times, 0.99))}`;
}

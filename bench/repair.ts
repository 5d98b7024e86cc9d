// Measures the time from sending a manual edit to seeing its repair on a watch.
import { EventEmitter, once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { sleep } from '../lib/common/wait.ts';
import { parseJson, textIn, type JsonObject } from '../lib/kube/json.ts';
import { startCluster } from './support/cluster.ts';
import { startUp } from './support/local.ts';
import { Pods } from './support/pods.ts';
import { startRole } from './support/processes.ts';
import { figure, median, ms, percentile, timed, type Report } from './support/report.ts';
import { atRate, type Scope } from './support/scope.ts';

const DEPLOYMENTS = '/apis/apps/v1/namespaces/default/deployments';
const [IMAGE, WARM_UP, EDITS, OWNED] = ['nginx:1.27', 30, 300, 20];
const PAUSE_MS = 100;

function deployment(name: string): JsonObject {
  const template = { metadata: { labels: { name } }, spec: { containers: [{ name: 'web', image: IMAGE }] } };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name },
    spec: { selector: { matchLabels: { name } }, template },
  };
}

export async function repair(scope: Scope, report: Report): Promise<void> {
  const cluster = await startCluster(scope);
  const { server, ca, token, client, ok } = cluster;
  const pods = new Pods(cluster, 500);
  await pods.create();
  await ok('POST', DEPLOYMENTS, deployment('peer'));
  const tidemark = await startUp(scope, cluster);
  const file = join(scope.folder(), 'bundle.json');
  const items = Array.from({ length: OWNED }, (_, i) => deployment(`owned-${i}`));
  writeFileSync(file, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  await tidemark('apply', 'bench', '-f', file, '--wait');
  await startRole(scope, 'put-loop').ask({ server, ca, token, path: DEPLOYMENTS, name: 'peer', image: IMAGE });

  const repairs = new EventEmitter();
  const watch = await client.open({ path: DEPLOYMENTS, query: { watch: '1' }, timeoutMs: 3.6e6 });
  const lines = createInterface({ input: watch.body }).on('error', () => undefined);
  lines.on('line', (line) => {
    const event = parseJson(line);
    const image = textIn(event, 'object', 'spec', 'template', 'spec', 'containers', 0, 'image');
    if (image === IMAGE) repairs.emit(textIn(event, 'object', 'metadata', 'name') ?? '');
  });
  const edit = async (name: string, n: number): Promise<number> => {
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
  const compare = async (count: number): Promise<[number[], number[]]> => {
    const [ours, theirs]: [number[], number[]] = [[], []];
    for (let n = 0; n < count; n++) {
      ours.push(await edit(`owned-${n % OWNED}`, n));
      theirs.push(await edit('peer', n));
    }
    return [ours, theirs];
  };
  const show = (work: string, [ours, theirs]: [number[], number[]]): void => {
    const both = (times: number[]): string => `${ms(median(times))}; p99 ${ms(percentile(times, 0.99))}`;
    report({
      work,
      tidemark: both(ours),
      peer: `watch and PUT: ${both(theirs)}`,
      result: median(ours) / median(theirs),
      atMost: 5,
    });
  };

  await compare(WARM_UP);
  show('Hand edit to repair, median', await compare(EDITS));
  const stop = atRate(100, () => pods.touch());
  const busy = await compare(EDITS);
  show(`The same under ${figure(await stop())} other events a second`, busy);
}

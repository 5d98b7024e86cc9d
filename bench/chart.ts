import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { sleep } from '../lib/common/wait.ts';
import { listIn } from '../lib/kube/json.ts';
import { fetchClients } from '../test/clients/programs.ts';
import { startCluster, type Cluster } from './support/cluster.ts';
import { startUp } from './support/local.ts';
import { median, ms, timed, type Report } from './support/report.ts';
import type { Scope } from './support/scope.ts';

const ROUNDS = 5;
const APPS = 50;
const RESOURCES = ['serviceaccounts', 'configmaps', 'services', 'deployments'];

const TEMPLATE = `{{- range $i := until ${APPS} }}
{{- $name := printf "%s-%d" $.Release.Name $i }}
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: {{ $name }}, labels: { app: {{ $name }} } }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: {{ $name }}, labels: { app: {{ $name }} } }
data: { PORT: "8080", NAME: {{ $name }} }
---
apiVersion: v1
kind: Service
metadata: { name: {{ $name }}, labels: { app: {{ $name }} } }
spec:
  clusterIP: None
  selector: { app: {{ $name }} }
  ports: [{ name: http, port: 80, targetPort: 8080 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: {{ $name }}, labels: { app: {{ $name }} } }
spec:
  replicas: 2
  selector: { matchLabels: { app: {{ $name }} } }
  template:
    metadata: { labels: { app: {{ $name }} } }
    spec:
      serviceAccountName: {{ $name }}
      containers:
        - name: app
          image: registry.example/app:1.0
          envFrom: [{ configMapRef: { name: {{ $name }} } }]
          ports: [{ containerPort: 8080 }]
          resources: { requests: { cpu: 100m, memory: 128Mi } }
          readinessProbe: { httpGet: { path: /ready, port: 8080 } }
{{- end }}
`;

/** Each tool has its own API server, so that Tidemark does not record Helm's writes. Neither waits for health. */
export async function chart(scope: Scope, report: Report): Promise<void> {
  const folder = scope.folder();
  mkdirSync(join(folder, 'templates'));
  writeFileSync(join(folder, 'Chart.yaml'), 'apiVersion: v2\nname: apps\nversion: 1.0.0\n');
  writeFileSync(join(folder, 'templates/apps.yaml'), TEMPLATE);
  const path = process.env['PATH'];
  process.env['PATH'] = `${await fetchClients()}${delimiter}${path}`;
  scope.defer(() => (process.env['PATH'] = path));

  const [recorded, plain] = [await startCluster(scope), await startCluster(scope)];
  const tidemark = await startUp(scope, recorded);
  const helm = (...args: string[]): Promise<unknown> =>
    promisify(execFile)('helm', [...args, '--kubeconfig', plain.kubeconfig]);
  const [ours, theirs]: [number[], number[]] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    const name = `shop-${round}`;
    ours.push(await install(recorded, name, () => tidemark('apply', name, '--chart', folder, '-n', name, '--wait')));
    theirs.push(await install(plain, name, () => helm('install', name, folder, '-n', name)));
  }
  report({
    work: `Render and apply a chart of ${APPS * RESOURCES.length} objects`,
    tidemark: ms(median(ours)),
    peer: `\`helm install\`: ${ms(median(theirs))}`,
    result: median(ours) / median(theirs),
    atMost: 1.5,
  });
}

/** Times `command`, which is to fill a new namespace, and checks that it did. */
async function install({ ok }: Cluster, namespace: string, command: () => Promise<unknown>): Promise<number> {
  await ok('POST', '/api/v1/namespaces', { metadata: { name: namespace } });
  await sleep(2000);
  const time = await timed(command);
  for (const resource of RESOURCES) {
    const base = resource === 'deployments' ? '/apis/apps/v1' : '/api/v1';
    const { length } = listIn(await ok('GET', `${base}/namespaces/${namespace}/${resource}`), 'items');
    if (length !== APPS) throw new Error(`${namespace} has ${length} ${resource}, and not ${APPS}`);
  }
  return time;
}

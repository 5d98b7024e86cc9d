import { randomUUID } from 'node:crypto';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { StatusError } from '../../common/errors.ts';
import type { Capabilities } from '../../kube/capabilities.ts';
import type { Input } from '../manifests/files.ts';
import type { Rendering } from './kustomize.ts';
import { runRenderer } from './run.ts';
import type { ChartSource } from './types.ts';

export interface ChartRelease {
  name: string;
  namespace: string;
  capabilities: Pick<Capabilities, 'version' | 'apiVersions'>;
}

export async function renderChart(chart: ChartSource, release: ChartRelease, timeout: number): Promise<Rendering> {
  if (chart.values.some((path) => path === '-' || path === '/dev/stdin')) {
    throw new StatusError('--values cannot read standard input: give it a file');
  }
  // Each value is joined to its flag or comes after `--`, so that none can be taken for a flag.
  const args = [
    'template',
    `--namespace=${release.namespace}`,
    '--include-crds',
    '--skip-tests',
    `--kube-version=${release.capabilities.version}`,
    ...release.capabilities.apiVersions.map((api) => `--api-versions=${api}`),
    // Helm reads this flag as a line of CSV, so a path with a comma needs quotes.
    ...chart.values.map((path) => `--values="${resolve(path).replaceAll('"', '""')}"`),
    ...chart.setJson.map((assignment) => `--set-json=${assignment}`),
    ...chart.set.map((assignment) => `--set=${assignment}`),
    ...(chart.version === undefined ? [] : [`--version=${chart.version}`]),
    '--',
    release.name,
    chart.isLocal ? resolve(chart.ref) : chart.ref,
  ];
  const described = `helm template ${describeChart(chart)}`;
  const output = await runRenderer({ program: 'helm', args, described, timeout, env: withoutCluster() });
  if (output === undefined) {
    throw new StatusError(
      'a chart needs helm 3 or 4, which is not on the PATH. Install it: see https://helm.sh/docs/intro/install/',
    );
  }
  const warnings = output.warnings.filter((line) => !PULL_REPORT.test(line)).map((line) => `helm: ${line}`);
  return { inputs: byTemplate(output.text, describeChart(chart)), warnings };
}

/** A chart's address may hold a password. */
export function describeChart({ ref }: ChartSource): string {
  return ref.replace(/^(\w+:\/\/)[^/]*@/, '$1');
}

/** `helm template` has no need of a cluster. With no kubeconfig it cannot reach the user's current one either. */
function withoutCluster(): NodeJS.ProcessEnv {
  const kept = Object.entries(process.env).filter(([name]) => !/^(HELM_KUBE|HELM_DEBUG|KUBERNETES_)/.test(name));
  return { ...Object.fromEntries(kept), KUBECONFIG: join(tmpdir(), `absent-${randomUUID()}`) };
}

/** Some versions of helm print these lines before the manifests of a chart that they pull from a registry. */
const PULL_REPORT = /^(Pulled: |Digest: |\S+ contains an underscore\.$)/;

/** Splits helm's output at its `# Source:` comments, so that an error can name the template. */
export function byTemplate(output: string, chart: string): Input[] {
  const [before = '', ...parts] = output.split(/^---\n# Source: (.*)\n\ufeff?/m);
  const texts = new Map<string, string>();
  if (!PULL_REPORT.test(before) || /^---$/m.test(before)) texts.set(chart, before);
  const crds = new Set<string>();
  for (let i = 0; i < parts.length; i += 2) {
    const [template = '', text = ''] = parts.slice(i, i + 2);
    // A subchart that is used under two aliases brings its CRDs twice, and `helm install` skips the second copy.
    if (/(^|\/)crds\//.test(template)) {
      if (crds.has(text.trim())) continue;
      crds.add(text.trim());
    }
    texts.set(template, texts.has(template) ? `${texts.get(template)}---\n${text}` : text);
  }
  return [...texts].map(([name, text]) => ({ name: `${name} (rendered)`, text }));
}

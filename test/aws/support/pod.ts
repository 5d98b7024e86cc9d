// The test's API server has no nodes, so the chart's pod is admitted but never runs. The built command runs in its place.
import { kubeconfigText, serviceAccountToken, startForward, tempFile } from '../../cli/clusters/support.ts';
import type { TestCluster } from '../../support/cluster.ts';

export const RELEASE = 'tidemark-forwarder';
export const DEPLOYMENT = `/apis/apps/v1/namespaces/tidemark/deployments/${RELEASE}`;

/** The container's environment, as a kubelet would make it. */
export async function podEnv(cluster: TestCluster, apiHost = '127.0.0.1') {
  const [container] = (await cluster.ok('GET', DEPLOYMENT)).spec.template.spec.containers;
  const env: Record<string, string> = {};
  for (const { name, value, valueFrom } of container.env) {
    const ref = valueFrom?.secretKeyRef;
    env[name] =
      value?.replace('$(KUBERNETES_SERVICE_HOST)', apiHost) ??
      atob((await cluster.ok('GET', `/api/v1/namespaces/tidemark/secrets/${ref.name}`)).data[ref.key]);
  }
  return env;
}

interface PodOptions {
  env: Record<string, string | undefined>;
  args?: string[];
  /** The name by which the pod reaches the API server. */
  apiHost?: string;
}

/** Runs the installed container's arguments with its environment and service account, until the test ends. */
export async function startPod(cluster: TestCluster, { env, args = [], apiHost = '127.0.0.1' }: PodOptions) {
  const [container] = (await cluster.ok('GET', DEPLOYMENT)).spec.template.spec.containers;
  const user = { token: await serviceAccountToken(cluster, 'tidemark', RELEASE) };
  const server = { server: cluster.server.replace('127.0.0.1', apiHost), 'tls-server-name': 'kubernetes.default.svc' };
  const KUBECONFIG = tempFile(kubeconfigText(cluster, user, server));
  const all = { ...(await podEnv(cluster, apiHost)), ...env, KUBECONFIG };
  return startForward([...container.args, '--bind=127.0.0.1', '--port=0', ...args], all);
}

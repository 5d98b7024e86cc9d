import type { Command } from 'commander';
import { AUDIT_POLICY } from '../../audit/policy.ts';
import type { AuditSource } from '../../contract/clusters.ts';
import type { NewToken } from '../../contract/tokens.ts';
import { printYaml } from '../../kube/yaml-out.ts';
import { apiOf, route, type ApiClient } from '../api-client.ts';
import { examples, outputOption, stackOption } from '../options.ts';
import { print, printLines, report, type OutputFlags } from '../output.ts';
import { eksAuditSteps } from './audit-eks.ts';
import { printSteps, sanitizeName } from './steps.ts';

const POLICY_FILE = '/etc/kubernetes/tidemark/audit-policy.yaml';
const KUBECONFIG_FILE = '/etc/kubernetes/tidemark/audit-webhook.yaml';

// By default the API server holds events for 30 seconds, and sends batches of any size, which Tidemark would refuse.
const SERVER_FLAGS = [
  `--audit-policy-file=${POLICY_FILE}`,
  `--audit-webhook-config-file=${KUBECONFIG_FILE}`,
  '--audit-webhook-batch-max-wait=1s',
  '--audit-webhook-initial-backoff=1s',
  '--audit-webhook-truncate-enabled=true',
  '--audit-webhook-truncate-max-event-size=1000000',
  '--audit-webhook-truncate-max-batch-size=3500000',
];

export function addClusterAuditCommand(cluster: Command): void {
  cluster
    .command('audit <name>')
    .description('print what the API server needs to tell Tidemark who made each change. It makes a token for that')
    .option('--eks', "print how to subscribe the stack to EKS's audit log instead")
    .addOption(stackOption())
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark cluster audit prod', 'tidemark cluster audit prod --eks'))
    .action(async (name: string, flags: OutputFlags & { eks?: boolean; stack: string }, command: Command) => {
      const api = apiOf(command);
      const source = await api.get<AuditSource>(route`/v1/clusters/${name}/audit`);
      if (!flags.eks) return report(flags, await webhookSetup(api, name), printWebhookSetup);
      const steps = eksAuditSteps(source, flags.stack);
      report(flags, { cluster: name, steps }, () => printSteps(`To learn who makes each change in ${name}:`, steps));
    });
}

interface WebhookSetup {
  cluster: string;
  policy: string;
  kubeconfig: string;
  flags: string[];
  tokenId: string;
}

async function webhookSetup(api: ApiClient, cluster: string): Promise<WebhookSetup> {
  const request = { name: sanitizeName(`audit-${cluster}`, /[^\w.-]/g, 100), role: 'audit', clusters: [cluster] };
  const { secret, token } = await api.send<NewToken>('POST', '/v1/tokens', request);
  const { endpoint, ca } = api.config;
  const server = {
    server: endpoint + route`/v1/clusters/${cluster}/audit`,
    ...(ca !== undefined && { 'certificate-authority-data': Buffer.from(ca).toString('base64') }),
  };
  const name = 'tidemark';
  const kubeconfig = printYaml({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: server }],
    users: [{ name, user: { token: secret } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    'current-context': name,
  });
  return { cluster, policy: printYaml(AUDIT_POLICY), kubeconfig, flags: SERVER_FLAGS, tokenId: token.id };
}

function printWebhookSetup({ cluster, policy, kubeconfig, flags, tokenId }: WebhookSetup): void {
  print(`# Save this as ${POLICY_FILE} on each control plane node of ${cluster}.`, 'bold');
  printLines(`${policy.trimEnd()}\n---`);
  print(`# Save this as ${KUBECONFIG_FILE}, readable only by the API server.`, 'bold');
  print(
    `# Its token is shown once, and can only send this cluster's events. To end it: tidemark token revoke ${tokenId}`,
  );
  printLines(kubeconfig);
  print('# Then start kube-apiserver with these flags:', 'bold');
  for (const flag of flags) print(`#   ${flag}`);
}

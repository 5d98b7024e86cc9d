// The steps that the user must run for a cluster that is reached through the relay.
import type { ClusterSummary } from '../../contract/clusters.ts';
import { BUILD_IMAGE, NAMESPACE, RELEASE, revocations, sh, type SetupStep } from './steps.ts';

interface RelaySetup {
  cluster: ClusterSummary;
  /** How the cluster was reached until now, if it was known. */
  earlier: ClusterSummary['access'] | undefined;
  endpoint: string;
  /** The forwarder's new token. If it is absent, the forwarder keeps the one that it has. */
  token: string | undefined;
  isLocal: boolean;
}

export function relaySteps({ cluster, earlier, endpoint, token, isLocal }: RelaySetup): SetupStep[] {
  if (token === undefined) {
    return [{ title: 'The forwarder has a token already. --new-token makes another, with its command.', commands: [] }];
  }
  // Values are reused, so that relay.namespaces stays. An earlier identity in AWS must not, since it is taken back.
  const forget = earlier === undefined || isLocal ? '' : ' --set-string bus=,aws.secretName=,aws.roleArn=';
  const helm =
    `helm upgrade --install ${RELEASE} infra/chart -n ${NAMESPACE} --create-namespace --reset-then-reuse-values` +
    ' --set-string image="${IMAGE:?}" --set relay.enabled=true ' +
    sh`--set-string cluster=${cluster.name} --set-string endpoint=${endpoint} --set-string token.value=${token}` +
    forget;
  const start: SetupStep[] = isLocal
    ? [
        {
          title: 'Run its forwarder on this machine, until you stop it. The token is shown only now.',
          commands: [sh`tidemark forward --cluster ${cluster.name} --relay --endpoint ${endpoint} --token ${token}`],
        },
        { title: `"tidemark up" listens only on this machine. Where pods can reach it: ${helm}`, commands: [] },
      ]
    : [
        {
          title: `Once for all clusters, from Tidemark's source folder, with IMAGE set to a tag in a registry of yours: ${BUILD_IMAGE}`,
          commands: [],
        },
        {
          title:
            'Install the forwarder. The token is shown only now. It may write anywhere, unless you set relay.namespaces.',
          commands: [helm],
        },
      ];
  const revoke = { title: 'When it is ready, revoke the tokens that it had.', commands: revocations(cluster) };
  const unused = {
    title: `Then take back what is no longer used: ${earlier === 'eks' ? "the functions' access entries" : 'its kubeconfig in Secrets Manager'}, and the forwarder's IAM role or user.`,
    commands: [],
  };
  return [
    ...start,
    ...(revoke.commands.length > 0 ? [revoke] : []),
    ...(earlier === 'eks' || earlier === 'secret' ? [unused] : []),
  ];
}

// The steps that the user must run after `cluster add` and `cluster remove`, as commands for a POSIX shell.
import { createHash } from 'node:crypto';
import type { ClusterSummary } from '../../contract/clusters.ts';
import { SOURCE_PREFIX } from '../../wire/messages.ts';
import { print, printLines } from '../output.ts';

export interface SetupStep {
  title: string;
  commands: string[];
}

interface Setup {
  cluster: ClusterSummary;
  stack: string;
  endpoint: string;
  bus: string;
  roles: { reconcile: string; sync: string };
  /** The forwarder's new token. If it is absent, the forwarder keeps the one that it has. */
  token: string | undefined;
  /** The user that the kubeconfig authenticates as. */
  user: string | undefined;
  /** The cluster used to be reached with a kubeconfig in Secrets Manager, which is no longer needed. */
  hasUnusedSecret: boolean;
}

export const NAMESPACE = 'tidemark';
/** The name of the Helm release, of its service account, and of the Secret that holds its token. */
export const RELEASE = 'tidemark-forwarder';
// Without --platform, Docker builds for this machine's processor, which often differs from that of the nodes.
export const BUILD_IMAGE =
  'docker build --platform "linux/${ARCH:-amd64}" -f infra/Dockerfile -t "${IMAGE:?}" . && docker push "$IMAGE"';
const POD_IDENTITY_TRUST = policyOf({
  Effect: 'Allow',
  Principal: { Service: 'pods.eks.amazonaws.com' },
  Action: ['sts:AssumeRole', 'sts:TagSession'],
});

/** Builds a shell command, and quotes each inserted value so that it stays one word. */
export function sh(literals: TemplateStringsArray, ...values: string[]): string {
  const quote = (text: string): string => (/^[\w./:=@+-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`);
  return String.raw(literals, ...values.map(quote));
}

/** Makes `name` valid under another service's rules. A changed name gets a hash, so that two names never collide. */
export function sanitizeName(name: string, forbidden: RegExp, maxLength: number): string {
  const allowed = name.replace(forbidden, '-');
  if (allowed === name && name.length <= maxLength) return name;
  return `${allowed.slice(0, maxLength - 11)}-${createHash('sha256').update(name).digest('hex').slice(0, 10)}`;
}

function policyOf(...Statement: object[]): object {
  return { Version: '2012-10-17', Statement };
}

/**
 * The policy allows events from one source only. The source alone says which cluster an event is from, so this stops
 * one cluster's forwarder from writing another's history.
 */
export function forwarderPolicy(cluster: string, Resource: string): object {
  const Condition = { StringEquals: { 'events:source': SOURCE_PREFIX + cluster } };
  return policyOf(
    { Effect: 'Allow', Action: 'events:PutEvents', Resource, Condition },
    { Effect: 'Allow', Action: 'events:DescribeEventBus', Resource },
  );
}

export function installSteps(setup: Setup): SetupStep[] {
  const { cluster, endpoint, bus } = setup;
  const values = sh`--set-string cluster=${cluster.name} --set-string endpoint=${endpoint} --set-string bus=${bus}`;
  const keys = cluster.eks ? '' : ` --set-string aws.secretName=${RELEASE}-aws`;
  const install = {
    title:
      "Install the forwarder, from Tidemark's source folder. Set IMAGE to a tag in a registry of yours, and ARCH=arm64 for ARM nodes.",
    commands: [
      BUILD_IMAGE,
      `helm upgrade --install ${RELEASE} infra/chart -n ${NAMESPACE} --set-string image="$IMAGE" ${values}${keys}`,
    ],
  };
  const unused = { title: 'Its kubeconfig is no longer used: delete it from Secrets Manager.', commands: [] };
  return [
    ...tokenSteps(setup),
    awsStep(setup),
    install,
    ...accessSteps(setup),
    ...(setup.hasUnusedSecret ? [unused] : []),
  ];
}

function tokenSteps({ token, cluster }: Setup): SetupStep[] {
  if (token === undefined)
    return [{ title: 'The forwarder has a token already. --new-token makes another.', commands: [] }];
  const apply = '--dry-run=client -o yaml | kubectl apply --server-side --force-conflicts -f -';
  const store = {
    title: "Store the forwarder's token. It is shown only now.",
    commands: [
      `kubectl create namespace ${NAMESPACE} ${apply}`,
      `${sh`printf %s ${token}`} | kubectl create secret generic ${RELEASE} -n ${NAMESPACE} --from-file=token=/dev/stdin ${apply}`,
    ],
  };
  const replace = {
    title: 'Restart a running forwarder with it, and revoke the tokens that it had.',
    commands: [`kubectl rollout restart deployment ${RELEASE} -n ${NAMESPACE}`, ...revocations(cluster)],
  };
  return cluster.forwarderTokens.length === 0 ? [store] : [store, replace];
}

export function revocations({ forwarderTokens }: ClusterSummary): string[] {
  return forwarderTokens.map((id) => sh`tidemark token revoke ${id}`);
}

function awsStep({ cluster: { name, eks }, stack, bus }: Setup): SetupStep {
  const identity = sanitizeName(`${stack}-forwarder-${name}`, /[^\w+=.@-]/g, 64);
  const policy = sh`--policy-name forward --policy-document ${JSON.stringify(forwarderPolicy(name, bus))}`;
  if (eks === undefined) {
    return {
      title:
        'Let it send as this cluster and no other. If pods can assume a role there, give the policy to a role instead.',
      commands: [
        `aws iam create-user --user-name ${identity}`,
        `aws iam put-user-policy --user-name ${identity} ${policy}`,
        `aws iam create-access-key --user-name ${identity} --query 'AccessKey.[AccessKeyId,SecretAccessKey]' --output text` +
          ` | awk '{ print "AWS_ACCESS_KEY_ID=" $1; print "AWS_SECRET_ACCESS_KEY=" $2 }'` +
          ` | kubectl create secret generic ${RELEASE}-aws -n ${NAMESPACE} --from-env-file=/dev/stdin`,
      ],
    };
  }
  return {
    title: 'Let it send as this cluster and no other. This needs the add-on eks-pod-identity-agent.',
    commands: [
      sh`aws iam create-role --role-name ${identity} --assume-role-policy-document ${JSON.stringify(POD_IDENTITY_TRUST)}`,
      `aws iam put-role-policy --role-name ${identity} ${policy}`,
      sh`aws eks create-pod-identity-association --region ${eks.region} --cluster-name ${eks.name} --namespace ${NAMESPACE}` +
        ` --service-account ${RELEASE} --role-arn "$(aws iam get-role --role-name ${identity} --query Role.Arn --output text)"`,
    ],
  };
}

function accessSteps({ cluster: { eks }, roles, user }: Setup): SetupStep[] {
  const narrower = 'A role for only the kinds in your bundles will do in place of cluster-admin.';
  const bind = 'kubectl create clusterrolebinding tidemark-reconcile --clusterrole cluster-admin';
  if (eks === undefined) {
    const title = `Let the kubeconfig's user write, unless it may already. ${narrower}`;
    return user === undefined ? [] : [{ title, commands: [`${bind} ${sh`--user ${user}`}`] }];
  }
  const entry = (name: keyof Setup['roles']): string =>
    sh`aws eks create-access-entry --region ${eks.region} --cluster-name ${eks.name} --principal-arn ${roles[name]} --kubernetes-groups tidemark:${name}`;
  return [
    {
      title: `Let reconcile apply bundles. ${narrower}`,
      commands: [entry('reconcile'), `${bind} --group tidemark:reconcile`],
    },
    {
      title: 'Let sync write stamps. Leave this out if you set no stamp rules.',
      commands: [
        entry('sync'),
        "kubectl create clusterrole tidemark-sync --verb list,patch --resource '*.*'",
        'kubectl create clusterrolebinding tidemark-sync --clusterrole tidemark-sync --group tidemark:sync',
      ],
    },
  ];
}

export function removalSteps(cluster: ClusterSummary): SetupStep[] {
  const { access, secretId, forwarderTokens } = cluster;
  if (access === 'local') return [{ title: '"tidemark up" adds it again if it is given that context.', commands: [] }];
  if (access === 'relay') {
    const title = "Its forwarder's token is revoked. Stop the forwarder, which also takes back its rights.";
    return [{ title, commands: [`helm uninstall ${RELEASE} -n ${NAMESPACE}`] }];
  }
  const steps: SetupStep[] = [
    {
      title: 'Stop its forwarder, and delete the IAM role or user that it sent with.',
      commands: [
        `helm uninstall ${RELEASE} -n ${NAMESPACE}`,
        `kubectl delete secret ${RELEASE} ${RELEASE}-aws -n ${NAMESPACE} --ignore-not-found`,
      ],
    },
  ];
  if (forwarderTokens.length > 0)
    steps.push({ title: "Revoke the forwarder's token.", commands: revocations(cluster) });
  if (secretId !== undefined) {
    const commands = [sh`aws secretsmanager delete-secret --secret-id ${secretId} --force-delete-without-recovery`];
    steps.push({ title: 'Delete its kubeconfig.', commands });
  }
  if (access !== 'none') {
    steps.push({
      title: `Take back the right to write${access === 'eks' ? ", and delete the functions' two access entries" : ''}.`,
      commands: [
        'kubectl delete clusterrolebinding/tidemark-reconcile clusterrolebinding/tidemark-sync clusterrole/tidemark-sync --ignore-not-found',
      ],
    });
  }
  return steps;
}

/** Prints the titles as shell comments, so that the whole output can be saved and run. */
export function printSteps(headline: string, steps: readonly SetupStep[]): void {
  print(`# ${headline}`, 'bold');
  for (const { title, commands } of steps) {
    print();
    print(`# ${title}`, 'cyan');
    for (const command of commands) printLines(command);
  }
}

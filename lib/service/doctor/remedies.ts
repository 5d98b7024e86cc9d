// What to do about each failure. `stack` is undefined in local mode, whose remedies name nothing of AWS.
import type { Access } from '../../clusters/clusters.ts';
import type { ClusterFailure } from '../../work/access-review.ts';

type Stack = string | undefined;
export type ProbedQueue = 'sync' | 'reconcile' | 'compact' | 'notify' | 'ingest' | 'repair';

const LOCAL_LOG = 'Look for the cause in the output of "tidemark up"';
const COMPARE = 'Compare the stack with its template (CloudFormation drift detection), and undo what differs.';
const STEPS = '"tidemark cluster add" prints the steps again.';

export function tableRemedy(stack: Stack): string {
  return stack === undefined
    ? 'Check that the disk with the data folder has room and can be written, and restart "tidemark up".'
    : `Check that the table is not throttled, and that the role of ${stack}-api may write to it. ${COMPARE}`;
}

export function bucketRemedy(stack: Stack, reader: string): string {
  if (stack === undefined) return 'Check that table/bucket in the data folder is a folder, and that you may read it.';
  const vpc = reader === 'reconcile' || reader === 'sync' ? ' In a VPC it needs a route to S3.' : '';
  return `Check that the bucket exists, and that the role of ${stack}-${reader} may read and list it.${vpc} ${COMPARE}`;
}

export function busRemedy(stack: Stack): string {
  return `Check that the bus ${stack} exists, and that the role of ${stack}-api may put events on it. ${COMPARE}`;
}

export function sendRemedy(stack: Stack, queue: ProbedQueue, sender: string): string {
  return stack === undefined
    ? `${LOCAL_LOG}, and restart it.`
    : `Check that the ${queue} queue exists, and that the role of ${stack}-${sender} may send to it. ${COMPARE}`;
}

export function workerRemedy(stack: Stack, queue: ProbedQueue): string {
  const busy = 'If it is only busy, try again later.';
  if (stack === undefined) return `${LOCAL_LOG}, and restart it. ${busy}`;
  const worker = `${stack}-${queue === 'repair' ? 'reconcile' : queue}`;
  const rule = queue === 'ingest' ? `the rule on the bus ${stack} is enabled and has no dead letters, that ` : '';
  const vpc = ['ingest', 'compact', 'notify'].includes(queue) ? '' : ' In a VPC it needs a route to DynamoDB and SQS.';
  return (
    `Check that ${rule}the ${queue} queue's trigger on the function ${worker} is enabled, and that the function is ` +
    `not throttled. Then read the log /aws/lambda/${worker}.${vpc} ${busy}`
  );
}

export function backlogRemedy(stack: Stack): string {
  const check =
    stack === undefined
      ? 'this machine has CPU to spare'
      : `neither the function ${stack}-ingest nor the table is throttled`;
  return `Wait for it to catch up. If it does not, check that ${check}, or record fewer resources with --exclude.`;
}

const FORWARDER_LOG = 'kubectl logs -n tidemark deployment/tidemark-forwarder';
const FORWARDER_REMEDIES = {
  neverConnected: `Install the forwarder: ${STEPS} If it runs, check its endpoint and token, and read "${FORWARDER_LOG}".`,
  neverHeard: `Check the bus's ARN that the forwarder was given, and its AWS identity and policy. Read "${FORWARDER_LOG}".`,
  silent: `Check that the forwarder runs, and that it reaches its API server and the bus. Read "${FORWARDER_LOG}".`,
  notRecording: 'If it has just started, try again. "tidemark cluster list" says why a resource is not recorded.',
  stale: `Try again in a minute. If the same resources are named, read "${FORWARDER_LOG}", and restart the forwarder.`,
};
export type ForwarderProblem = keyof typeof FORWARDER_REMEDIES;

const RELAY_REMEDY =
  "Check that the cluster's forwarder runs with --relay, and that it reaches its API server and Tidemark. Read its log. " +
  '"tidemark cluster add NAME --relay --new-token" prints the command that installs it.';

export function forwarderRemedy(stack: Stack, { type }: Access, problem: ForwarderProblem): string {
  if (type === 'relay' && problem !== 'notRecording') return RELAY_REMEDY;
  if (stack !== undefined || problem === 'notRecording') return FORWARDER_REMEDIES[problem];
  if (problem === 'stale') return `${LOCAL_LOG}. If the same resources are named a minute later, restart it.`;
  return `Check that "tidemark up" was given this cluster's context, and that kubectl reaches it. ${LOCAL_LOG}.`;
}

export function reachRemedy(stack: Stack, { type }: Access, cause: ClusterFailure['cause']): string {
  if (cause === 'server') return 'Check the health of the API server, and of any proxy in front of it.';
  if (type === 'relay') return RELAY_REMEDY;
  if (stack === undefined) {
    const restart = 'restart "tidemark up" with that context.';
    return cause === 'network'
      ? `Check that the API server runs and answers kubectl with the same context. If only Tidemark fails, ${restart}`
      : `Check that kubectl reaches the cluster with the same context, then ${restart}`;
  }
  if (cause === 'network') {
    return (
      'Check that the API server runs and answers kubectl. If it does, check its address and CA, and that it admits ' +
      "the functions. A private endpoint needs the stack's settings subnets and securityGroups."
    );
  }
  if (type === 'eks') return `Give the function's role an access entry in the EKS cluster: ${STEPS}`;
  const route = cause === 'credentials' ? ' In a VPC the functions need a route to Secrets Manager.' : '';
  return `Store a kubeconfig that works, with "tidemark cluster add NAME --kubeconfig FILE".${route}`;
}

export function rightsRemedy({ type }: Access, worker: 'reconcile' | 'sync'): string {
  const user =
    type === 'relay' ? "the forwarder's service account (see the chart's relay values)" : "the kubeconfig's user";
  const subject = type === 'eks' ? `the group tidemark:${worker}` : user;
  const otherwise = worker === 'sync' ? 'remove the stamp rule' : 'apply the bundle with --observe';
  return `Bind a role with these rights to ${subject}. If Tidemark is not to write there, ${otherwise}.`;
}

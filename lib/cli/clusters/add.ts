import { withPin } from '../../auth/pins.ts';
import { storeClusterSecret } from '../../aws/cluster-secret.ts';
import { describeEks } from '../../aws/eks.ts';
import { stackOutputs, type StackOutputs } from '../../aws/stack.ts';
import { messageOf, StatusError } from '../../common/errors.ts';
import { validate } from '../../common/validate.ts';
import {
  ClusterName,
  EksName,
  GivenAccess,
  Region,
  type ClusterList,
  type ClusterSummary,
} from '../../contract/clusters.ts';
import type { NewToken } from '../../contract/tokens.ts';
import { route, type ApiClient } from '../api-client.ts';
import { note, print, report, type OutputFlags } from '../output.ts';
import { credentialsOf, readNamedFile } from './kubeconfig.ts';
import { relaySteps } from './relay-steps.ts';
import { settingsOf, type SettingFlags } from './settings.ts';
import { sanitizeName, forwarderPolicy, installSteps, printSteps } from './steps.ts';

export interface AddFlags extends OutputFlags, SettingFlags {
  eks?: string;
  region?: string;
  server?: string;
  certificateAuthority?: string;
  kubeconfig?: string;
  context?: string;
  recordOnly?: boolean;
  relay?: boolean;
  newToken?: boolean;
  stack: string;
}

const LOCAL_MODE =
  'local mode reaches and records only the contexts that "tidemark up --context NAME" is given, and clusters that are added with --relay';
const ACCESS_DESCRIPTIONS: Record<ClusterSummary['access'], string> = {
  none: 'record-only',
  local: 'a context of "tidemark up"',
  relay: 'reached through its forwarder',
  secret: 'reached with its kubeconfig in Secrets Manager',
  eks: "reached with the functions' own roles",
};

/** Validates as much as it can before it stores anything. If it is interrupted, running it again finishes the job. */
export async function addCluster(api: ApiClient, name: string, flags: AddFlags): Promise<void> {
  validate(ClusterName, name, "the cluster's name");
  checkEksFlags(flags);
  const settings = settingsOf(flags);
  const put = async (body: object): Promise<ClusterSummary> => {
    const cluster = await api.send<ClusterSummary>('PUT', route`/v1/clusters/${name}`, body);
    for (const warning of cluster.warnings ?? []) note(`warning: ${warning}`);
    return cluster;
  };
  const hasKubeconfig = (flags.kubeconfig ?? flags.context) !== undefined;
  const needsAws = hasKubeconfig || flags.eks !== undefined;
  const none = flags.recordOnly ? ({ type: 'none' } as const) : undefined;

  const { clusters, isLocal = false } = await api.get<ClusterList>('/v1/clusters');
  const earlier = clusters.find((one) => one.name === name)?.access;
  const headline = ({ access }: ClusterSummary): string =>
    `${name} is ${earlier ? 'updated' : 'added'}, and is ${ACCESS_DESCRIPTIONS[access]}. Run these with kubectl pointing at it.`;
  if (flags.relay || (earlier === 'relay' && !needsAws && !none)) {
    const cluster = await put({ ...settings, access: { type: 'relay' } });
    // A forwarder from before the relay has its token in a Secret that the chart does not own, so it gets a new one.
    const needsToken = flags.newToken || earlier !== 'relay' || cluster.forwarderTokens.length === 0;
    const token = needsToken ? await newToken(api, name) : undefined;
    const { endpoint, ca } = api.config;
    if (token && isLocal && ca) token.secret = withPin(token.secret, ca);
    const steps = relaySteps({ cluster, earlier, endpoint, token: token?.secret, isLocal });
    return report(flags, { cluster, token, steps }, () => printSteps(headline(cluster), steps));
  }
  if (clusters.some(({ access }) => access === 'local')) {
    if (needsAws) throw new StatusError(`${LOCAL_MODE}. Credentials are for a Tidemark on AWS: see "tidemark login"`);
    const cluster = await put({ ...settings, access: none });
    return report(flags, { cluster, steps: [] }, () => print(`${name} is added, but ${LOCAL_MODE}.`));
  }

  const credentials = hasKubeconfig ? await credentialsOf(flags.kubeconfig, flags.context) : undefined;
  const stack = await stackOutputs(flags.stack).catch((error: unknown) => {
    if (needsAws) throw error;
    note(`warning: the steps below lack the stack's outputs, so fill in BUS_ARN and any ROLE_ARN: ${messageOf(error)}`);
    return undefined;
  });
  if (stack !== undefined) checkSameStack(api.config.endpoint, stack, flags.stack);
  const eks = stack && flags.eks !== undefined ? await eksAccess(flags.eks, flags, stack) : undefined;
  // Update the cluster before its secret. A secret that is in use takes effect as soon as it is written, so the API
  // must have its chance to refuse first.
  let cluster = await put({ ...settings, access: eks ?? none, uid: credentials?.uid });
  if (stack && credentials) {
    const secretName = stack.ClusterSecretPrefix + sanitizeName(name, /[^\w/+=.@-]/g, 200);
    const secretId = await storeClusterSecret(secretName, credentials.kubeconfig).catch((error: unknown) => {
      throw new StatusError(`${name} is added, but the secret ${secretName} could not be stored: ${messageOf(error)}`);
    });
    cluster = await put({ access: { type: 'secret', secretId }, mustExist: true });
  }

  // A relay's token is in a Secret of the chart's own, which the steps below do away with.
  const needsToken = flags.newToken || earlier === 'relay' || cluster.forwarderTokens.length === 0;
  const token = needsToken ? await newToken(api, name) : undefined;
  const {
    BusArn: bus = 'BUS_ARN',
    ReconcileRoleArn = 'RECONCILE_ROLE_ARN',
    SyncRoleArn = 'SYNC_ROLE_ARN',
  } = stack ?? {};
  const steps = installSteps({
    cluster,
    stack: flags.stack,
    endpoint: api.config.endpoint,
    bus,
    roles: { reconcile: ReconcileRoleArn, sync: SyncRoleArn },
    token: token?.secret,
    user: credentials?.user,
    hasUnusedSecret: earlier === 'secret' && cluster.access !== 'secret',
  });
  report(flags, { cluster, token, policy: forwarderPolicy(name, bus), steps }, () =>
    printSteps(headline(cluster), steps),
  );
}

function checkEksFlags({ eks, region, server, certificateAuthority }: AddFlags): void {
  if (eks !== undefined) validate(EksName, eks, '--eks');
  if (region !== undefined) validate(Region, region, '--region');
  if (eks === undefined && (region ?? server ?? certificateAuthority) !== undefined) {
    throw new StatusError('--region, --server and --certificate-authority go with --eks');
  }
  if ((server === undefined) !== (certificateAuthority === undefined)) {
    throw new StatusError('pass both --server and --certificate-authority, or neither');
  }
}

/** Refuses a login to another stack. Only a function URL can be compared, since any other host may be a proxy. */
function checkSameStack(endpoint: string, { ApiUrl }: StackOutputs, stack: string): void {
  const { host } = new URL(endpoint);
  if (!host.includes('.lambda-url.') || host === new URL(ApiUrl).host) return;
  throw new StatusError(`the stack "${stack}" is at ${ApiUrl}, but you are logged in to ${endpoint}: check --stack`);
}

async function eksAccess(eksName: string, flags: AddFlags, stack: StackOutputs): Promise<GivenAccess> {
  const { server, certificateAuthority, region = stack.BusArn.split(':')[3] ?? '' } = flags;
  const address =
    certificateAuthority === undefined
      ? await describeEks(eksName, region)
      : { server, ca: readNamedFile(certificateAuthority, '--certificate-authority').toString() };
  return validate(GivenAccess, { type: 'eks', eksName, region, ...address }, `the EKS cluster "${eksName}"`);
}

async function newToken(api: ApiClient, cluster: string): Promise<{ id: string; secret: string }> {
  const request = {
    name: sanitizeName(`forwarder-${cluster}`, /[^\w.-]/g, 100),
    role: 'forwarder',
    clusters: [cluster],
  };
  const { secret, token } = await api.send<NewToken>('POST', '/v1/tokens', request);
  return { id: token.id, secret };
}

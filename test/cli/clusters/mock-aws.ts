import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { BusEntry } from '../../../lib/wire/bus.ts';

export const BUS = 'arn:aws:events:eu-west-1:111122223333:event-bus/tidemark-prod';
export const ROLES = 'arn:aws:iam::111122223333:role';
const SECRETS = 'arn:aws:secretsmanager:eu-west-1:111122223333:secret:';
const OUTPUTS = {
  ApiUrl: 'https://abc.lambda-url.eu-west-1.on.aws/',
  TableName: 'table',
  BusArn: BUS,
  KeysSecretArn: `${SECRETS}keys`,
  ClusterSecretPrefix: 'tidemark-prod/clusters/',
  ReconcileRoleArn: `${ROLES}/reconcile`,
  SyncRoleArn: `${ROLES}/sync`,
};

type Reply = [status: number, body: object | string];
export type TestAws = Awaited<ReturnType<typeof startAws>>;

/** Serves the few AWS calls of `forward` and `cluster add` on loopback, with faults that an emulator never has. */
export async function startAws(deliver: (entry: BusEntry) => unknown) {
  const state = {
    /** The error codes of the next entries. */
    failures: [] as string[],
    /** Imitates a bus with no rule, which accepts events and drops them. */
    dropping: false,
    mayDescribe: true,
    puts: 0,
    secrets: new Map<string, string>(),
    eks: new Map<string, { server: string; ca: string }>(),
  };
  const error = (__type: string): Reply => [400, { __type, message: __type }];

  async function answer(url: string, target: string | undefined, body: string): Promise<Reply> {
    if (url.startsWith('/clusters/')) {
      const found = state.eks.get(url.slice('/clusters/'.length));
      if (found === undefined) return [404, { message: 'No cluster found' }];
      return [200, { cluster: { endpoint: found.server, certificateAuthority: { data: btoa(found.ca) } } }];
    }
    if (target === undefined) return describeStack(new URLSearchParams(body).get('StackName'));
    const input = JSON.parse(body);
    if (target === 'DescribeEventBus') {
      if (!state.mayDescribe) return error('AccessDeniedException');
      return input.Name === BUS ? [200, { Arn: BUS }] : error('ResourceNotFoundException');
    }
    if (target === 'PutEvents') {
      state.puts++;
      const ErrorCode = state.failures.shift();
      if (ErrorCode) return [200, { FailedEntryCount: 1, Entries: [{ ErrorCode }] }];
      if (!state.dropping && input.Entries[0].EventBusName === BUS) await deliver(input.Entries[0]);
      return [200, { FailedEntryCount: 0, Entries: [{ EventId: String(state.puts) }] }];
    }
    const ARN = SECRETS + (input.Name ?? input.SecretId);
    if (target === 'CreateSecret' && state.secrets.has(ARN)) return error('ResourceExistsException');
    state.secrets.set(ARN, input.SecretString);
    return [200, { ARN }];
  }

  const server = createServer((request, response) => {
    const target = (request.headers['x-amz-target'] as string | undefined)?.split('.')[1];
    text(request)
      .then((body) => answer(request.url ?? '', target, body))
      .then(([status, body]) => response.writeHead(status).end(typeof body === 'string' ? body : JSON.stringify(body)))
      .catch(() => response.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const env = { AWS_ENDPOINT_URL: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
  return Object.assign(state, { env, stop: () => server.close().closeAllConnections() });
}

function describeStack(name: string | null): Reply {
  if (name !== 'tidemark-prod') {
    const error = '<Error><Code>ValidationError</Code><Message>Stack does not exist</Message></Error>';
    return [400, `<ErrorResponse>${error}</ErrorResponse>`];
  }
  const members = Object.entries(OUTPUTS).map(
    ([key, value]) => `<member><OutputKey>${key}</OutputKey><OutputValue>${value}</OutputValue></member>`,
  );
  const stacks = `<Stacks><member><Outputs>${members.join('')}</Outputs></member></Stacks>`;
  return [
    200,
    `<DescribeStacksResponse><DescribeStacksResult>${stacks}</DescribeStacksResult></DescribeStacksResponse>`,
  ];
}

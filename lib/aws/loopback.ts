import { CreateTableCommand, DescribeTableCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { sleep } from '../common/wait.ts';

/** These make headers and log lines that nothing on this machine reads, in a tenth of a request's time. */
const UNUSED_MIDDLEWARE = ['loggerMiddleware', 'getUserAgentMiddleware', 'recursionDetectionMiddleware'];

/** Makes a client for a DynamoDB server on this machine. It takes nothing from the user's AWS configuration. */
export function loopbackClient(port: number, accessKeyId: string): DynamoDBClient {
  process.env['AWS_EC2_METADATA_DISABLED'] = 'true';
  // The SDK's notice about Node 20 concerns its own later releases, not the one in this bundle.
  process.env['AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED'] = 'true';
  const client = new DynamoDBClient({
    endpoint: `http://127.0.0.1:${port}`,
    region: 'us-east-1',
    credentials: { accessKeyId, secretAccessKey: 'dummy' },
    // Neither dynalite nor DynamoDB Local checks a signature, and making one is a tenth of a request's time.
    signer: {
      async sign(request) {
        const credential = `Credential=${accessKeyId}/20260101/us-east-1/dynamodb/aws4_request`;
        const authorization = `AWS4-HMAC-SHA256 ${credential}, SignedHeaders=host, Signature=0`;
        return { ...request, headers: { ...request.headers, authorization, 'x-amz-date': '20260101T000000Z' } };
      },
    },
    defaultsMode: 'legacy',
    retryMode: 'standard',
    maxAttempts: 3,
    useFipsEndpoint: false,
    useDualstackEndpoint: false,
    accountIdEndpointMode: 'disabled',
    // This saves building the same stack for each request. So add any middleware before the first one.
    cacheMiddleware: true,
  });
  for (const name of UNUSED_MIDDLEWARE) client.middlewareStack.remove(name);
  return client;
}

/** Creates the table as the stack does, unless it exists. */
export async function ensureTable(client: DynamoDBClient, TableName: string): Promise<void> {
  const create = new CreateTableCommand({
    TableName,
    BillingMode: 'PAY_PER_REQUEST',
    AttributeDefinitions: ['pk', 'sk'].map((AttributeName) => ({ AttributeName, AttributeType: 'S' })),
    KeySchema: [
      { AttributeName: 'pk', KeyType: 'HASH' },
      { AttributeName: 'sk', KeyType: 'RANGE' },
    ],
  });
  await client.send(create).catch((error: unknown) => {
    if (!(error instanceof Error && error.name === 'ResourceInUseException')) throw error;
  });
  for (let attempt = 0; attempt < 100; attempt++, await sleep(20)) {
    if ((await client.send(new DescribeTableCommand({ TableName }))).Table?.TableStatus === 'ACTIVE') return;
  }
  throw new Error(`the table ${TableName} did not become active`);
}

import { once } from 'node:events';
import { createServer, request as httpRequest } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { CloudFormationClient, CreateStackCommand } from '@aws-sdk/client-cloudformation';
import { CreateTableCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { CreateSecretCommand, GetRandomPasswordCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { SQSClient } from '@aws-sdk/client-sqs';
import { startChild } from '../../../lib/local/sandbox/child.ts';
import { freePort } from '../../../lib/local/sandbox/ports.ts';
import { createBucket, s3Call } from './s3.ts';
import { arn, PACKAGE, STACK, Template, type Json } from './template.ts';

export type Cloud = Awaited<ReturnType<typeof startCloud>>;

export function fromRunner(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set: run these tests with "npm run test:aws"`);
  return value;
}

/**
 * One AWS endpoint, which notes each call and its access key. Behind it are moto and DynamoDB Local, with the
 * packaged template's bus, rule, queues, secrets, table and bucket.
 */
export async function startCloud(dir: string, apiUrl: string, table: string) {
  const motoPort = await freePort();
  const args = [join(import.meta.dirname, 'moto-server.py'), '-H', '127.0.0.1', '-p', String(motoPort)];
  const env = { AWS_EC2_METADATA_DISABLED: 'true' };
  const moto = startChild(fromRunner('TIDEMARK_TEST_PYTHON'), args, join(dir, 'moto.log'), env);
  await moto.waitUntil(() => fetch(`http://127.0.0.1:${motoPort}/moto-api/`).then(Boolean, () => false));

  const calls: { caller: string; target: string; body: string }[] = [];
  /** The error that a call gets in place of an answer, by its target. */
  const refusals = new Map<string, { __type: string; message?: string }>();
  /** The access keys whose calls S3 refuses. */
  const deniedTheBucket = new Set<string>();
  const gateway = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    const { method, url: path, headers } = request;
    const target = String(headers['x-amz-target']);
    const port = target.startsWith('DynamoDB') ? fromRunner('TIDEMARK_TEST_DYNAMODB_PORT') : motoPort;
    const pass = (body: Buffer) => {
      const [, caller = '', service] = /Credential=(\w+)\/\d+\/[\w-]+\/(\w+)/.exec(headers.authorization ?? '') ?? [];
      // STS takes a form. It is noted like the calls that are JSON.
      const form = service === 'sts' && Object.fromEntries(new URLSearchParams(String(body)));
      if (form) calls.push({ caller, target: `sts.${form['Action']}`, body: JSON.stringify(form) });
      else calls.push({ caller, ...(service === 's3' ? s3Call(request, body) : { target, body: String(body) }) });
      if (service === 's3' && deniedTheBucket.has(caller)) {
        return void response
          .writeHead(403)
          .end('<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>');
      }
      const refusal = refusals.get(target);
      if (refusal) return void response.writeHead(400).end(JSON.stringify(refusal));
      httpRequest({ host: '127.0.0.1', port, method, path, headers }, (reply) =>
        reply.pipe(response.writeHead(reply.statusCode!, reply.headers)),
      )
        .on('error', () => response.destroy())
        .end(body);
    };
    buffer(request).then(pass, () => response.destroy());
  });
  await once(gateway.listen(0, '127.0.0.1'), 'listening');
  const endpoint = `http://127.0.0.1:${(gateway.address() as AddressInfo).port}`;

  const template = new Template(PACKAGE, endpoint);
  const secrets = new SecretsManagerClient({ endpoint });
  template.values['ApiLambdaFunctionUrl.FunctionUrl'] = apiUrl;
  Object.assign(template.values, { Table: table, 'Table.Arn': arn('dynamodb', `table/${table}`) });
  for (const [id, { Properties }] of template.ofType('AWS::SecretsManager::Secret')) {
    template.values[id] = await createSecret(secrets, id, Properties.GenerateSecretString);
  }
  await Promise.all([
    createStack(endpoint, template),
    createTable(endpoint, template),
    createBucket(endpoint, template),
  ]);

  return {
    endpoint,
    template,
    calls,
    refusals,
    deniedTheBucket,
    secrets,
    sqs: new SQSClient({ endpoint }),
    async stop() {
      gateway.close().closeAllConnections();
      await moto.stop('SIGKILL');
    },
  };
}

/** moto's CloudFormation makes no secrets. */
async function createSecret(
  client: SecretsManagerClient,
  Name: string,
  { SecretStringTemplate, GenerateStringKey, ...rules }: Json,
) {
  const { RandomPassword } = await client.send(new GetRandomPasswordCommand(rules));
  const SecretString = GenerateStringKey
    ? JSON.stringify({ ...JSON.parse(SecretStringTemplate), [GenerateStringKey]: RandomPassword })
    : RandomPassword;
  return (await client.send(new CreateSecretCommand({ Name, SecretString }))).ARN!;
}

async function createStack(endpoint: string, template: Template) {
  const { Bus, ForwardedRule } = template.raw.Resources;
  // moto does not resolve a reference to a bus.
  const rule = { ...ForwardedRule.Properties, EventBusName: template.resolve(ForwardedRule.Properties.EventBusName) };
  const queues = ['AWS::SQS::Queue', 'AWS::SQS::QueuePolicy'].flatMap((type) => template.ofType(type));
  const outputs = Object.entries<Json>(template.raw.Outputs).filter(([name]) => !name.startsWith('Serverless'));
  const TemplateBody = JSON.stringify({
    Resources: { ...Object.fromEntries(queues), Bus, ForwardedRule: { ...ForwardedRule, Properties: rule } },
    Outputs: Object.fromEntries(outputs.map(([name, { Value }]) => [name, { Value: template.resolve(Value) }])),
  });
  await new CloudFormationClient({ endpoint }).send(new CreateStackCommand({ StackName: STACK, TemplateBody }));
}

async function createTable(endpoint: string, { raw, values }: Template) {
  const { AttributeDefinitions, KeySchema, BillingMode } = raw.Resources.Table.Properties;
  const table = { TableName: values['Table'], AttributeDefinitions, KeySchema, BillingMode };
  await new DynamoDBClient({ endpoint }).send(new CreateTableCommand(table));
}

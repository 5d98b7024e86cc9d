import { readFileSync } from 'node:fs';
import { join } from 'node:path';

// oxlint-disable-next-line typescript/no-explicit-any -- A template and the calls to AWS have every shape.
export type Json = any;

export const ROOT = join(import.meta.dirname, '../../..');
export const PACKAGE = join(ROOT, '.serverless');
export const TEMPLATE_FILE = 'cloudformation-template-update-stack.json';
export const FUNCTIONS = ['ingest', 'compact', 'reconcile', 'sync', 'notify', 'api'] as const;
export type FunctionName = (typeof FUNCTIONS)[number];

export const STACK = 'tidemark-prod';
export const ACCOUNT = '123456789012';
export const arn = (service: string, name: string) => `arn:aws:${service}:us-east-1:${ACCOUNT}:${name}`;

/** The packaged template, with what CloudFormation would put in place of its references. */
export class Template {
  readonly raw: Json;
  /** By `Ref` name or `Resource.Attribute`. A test sets what only a server can say, such as a secret's ARN. */
  readonly values: Record<string, string> = {
    'AWS::StackName': STACK,
    'AWS::Partition': 'aws',
    'AWS::Region': 'us-east-1',
    'AWS::AccountId': ACCOUNT,
    Bus: STACK,
    'Bus.Arn': arn('events', `event-bus/${STACK}`),
    Table: `${STACK}-Table`,
    'Table.Arn': arn('dynamodb', `table/${STACK}-Table`),
    Bucket: `${STACK}-bucket`,
    'Bucket.Arn': `arn:aws:s3:::${STACK}-bucket`,
    Keys: arn('secretsmanager', 'secret:Keys-abcdef'),
    RelaySecret: arn('secretsmanager', 'secret:RelaySecret-abcdef'),
  };

  constructor(folder = PACKAGE, sqsUrl = 'http://127.0.0.1') {
    this.raw = JSON.parse(readFileSync(join(folder, TEMPLATE_FILE), 'utf8'));
    for (const [id, { Properties }] of this.ofType('AWS::SQS::Queue')) {
      const name = this.resolve(Properties.QueueName);
      this.values[id] = `${sqsUrl}/${ACCOUNT}/${name}`;
      this.values[`${id}.Arn`] = arn('sqs', name);
      this.values[`${id}.QueueName`] = name;
    }
    for (const [id, { Properties }] of this.ofType('AWS::Logs::LogGroup')) {
      this.values[`${id}.Arn`] = arn('logs', `log-group:${Properties.LogGroupName}:*`);
    }
    for (const [id] of this.ofType('AWS::IAM::Role')) this.values[`${id}.Arn`] = `arn:aws:iam::${ACCOUNT}:role/${id}`;
    for (const [id, { Properties }] of this.ofType('AWS::Lambda::Function')) {
      this.values[id] = Properties.FunctionName;
      this.values[`${id}.Arn`] = arn('lambda', `function:${Properties.FunctionName}`);
    }
  }

  ofType(type: string): [id: string, resource: Json][] {
    return Object.entries<Json>(this.raw.Resources).filter(([, { Type }]) => Type === type);
  }

  resolve(node: Json): Json {
    if (typeof node !== 'object' || node === null) return node;
    if (Array.isArray(node)) return node.map((item) => this.resolve(item));
    if (node.Ref) return this.#value(node.Ref);
    if (node['Fn::GetAtt']) return this.#value(node['Fn::GetAtt'].join('.'));
    if (node['Fn::Sub']) return node['Fn::Sub'].replace(/\$\{(.+?)\}/g, (_, name) => this.#value(name));
    return Object.fromEntries(Object.entries(node).map(([key, value]) => [key, this.resolve(value)]));
  }

  /** Unresolved. */
  lambda(name: FunctionName): Json {
    return this.raw.Resources[`${name[0]!.toUpperCase()}${name.slice(1)}LambdaFunction`].Properties;
  }

  /** Those of the role that the function is given. */
  statements(name: FunctionName): Json[] {
    return this.roleStatements(this.resolve(this.lambda(name).Role).split('/').at(-1));
  }

  roleStatements(role: string): Json[] {
    const attached = this.ofType('AWS::IAM::RolePolicy')
      .map(([, { Properties }]) => Properties)
      .filter(({ RoleName }) => RoleName.Ref === role);
    const policies = [...this.raw.Resources[role].Properties.Policies, ...attached];
    return policies.flatMap((one) => this.resolve(one.PolicyDocument.Statement));
  }

  /** How Lambda feeds the function from each of its queues, and that queue's logical id. */
  mappings(name: FunctionName): Json[] {
    return this.ofType('AWS::Lambda::EventSourceMapping')
      .map(([, { Properties }]) => ({ ...Properties, queue: Properties.EventSourceArn['Fn::GetAtt'][0] }))
      .filter(({ FunctionName }) => this.resolve(FunctionName).endsWith(this.lambda(name).FunctionName));
  }

  #value(name: string): string {
    const value = this.values[name];
    if (value === undefined) throw new Error(`no value is known for ${name}`);
    return value;
  }
}

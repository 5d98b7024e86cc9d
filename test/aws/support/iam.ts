// The part of IAM's evaluation that the roles use. Anything else in a statement is an error, never a pass.
import { arn, type Json } from './template.ts';

export interface Access {
  action: string;
  resource: string;
  leadingKeys?: string[];
  /** Those that an UpdateItem names. */
  attributes?: string[];
  /** Of an event. */
  source?: string;
}

const S3_ACTIONS = {
  GetObject: 's3:GetObject',
  PutObject: 's3:PutObject',
  ListObjectsV2: 's3:ListBucket',
  DeleteObjects: 's3:DeleteObject',
};

/** What IAM is asked about for one request, given its `X-Amz-Target` and its body. */
export function accessesOf(target: string, body: Json, secretArns: Record<string, string>): Access[] {
  const [service = '', operation = ''] = target.split('.');
  if (service === 'AmazonSQS') {
    return [
      {
        action: `sqs:${operation.replace(/Batch$/, '')}`,
        resource: arn('sqs', body.QueueName ?? body.QueueUrl.split('/').at(-1)),
      },
    ];
  }
  if (service === 's3' && operation in S3_ACTIONS) {
    const bucket = `arn:aws:s3:::${body.Bucket}`;
    const resources = body.Keys?.map((key) => `${bucket}/${key}`) ?? [bucket];
    return resources.map((resource) => ({ action: S3_ACTIONS[operation], resource }));
  }
  if (service === 'sts') return [{ action: `sts:${operation}`, resource: body.RoleArn }];
  if (service === 'secretsmanager') {
    return [{ action: `secretsmanager:${operation}`, resource: secretArns[body.SecretId] ?? body.SecretId }];
  }
  if (service === 'AWSEvents') {
    const action = `events:${operation}`;
    if (operation !== 'PutEvents') return [{ action, resource: body.Name }];
    return body.Entries.map(({ EventBusName, Source }) => ({ action, resource: EventBusName, source: Source }));
  }
  if (!service.startsWith('DynamoDB')) throw new Error(`no rule for the call "${target}"`);
  return Object.entries<Json>(body.RequestItems ?? { [body.TableName]: body }).map(([table, request]) => ({
    action: `dynamodb:${operation}`,
    resource: arn('dynamodb', `table/${table}`),
    leadingKeys: [...new Set(partitionsOf(request))],
    ...(operation === 'UpdateItem' && { attributes: Object.values<string>(request.ExpressionAttributeNames) }),
  }));
}

function partitionsOf(request: Json): string[] {
  if (Array.isArray(request)) return request.flatMap((write) => partitionsOf(write.PutRequest ?? write.DeleteRequest));
  if (request.KeyConditionExpression) {
    return [request.ExpressionAttributeValues[/= (:\w+)/.exec(request.KeyConditionExpression)![1]!].S];
  }
  return (request.Keys ?? [request.Key ?? request.Item]).map(({ pk }) => pk.S);
}

export function allows(statements: Json[], access: Access): boolean {
  const { action, resource, leadingKeys = [], attributes = ['any'], source } = access;
  return statements.some(({ Effect, Action, Resource, Condition, ...others }) => {
    const {
      'ForAllValues:StringLike': like = {},
      StringEquals = {},
      StringLike = {},
      ...otherOperators
    } = Condition ?? {};
    const { 'dynamodb:LeadingKeys': partitions = '*', 'dynamodb:Attributes': names = '*', ...otherKeys } = like;
    const { 'events:source': onlySource = source, ...otherEquals } = StringEquals;
    const { 'events:source': sources = '*', ...otherLikes } = StringLike;
    const unknown = Object.keys({ ...others, ...otherOperators, ...otherKeys, ...otherEquals, ...otherLikes }).filter(
      (key) => key !== 'Sid',
    );
    if (Effect !== 'Allow' || unknown.length > 0) throw new Error(`no rule for ${Effect} with ${unknown.join(', ')}`);
    if (onlySource !== source || !matches(sources, source ?? '')) return false;
    if (!attributes.every((name) => matches(names, name))) return false;
    return matches(Action, action) && matches(Resource, resource) && leadingKeys.every((pk) => matches(partitions, pk));
  });
}

function matches(patterns: string | string[], text: string): boolean {
  return [patterns].flat().some((pattern) => {
    const escaped = pattern.replace(/[.+^${}()|[\]\\]/g, '\\$&');
    return new RegExp(`^${escaped.replaceAll('*', '.*').replaceAll('?', '.')}$`).test(text);
  });
}

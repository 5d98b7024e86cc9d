import {
  BatchGetItemCommand,
  BatchWriteItemCommand,
  DeleteItemCommand,
  GetItemCommand,
  PutItemCommand,
  QueryCommand,
  UpdateItemCommand,
  type AttributeValue,
  type DynamoDBClient,
  type WriteRequest,
} from '@aws-sdk/client-dynamodb';
import { NO_DEADLINE, type HasTime } from '../common/deadline.ts';
import { chunked } from '../common/streams.ts';
import { backoff, sleep } from '../common/wait.ts';
import type { Bucket } from '../store/bucket.ts';
import { LAST, type Condition, type Item, type ItemUpdate, type Key, type Query, type Table } from '../store/table.ts';
import { Expressions, marshalItem, unmarshalItem } from './expressions.ts';
import { ReadBatcher } from './read-batcher.ts';

const MAX_BATCH_ATTEMPTS = 8;
const ITEMS_PER_STEP = 100;

/**
 * DynamoDB refuses a longer sort key, even in a read. A name from a cluster can be longer, so such a read is answered
 * here as not found.
 */
const MAX_SORT_KEY_BYTES = 1024;
/** The highest character of 0, 1, 2 and 3 bytes in UTF-8. It ends the range of a prefix that has no room for `LAST`. */
const LAST_BY_BYTES = ['', '\u007F', '\u07FF', '\uFFFF'];

function roomAfter(sortKey: string): number {
  return MAX_SORT_KEY_BYTES - Buffer.byteLength(sortKey);
}

const COMMANDS = {
  BatchGetItem: BatchGetItemCommand,
  BatchWriteItem: BatchWriteItemCommand,
  DeleteItem: DeleteItemCommand,
  GetItem: GetItemCommand,
  PutItem: PutItemCommand,
  Query: QueryCommand,
  UpdateItem: UpdateItemCommand,
};

export type TableOperation = keyof typeof COMMANDS;
type CommandOf<Name extends TableOperation> = InstanceType<(typeof COMMANDS)[Name]>;
export type InputOf<Name extends TableOperation> = CommandOf<Name>['input'];
export type OutputOf<Name extends TableOperation> = Awaited<
  ReturnType<ReturnType<CommandOf<Name>['resolveMiddleware']>>
>['output'];

/** Makes one request of DynamoDB's protocol. A refusal is an error that has the name of DynamoDB's exception. */
export type SendRequest = <Name extends TableOperation>(name: Name, input: InputOf<Name>) => Promise<OutputOf<Name>>;

export function sendThrough(client: DynamoDBClient): SendRequest {
  return (name, input) => client.send(new (COMMANDS[name] as new (input: object) => object)(input) as never) as never;
}

/** Implements the table on DynamoDB, or on a server that speaks its protocol. */
export class DynamoTable implements Table {
  readonly bucket: Bucket;
  readonly #send: SendRequest;
  readonly #name: string;
  readonly #reads = new ReadBatcher<Key, Item>((keys) => this.#fetch(keys));

  constructor(client: DynamoDBClient | SendRequest, name: string, bucket: Bucket) {
    this.#send = typeof client === 'function' ? client : sendThrough(client);
    this.bucket = bucket;
    this.#name = name;
  }

  async get(key: Key): Promise<Item | undefined> {
    return (await this.getMany([key]))[0];
  }

  async getMany(keys: readonly Key[]): Promise<Item[]> {
    return this.#reads.read(keys.filter(({ sk }) => roomAfter(sk) >= 0));
  }

  async #fetch(keys: readonly Key[]): Promise<Item[]> {
    if (keys.length === 1 && keys[0] !== undefined) {
      const input = { TableName: this.#name, Key: marshalKey(keys[0]), ConsistentRead: true };
      const { Item } = await this.#send('GetItem', input);
      return Item === undefined ? [] : [toItem(Item)];
    }
    const items: Item[] = [];
    await inBatches(keys.map(marshalKey), 100, async (Keys) => {
      const input = { RequestItems: { [this.#name]: { Keys, ConsistentRead: true } } };
      const { Responses, UnprocessedKeys } = await this.#send('BatchGetItem', input);
      items.push(...(Responses?.[this.#name] ?? []).map(toItem));
      return UnprocessedKeys?.[this.#name]?.Keys ?? [];
    });
    return items;
  }

  async put(item: Item, condition?: Condition): Promise<boolean> {
    const input = { TableName: this.#name, Item: marshalItem(item), ...conditional(condition) };
    return (await unlessConditionFails(this.#send('PutItem', input))) !== undefined;
  }

  async update(key: Key, changes: ItemUpdate, condition?: Condition): Promise<Item | undefined> {
    const expressions = new Expressions();
    const input = {
      TableName: this.#name,
      Key: marshalKey(key),
      UpdateExpression: expressions.update(changes),
      ReturnValues: 'ALL_NEW' as const,
      ...conditional(condition, expressions),
    };
    const attributes = (await unlessConditionFails(this.#send('UpdateItem', input)))?.Attributes;
    return attributes && toItem(attributes);
  }

  async delete(key: Key, condition?: Condition): Promise<boolean> {
    const input = { TableName: this.#name, Key: marshalKey(key), ...conditional(condition) };
    return (await unlessConditionFails(this.#send('DeleteItem', input))) !== undefined;
  }

  async putMany(items: readonly Item[]): Promise<void> {
    await this.#write(items.map((item) => ({ PutRequest: { Item: marshalItem(item) } })));
  }

  async deleteMany(keys: readonly Key[]): Promise<void> {
    await this.#write(keys.map((key) => ({ DeleteRequest: { Key: marshalKey(key) } })));
  }

  async deleteAll(query: Query): Promise<number> {
    return (await this.deleteWhile(NO_DEADLINE, query)).count;
  }

  async deleteWhile(
    hasTime: HasTime,
    query: Query,
    keep: (item: Item) => boolean = () => false,
  ): Promise<{ count: number; stoppedAt?: string }> {
    let toDelete: Key[] = [];
    let [count, seen] = [0, 0];
    for await (const item of this.query({ only: [], ...query })) {
      if (seen > 0 && seen % ITEMS_PER_STEP === 0) {
        await this.deleteMany(toDelete);
        toDelete = [];
        if (!hasTime()) return { count, stoppedAt: item.sk };
      }
      seen++;
      if (keep(item)) continue;
      count++;
      toDelete.push(item);
    }
    await this.deleteMany(toDelete);
    return { count };
  }

  async clear(hasTime: HasTime, queries: readonly Query[]): Promise<boolean> {
    for (const query of queries) if ((await this.deleteWhile(hasTime, query)).stoppedAt !== undefined) return false;
    return true;
  }

  async *query(query: Query): AsyncGenerator<Item> {
    const { prefix = '' } = query;
    if (roomAfter(prefix) < 0) return;
    const from = query.from ?? (prefix || undefined);
    const to = query.to ?? prefix + (LAST_BY_BYTES[roomAfter(prefix)] ?? LAST);
    if (from !== undefined && Buffer.compare(Buffer.from(from), Buffer.from(to)) > 0) return;
    const e = new Expressions();
    const range = from === undefined ? `<= ${e.value(to)}` : `BETWEEN ${e.value(from)} AND ${e.value(to)}`;
    const input = {
      TableName: this.#name,
      KeyConditionExpression: `${e.name('pk')} = ${e.value(query.pk)} AND ${e.name('sk')} ${range}`,
      ProjectionExpression: query.only && ['pk', 'sk', ...query.only].map((name) => e.name(name)).join(', '),
      ScanIndexForward: !query.descending,
      Limit: query.pageSize,
      ConsistentRead: true,
      ...e.placeholders(),
    };
    // A page can be empty and still not be the last.
    let start: Record<string, AttributeValue> | undefined;
    do {
      const page = await this.#send('Query', { ...input, ExclusiveStartKey: start });
      yield* (page.Items ?? []).map(toItem);
      start = page.LastEvaluatedKey;
    } while (start !== undefined);
  }

  async #write(requests: WriteRequest[]): Promise<void> {
    await inBatches(requests, 25, async (batch) => {
      const reply = await this.#send('BatchWriteItem', { RequestItems: { [this.#name]: batch } });
      return reply.UnprocessedItems?.[this.#name] ?? [];
    });
  }
}

/**
 * `send` returns what DynamoDB left unprocessed, which is retried. Only attempts with no progress count as failures.
 */
async function inBatches<T>(all: readonly T[], size: number, send: (batch: T[]) => Promise<T[]>): Promise<void> {
  for (let batch of chunked(all, size)) {
    for (let stalled = 0; batch.length > 0;) {
      const left = await send(batch);
      if (left.length === batch.length && ++stalled === MAX_BATCH_ATTEMPTS) {
        throw new Error(`DynamoDB left ${left.length} items unprocessed ${MAX_BATCH_ATTEMPTS} times`);
      }
      if (left.length > 0) await sleep(backoff(stalled, 25, 1000));
      batch = left;
    }
  }
}

function conditional(
  condition: Condition | undefined,
  expressions: Expressions = new Expressions(),
): { ConditionExpression: string | undefined } & ReturnType<Expressions['placeholders']> {
  return { ConditionExpression: condition && expressions.condition(condition), ...expressions.placeholders() };
}

async function unlessConditionFails<T>(call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (error instanceof Error && error.name === 'ConditionalCheckFailedException') return undefined;
    throw error;
  }
}

function marshalKey({ pk, sk }: Key): Record<string, AttributeValue> {
  return { pk: { S: pk }, sk: { S: sk } };
}

function toItem(item: Record<string, AttributeValue>): Item {
  return unmarshalItem(item) as Item;
}

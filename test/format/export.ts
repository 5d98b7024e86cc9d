// An export is a folder of test/format/fixtures: the table in DynamoDB's own JSON, its bucket, and what it must answer.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import { toLambdaResponse } from '../../lib/api/function-url.ts';
import { respond } from '../../lib/api/router.ts';
import type { Services } from '../../lib/store/services.ts';

export const FIXTURES = join(import.meta.dirname, 'fixtures');

type Stored = Record<string, AttributeValue>;

/** Keys and tokens that were made for this export, and open nothing else. */
export interface About {
  /** The clock for every answer. */
  now: number;
  keys: { id: string; secret: string }[];
  tokens: Record<string, string>;
  secretData: Record<string, string>;
}

export interface Answer {
  as: string;
  path: string;
  status: number;
  /** Absent for a refusal, whose wording may change. */
  body?: object;
}

export function printItem(item: Stored): string {
  const values = Object.entries(item).map(([name, value]) => [
    name,
    value.B ? { B: Buffer.from(value.B).toString('base64') } : value,
  ]);
  return JSON.stringify({ Item: Object.fromEntries(values) });
}

interface Export {
  about: About;
  items: Stored[];
  /** An export of format 1 has no bucket. */
  objects: { key: string; B: Buffer }[];
  answers: Answer[];
}

export function readExport(name: string): Export {
  const read = (file: string) => readFileSync(join(FIXTURES, name, file), 'utf8').trimEnd();
  const withBytes = (key: string, value: string) => (key === 'B' ? Buffer.from(value, 'base64') : value);
  return {
    about: JSON.parse(read('about.json')),
    items: read('table.jsonl')
      .split('\n')
      .map((line) => JSON.parse(line, withBytes).Item),
    objects: (existsSync(join(FIXTURES, name, 'bucket.jsonl')) ? read('bucket.jsonl').split('\n') : []).map((line) =>
      JSON.parse(line, withBytes),
    ),
    answers: read('answers.jsonl')
      .split('\n')
      .map((line) => JSON.parse(line)),
  };
}

export async function ask(
  services: Services,
  { tokens }: Pick<About, 'tokens'>,
  as: string,
  path: string,
): Promise<Answer> {
  const url = new URL(path, 'https://127.0.0.1');
  const response = await respond(services, {
    method: 'GET',
    segments: url.pathname.split('/').slice(1),
    query: url.searchParams,
    headers: { authorization: `Bearer ${tokens[as]}` },
    body: Buffer.alloc(0),
    deadline: Date.now() + 60_000,
    signal: new AbortController().signal,
  });
  const text = (await buffer(toLambdaResponse(response).body)).toString();
  return { as, path, status: response.status, ...(response.status === 200 ? { body: JSON.parse(text) } : {}) };
}

import type * as v from 'valibot';
import { StatusError } from '../common/errors.ts';
import { validate } from '../common/validate.ts';
import type { Role, Token } from '../contract/tokens.ts';
import { parseJson, printJson } from '../kube/json.ts';
import type { Services } from '../store/services.ts';

/** A request with nothing of Lambda left in it. */
export interface ApiRequest {
  method: string;
  /** The path, split on `/` and then decoded. */
  segments: string[];
  query: URLSearchParams;
  /** Names are in lower case. */
  headers: Record<string, string | undefined>;
  body: Buffer;
  /** When the function's time runs out. */
  deadline: number;
  /** Aborts when the client is known to have left. On Lambda that is never known. */
  signal: AbortSignal;
}

export interface ApiResponse {
  status: number;
  headers: Record<string, string>;
  /** An iterable is streamed with backpressure. If it throws, the reply ends there. */
  body: string | Buffer | AsyncIterable<string | Buffer>;
}

export interface Call extends ApiRequest {
  services: Services;
  token: Token;
  /** The segment that `:name` matched in the route's path. */
  param: (name: string) => string;
  /** The segments that a final `*` matched. */
  rest: string[];
}

export interface Route {
  method: 'GET' | 'POST' | 'PUT' | 'DELETE' | 'ANY';
  /** Such as `/v1/bundles/:bundle`. A `:cluster` is checked against the token's scope before `handle` runs. */
  path: string;
  roles: readonly Role[];
  /** One line, for the API reference. */
  summary: string;
  /** Also for the reference: the names of its query parameters, and the schema of its JSON body. */
  query?: readonly string[];
  body?: { entries: v.ObjectEntries };
  handle: (call: Call) => Promise<ApiResponse>;
}

export const READERS: readonly Role[] = ['viewer', 'operator', 'admin'];
export const WRITERS: readonly Role[] = ['operator', 'admin'];
export const ADMINS: readonly Role[] = ['admin'];

/** A function URL takes 6 MB, and may add a third for base64. */
export const MAX_BODY_BYTES = 4 * 2 ** 20;

export function json(value: unknown, status: number = 200): ApiResponse {
  return { status, headers: { 'content-type': 'application/json' }, body: `${printJson(value)}\n` };
}

export function bodyOf<S extends v.GenericSchema>(call: Call, schema: S): v.InferOutput<S> {
  let value: unknown;
  try {
    value = call.body.length === 0 ? {} : parseJson(call.body);
  } catch (error) {
    throw error instanceof StatusError ? new StatusError(`the request body: ${error.message}`) : error;
  }
  return validate(schema, value, 'the request body');
}

import type * as v from 'valibot';
import { StatusError } from '../common/errors.ts';
import { validate } from '../common/validate.ts';
import type { Role } from '../contract/tokens.ts';
import { parseJson, printJson } from '../kube/json.ts';
import type { Caller } from '../service/caller.ts';

/** An HTTP request, in a form that does not depend on Lambda. */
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

/** An authenticated request that has matched a route. */
export interface Call extends ApiRequest, Caller {
  /** The segment that `:name` matched in the route's path. */
  param: (name: string) => string;
  /** The segments that a final `*` matched. */
  rest: string[];
}

export interface Route {
  method: 'GET' | 'POST' | 'PUT' | 'DELETE' | 'ANY';
  /** A pattern, such as `/v1/bundles/:bundle`. */
  path: string;
  /** These come from auth/policy.ts. The router refuses other roles before the request is parsed. */
  roles: readonly Role[];
  /** One line, for the API reference. */
  summary: string;
  /** `query` and `body` are only for the API reference. The handler does its own parsing. */
  query?: readonly string[];
  body?: { entries: v.ObjectEntries };
  handle: (call: Call) => Promise<ApiResponse>;
}

/** A function URL accepts 6 MB, and base64 encoding may make a body a third larger. */
export const MAX_BODY_BYTES = 4 * 2 ** 20;

export function json(value: unknown, status: number = 200): ApiResponse {
  return { status, headers: { 'content-type': 'application/json' }, body: `${printJson(value)}\n` };
}

export function bodyOf<S extends v.GenericSchema>(call: ApiRequest, schema: S): v.InferOutput<S> {
  let value: unknown;
  try {
    value = call.body.length === 0 ? {} : parseJson(call.body);
  } catch (error) {
    throw error instanceof StatusError ? new StatusError(`the request body: ${error.message}`) : error;
  }
  return validate(schema, value, 'the request body');
}

// lib/api is the HTTP edge. It authenticates a request, finds its route, parses the input, calls a use case in
// lib/service and renders the result. It may import service, auth, changes and the folders that hold stored state, but
// nothing that writes to a cluster.
import { checkRole } from '../auth/policy.ts';
import { checkCluster } from '../auth/scope.ts';
import { splitPin } from '../auth/pins.ts';
import { findToken } from '../auth/tokens.ts';
import { findTrustRule } from '../auth/trust-rules.ts';
import { messageOf, StatusError } from '../common/errors.ts';
import type { Token } from '../contract/tokens.ts';
import type { Services } from '../store/services.ts';
import { compressed } from './gzip.ts';
import { MAX_BODY_BYTES, type ApiRequest, type ApiResponse, type Route } from './http.ts';
import { isForPage, pageFile } from './page.ts';
import { routes } from './routes.ts';
import { statusResponse } from './status.ts';
import { answerSignIn, isSignIn } from './trust.ts';

/** Answers any request. It never throws: a fault is logged, and the client learns only that there was one. */
export async function respond(services: Services, request: ApiRequest): Promise<ApiResponse> {
  try {
    return compressed(await dispatch(services, request), request.headers['accept-encoding']);
  } catch (error) {
    if (error instanceof StatusError) return statusResponse(error);
    services.log.error('a request failed', { path: request.segments.join('/'), reason: messageOf(error) });
    return statusResponse(new StatusError("Tidemark failed to answer: the cause is in the api function's log", 500));
  }
}

async function dispatch(services: Services, request: ApiRequest): Promise<ApiResponse> {
  if (request.body.length > MAX_BODY_BYTES)
    throw new StatusError(`the request is larger than ${MAX_BODY_BYTES} bytes`, 413);
  if (isForPage(request)) return pageFile(request);
  if (isSignIn(request)) return answerSignIn(services, request);
  const token = await authenticate(services, request.headers['authorization']);
  const matches = routes.flatMap((route) => match(route, request.segments) ?? []);
  const found = matches.find(({ route }) => route.method === request.method || route.method === 'ANY');
  if (found === undefined) {
    throw matches.length > 0
      ? new StatusError(`this path does not take ${request.method}`, 405)
      : new StatusError('the server could not find the requested resource', 404);
  }
  const { route, params, rest } = found;
  // Use cases authorize their callers themselves. These two checks run first so that a 403 comes before any 400, and
  // so that no route under /v1/clusters/NAME can serve a cluster outside the token's scope.
  checkRole(token, route.roles);
  const [version, collection, cluster] = request.segments;
  if (version === 'v1' && collection === 'clusters' && cluster !== undefined) checkCluster(token, cluster);
  return route.handle({ ...request, services, token, rest, param: (name) => params.get(name) ?? '' });
}

async function authenticate({ table, now }: Services, header: string | undefined): Promise<Token> {
  const secret = /^Bearer +(\S{1,200})$/i.exec(header ?? '')?.[1];
  if (secret === undefined) throw new StatusError('this needs a bearer token', 401);
  const token = await findToken(table, splitPin(secret).secret);
  if (token === undefined) throw new StatusError('the token is not valid: it may have been revoked', 401);
  if ((token.expiresAt ?? Infinity) <= now()) throw new StatusError('the token has expired', 401);
  const { trust } = token;
  if (trust !== undefined && (await findTrustRule(table, trust.rule))?.version !== trust.version)
    throw new StatusError('the token has ended, because its trust rule was changed or removed', 401);
  return token;
}

function match(
  route: Route,
  segments: readonly string[],
): { route: Route; params: Map<string, string>; rest: string[] } | undefined {
  const pattern = route.path.split('/').slice(1);
  const isOpen = pattern.at(-1) === '*';
  const fixed = isOpen ? pattern.slice(0, -1) : pattern;
  if (isOpen ? segments.length < fixed.length : segments.length !== fixed.length) return undefined;
  const params = new Map<string, string>();
  for (const [i, part] of fixed.entries()) {
    if (part.startsWith(':')) params.set(part.slice(1), segments[i] ?? '');
    else if (part !== segments[i]) return undefined;
  }
  return { route, params, rest: segments.slice(fixed.length) };
}

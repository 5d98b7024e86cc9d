import { checkUnscoped } from '../auth/scope.ts';
import { authorOf, createToken, listTokens, revokeToken } from '../auth/tokens.ts';
import { StatusError } from '../common/errors.ts';
import { ROLES, TokenRequestSchema } from '../contract/tokens.ts';
import { ADMINS, bodyOf, json, type ApiResponse, type Call, type Route } from './http.ts';

export const tokenRoutes: Route[] = [
  {
    method: 'GET',
    path: '/v1/whoami',
    roles: ROLES,
    summary: "This token's name, role, scopes and expiry",
    handle: async ({ token }) => json(token),
  },
  { method: 'GET', path: '/v1/tokens', roles: ADMINS, summary: 'Every token, without its secret', handle: list },
  {
    method: 'POST',
    path: '/v1/tokens',
    roles: ADMINS,
    summary: 'Make a token, and give its secret once',
    body: TokenRequestSchema,
    handle: create,
  },
  { method: 'DELETE', path: '/v1/tokens/:id', roles: ADMINS, summary: 'Revoke a token', handle: revoke },
];

async function list({ services, token }: Call): Promise<ApiResponse> {
  checkUnscoped(token);
  return json({ tokens: (await listTokens(services.table)).sort((a, b) => a.createdAt - b.createdAt) });
}

async function create(call: Call): Promise<ApiResponse> {
  const { table, log, now } = call.services;
  checkUnscoped(call.token);
  const made = await createToken(table, bodyOf(call, TokenRequestSchema), authorOf(call.token), now());
  log.info('made a token', { token: authorOf(made.token), role: made.token.role, author: made.token.createdBy });
  return json(made);
}

async function revoke({ services: { table, log }, param, token }: Call): Promise<ApiResponse> {
  checkUnscoped(token);
  const id = param('id');
  if (!(await revokeToken(table, id)))
    throw new StatusError('there is no token with that id: see "tidemark token list"', 404);
  log.info('revoked a token', { token: id, author: authorOf(token) });
  return json({ id });
}

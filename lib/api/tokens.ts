import { authorize, rolesFor } from '../auth/policy.ts';
import { TokenRequestSchema } from '../contract/tokens.ts';
import { getTokens, issueToken, removeToken } from '../service/tokens.ts';
import { bodyOf, json, type ApiResponse, type Call, type Route } from './http.ts';

export const tokenRoutes: Route[] = [
  {
    method: 'GET',
    path: '/v1/whoami',
    roles: rolesFor('readOwnToken'),
    summary: "This token's name, role, scopes and expiry",
    handle: async ({ token }) => json(token),
  },
  {
    method: 'GET',
    path: '/v1/tokens',
    roles: rolesFor('manageTokens'),
    summary: 'Every token, without its secret',
    handle: async (call) => json({ tokens: await getTokens(call) }),
  },
  {
    method: 'POST',
    path: '/v1/tokens',
    roles: rolesFor('manageTokens'),
    summary: 'Make a token, and give its secret once',
    body: TokenRequestSchema,
    handle: create,
  },
  {
    method: 'DELETE',
    path: '/v1/tokens/:id',
    roles: rolesFor('manageTokens'),
    summary: 'Revoke a token',
    handle: async (call) => json(await removeToken(call, call.param('id'))),
  },
];

async function create(call: Call): Promise<ApiResponse> {
  // The use case checks this too. It is checked before parsing so that a 403 comes before a 400.
  authorize(call.token, 'manageTokens');
  return json(await issueToken(call, bodyOf(call, TokenRequestSchema)));
}

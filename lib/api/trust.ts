import { authorize, rolesFor } from '../auth/policy.ts';
import { StatusError } from '../common/errors.ts';
import { Name, validate } from '../common/validate.ts';
import { SignInRequestSchema, TrustRequestSchema } from '../contract/trust.ts';
import { getTrustRules, removeTrustRule, setTrustRule } from '../service/trust.ts';
import type { Services } from '../store/services.ts';
import { bodyOf, json, type ApiRequest, type ApiResponse, type Call, type Route } from './http.ts';

const MAX_ID_TOKEN_LENGTH = 12_000;
const MAX_SIGN_IN_BYTES = 1024;

export const trustRoutes: Route[] = [
  {
    method: 'GET',
    path: '/v1/trust',
    roles: rolesFor('manageTrust'),
    summary: 'Every trust rule',
    handle: async (call) => json({ rules: await getTrustRules(call) }),
  },
  {
    method: 'PUT',
    path: '/v1/trust/:rule',
    roles: rolesFor('manageTrust'),
    summary: 'Add or replace a trust rule. A change ends its tokens',
    body: TrustRequestSchema,
    handle: async (call) => json(await setTrustRule(call, ruleName(call), bodyOf(call, TrustRequestSchema))),
  },
  {
    method: 'DELETE',
    path: '/v1/trust/:rule',
    roles: rolesFor('manageTrust'),
    summary: 'Remove a trust rule, and end its tokens',
    handle: async (call) => json(await removeTrustRule(call, ruleName(call))),
  },
];

function ruleName(call: Call): string {
  // The use case checks this too. It is checked before parsing so that a 403 comes before a 400.
  authorize(call.token, 'manageTrust');
  return validate(Name, call.param('rule'), "the rule's name");
}

export function isSignIn({ method, segments }: ApiRequest): boolean {
  return method === 'POST' && segments.length === 2 && segments.join('/') === 'v1/login';
}

/** `POST /v1/login` is not among the routes, because its bearer token is an ID token and has no role. */
export async function answerSignIn(services: Services, request: ApiRequest): Promise<ApiResponse> {
  const idToken = /^Bearer +(\S+)$/i.exec(request.headers['authorization'] ?? '')?.[1];
  if (idToken === undefined) throw new StatusError('this needs an ID token as the bearer token', 401);
  if (idToken.length > MAX_ID_TOKEN_LENGTH)
    throw new StatusError(`the ID token is longer than ${MAX_ID_TOKEN_LENGTH} characters`, 401);
  if (request.body.length > MAX_SIGN_IN_BYTES)
    throw new StatusError(`the request is larger than ${MAX_SIGN_IN_BYTES} bytes`, 413);
  // jose is loaded on first use, so that other requests do not pay for it at a cold start.
  const { signIn } = await import('../service/sign-in.ts');
  return json(await signIn(services, idToken, bodyOf(request, SignInRequestSchema)));
}

import { authorize } from '../auth/policy.ts';
import { authorOf, createToken, revokeToken, sweepTokens } from '../auth/tokens.ts';
import { StatusError } from '../common/errors.ts';
import type { NewToken, Token, TokenRequest } from '../contract/tokens.ts';
import type { Caller } from './caller.ts';

export async function getTokens({ services, token }: Caller): Promise<Token[]> {
  authorize(token, 'manageTokens');
  return (await sweepTokens(services.table, services.now())).sort((a, b) => a.createdAt - b.createdAt);
}

export async function issueToken(
  { services: { table, log, now }, token }: Caller,
  request: TokenRequest,
): Promise<NewToken> {
  authorize(token, 'manageTokens');
  const made = await createToken(table, request, authorOf(token), now());
  log.info('made a token', { token: authorOf(made.token), role: made.token.role, author: made.token.createdBy });
  return made;
}

export async function removeToken({ services: { table, log }, token }: Caller, id: string): Promise<{ id: string }> {
  authorize(token, 'manageTokens');
  if (!(await revokeToken(table, id)))
    throw new StatusError('there is no token with that id: see "tidemark token list"', 404);
  log.info('revoked a token', { token: id, author: authorOf(token) });
  return { id };
}

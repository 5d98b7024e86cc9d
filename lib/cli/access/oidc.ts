import * as v from 'valibot';
import { fetchJson, isLoopbackHttp } from '../../auth/fetch-json.ts';
import { messageOf, StatusError } from '../../common/errors.ts';
import { SECOND } from '../../common/time.ts';
import { backoff, sleep } from '../../common/wait.ts';
import type { NewToken } from '../../contract/tokens.ts';
import { ApiClient } from '../api-client.ts';
import { loadConfig, type ConnectionFlags } from '../config.ts';
import { note } from '../output.ts';

export interface OidcFlags {
  oidc?: boolean;
  audience?: string;
  rule?: string;
}

const ATTEMPTS = 3;
/** The issuer did not answer, or other jobs that started at the same moment are fetching its keys. */
const PASSING_CODES = [429, 502];

/** Exchanges the CI job's ID token for the secret of a Tidemark token. */
export async function signInWithOidc(connection: ConnectionFlags, { audience, rule }: OidcFlags): Promise<string> {
  // The endpoint is checked first, since it is the default audience.
  const { endpoint } = loadConfig({ ...connection, token: 'none' });
  const given = process.env['TIDEMARK_ID_TOKEN'] || undefined;
  if (given !== undefined && audience !== undefined)
    note('warning: --audience is not used, because the token in TIDEMARK_ID_TOKEN has its audience already');
  if (process.env['TIDEMARK_TOKEN'])
    note('warning: TIDEMARK_TOKEN is set, and later commands will use it instead of the token that is saved now');
  const api = new ApiClient(loadConfig({ ...connection, token: given ?? (await askGitHub(audience ?? endpoint)) }));
  for (let attempt = 1; ; attempt++) {
    try {
      return (await api.send<NewToken>('POST', '/v1/login', { rule })).secret;
    } catch (error) {
      if (attempt === ATTEMPTS || !(error instanceof StatusError && PASSING_CODES.includes(error.code))) throw error;
      await sleep(backoff(attempt, SECOND, 4 * SECOND));
    }
  }
}

async function askGitHub(audience: string): Promise<string> {
  const { ACTIONS_ID_TOKEN_REQUEST_URL: address, ACTIONS_ID_TOKEN_REQUEST_TOKEN: bearer } = process.env;
  if (!address || !bearer) {
    throw new StatusError(
      'there is no ID token. In GitHub Actions, give the job the permission "id-token: write", which a pull request ' +
        'from a fork never gets. Elsewhere, put the token in TIDEMARK_ID_TOKEN',
    );
  }
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (url === undefined || !(url.protocol === 'https:' || isLoopbackHttp(url)))
    throw new StatusError('ACTIONS_ID_TOKEN_REQUEST_URL is not an https:// URL');
  url.searchParams.set('audience', audience);
  try {
    return (await fetchJson(url, v.object({ value: v.string() }), { authorization: `Bearer ${bearer}` })).value;
  } catch (error) {
    throw new StatusError(`cannot get an ID token from GitHub Actions: ${messageOf(error)}`);
  }
}

// The links that only the command can check: the URL, the token, and what the URL does to a name.
import { isDeepStrictEqual } from 'node:util';
import { rolesFor } from '../../auth/policy.ts';
import { messageOf, StatusError } from '../../common/errors.ts';
import { rfc3339 } from '../../common/time.ts';
import { blockedBy, failed, msSince, passed, timed, type Finding } from '../../contract/doctor-checks.ts';
import type { EchoReply, LinkCheck } from '../../contract/doctor.ts';
import type { Token } from '../../contract/tokens.ts';
import { route, type ApiClient } from '../api-client.ts';

/** A cluster's name can hold "/" and ":", and a Role's name nearly anything. "%41" shows a path that is decoded twice. */
const ODD_NAME = 'a/b c:d+e%41é';

const WHOAMI = '/v1/whoami';

/** Ends with a failed `table` if the server could not look the token up. */
export async function checkConnection(api: ApiClient): Promise<LinkCheck[]> {
  const { endpoint } = api.config;
  const isLocal = new URL(endpoint).hostname === '127.0.0.1';
  const start = performance.now();
  const reply = await api.get<Partial<Token> | null>(WHOAMI).then(
    (token) => (typeof token?.role === 'string' ? (token as Token) : new Error("the answer is not Tidemark's")),
    (error: unknown) => (error instanceof Error ? error : new Error(String(error))),
  );
  // One request shows both the URL and the token.
  const ms = msSince(start);
  const url: LinkCheck = { link: 'url', ms, ...passed(endpoint) };
  if (!(reply instanceof Error)) {
    return [url, { link: 'token', ms, ...checkToken(reply) }, await timed('names', () => checkNames(api, isLocal))];
  }
  const code = reply instanceof StatusError ? reply.code : undefined;
  // A Kubernetes API server also answers 401 with a Status, but says nothing of a token.
  if (code === 401 && reply.message.includes('token')) {
    const remedy = isLocal
      ? 'Drop --token and TIDEMARK_TOKEN, or restart "tidemark up", which saves its own token again.'
      : 'Run "tidemark login" with another token, or "tidemark login --with-aws" to make one.';
    return [url, { link: 'token', ms, ...failed(reply.message, remedy) }, { link: 'names', ...blockedBy('token') }];
  }
  if (code === 500) {
    const remedy = isLocal
      ? 'Look for the cause in the output of "tidemark up", and restart it.'
      : "Read the api function's log. Check that the table exists, and that the function's role may read it.";
    const table: LinkCheck = { link: 'table', ms, ...failed('the server could not look the token up', remedy) };
    return [url, { link: 'token', ...blockedBy('table') }, { link: 'names', ...blockedBy('table') }, table];
  }
  const remedy = isLocal
    ? 'Start "tidemark up". If it runs, check --endpoint and TIDEMARK_ENDPOINT against the address that it printed.'
    : 'Check that the endpoint is the stack\'s output ApiUrl, which "tidemark login --with-aws" finds, and check HTTPS_PROXY.';
  const detail = code === 503 ? reply.message : `${endpoint} does not answer as Tidemark does: ${reply.message}`;
  return [
    { link: 'url', ms, ...failed(detail, remedy) },
    { link: 'token', ...blockedBy('url') },
    { link: 'names', ...blockedBy('url') },
  ];
}

function checkToken({ name, role, expiresAt }: Token): Finding {
  const detail = `${name} (${role})${expiresAt === undefined ? '' : `, until ${rfc3339(expiresAt)}`}`;
  const roles = rolesFor('diagnose');
  if (roles.includes(role)) return passed(detail);
  return failed(
    `${detail} is valid, but doctor needs the role ${roles.join(' or ')}`,
    'Pass such a token with --token. An admin makes one with "tidemark token create NAME --role operator".',
  );
}

async function checkNames(api: ApiClient, isLocal: boolean): Promise<Finding> {
  const remedy =
    `Reach Tidemark at its own ${isLocal ? 'address' : 'function URL'}, with no gateway that decodes or refuses paths. ` +
    'Until then, use no cluster name with "/" in it.';
  try {
    const echo = await api.get<EchoReply>(route`/v1/doctor/echo/${ODD_NAME}`, { name: ODD_NAME });
    if (isDeepStrictEqual([echo.segments, echo.name], [[ODD_NAME], ODD_NAME])) {
      return passed(`"${ODD_NAME}" arrived unchanged`);
    }
    const arrived = `${JSON.stringify(echo.segments)} in the path, and ${JSON.stringify(echo.name)} in the query`;
    return failed(`"${ODD_NAME}" arrived as ${arrived}`, remedy);
  } catch (error) {
    // A gateway can answer 404 for the odd name too, so a plain one decides whether the route is there.
    if (isNotFound(error) && (await api.get('/v1/doctor/echo/plain').then(() => false, isNotFound))) {
      throw new StatusError(
        'the URL and the token work, but the server is of a release that has no doctor: upgrade it',
      );
    }
    return failed(`"${ODD_NAME}" did not arrive: ${messageOf(error)}`, remedy);
  }
}

function isNotFound(error: unknown): boolean {
  return error instanceof StatusError && error.code === 404;
}

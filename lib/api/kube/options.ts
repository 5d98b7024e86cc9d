import { StatusError } from '../../common/errors.ts';
import type { VersionMatch } from '../../history/read/read.ts';
import { parseInt64 } from '../../kube/labels.ts';
import { DetailedStatusError } from '../../kube/status-errors.ts';
import { isVersion, unpadVersion, type Version } from '../../kube/version.ts';

export interface ListOptions {
  wanted: VersionMatch;
  limit: number | undefined;
  continueToken: string | undefined;
}

export interface WatchOptions {
  /** Where the watch starts. */
  wanted: VersionMatch;
  /** Whether the state at the start is sent first, as ADDED events. */
  initialEvents: boolean;
  /** Whether a bookmark marks the end of the initial events. */
  initialBookmark: boolean;
  bookmarks: boolean;
  timeoutSeconds: number | undefined;
}

const LATEST: VersionMatch = { match: 'latest' };
const MATCH = 'resourceVersionMatch';

/** As on the API server, only an absent parameter, `0` and `false` are false. */
export function flagIn(query: URLSearchParams, name: string): boolean {
  return !['0', 'false'].includes(query.get(name)?.toLowerCase() ?? '0');
}

function positiveIn(query: URLSearchParams, name: string): number | undefined {
  const text = query.get(name);
  if (text === null) return undefined;
  const value = parseInt64(text);
  if (value !== undefined) return value > 0 ? Number(value) : undefined;
  const why = /^[+-]?\d+$/.test(text) ? 'value out of range' : 'invalid syntax';
  throw new StatusError(`strconv.ParseInt: parsing ${JSON.stringify(text)}: ${why}`);
}

/** Returns undefined if the resourceVersion is unset or `0`. */
function versionIn(query: URLSearchParams): Version | undefined {
  const text = query.get('resourceVersion') ?? '';
  if (/^0*$/.test(text)) return undefined;
  const version = unpadVersion(text);
  if (isVersion(version)) return version;
  const quoted = JSON.stringify(text);
  const why = /^\d+$/.test(text) ? 'value out of range' : 'invalid syntax';
  throw new StatusError(
    `invalid resource version: resourceVersion: Invalid value: ${quoted}: strconv.ParseUint: parsing ${quoted}: ${why}`,
  );
}

export function parseGetOptions(query: URLSearchParams): VersionMatch {
  const version = versionIn(query);
  return version === undefined ? LATEST : { match: 'notOlderThan', version };
}

/**
 * The version that a LIST reads, by its `resourceVersion` (columns) and its `resourceVersionMatch` (rows):
 *
 *                      version unset   0             N
 *   no match           latest          latest        not older than N
 *   no match, limit    latest          latest        exactly N
 *   continue           the token's     the token's   400
 *   Exact              422             422           exactly N
 *   NotOlderThan       422             latest        not older than N
 */
export function parseListOptions(query: URLSearchParams): ListOptions {
  const limit = positiveIn(query, 'limit');
  positiveIn(query, 'timeoutSeconds');
  const match = query.get(MATCH) ?? '';
  const versionText = query.get('resourceVersion') ?? '';
  const continueToken = query.get('continue') || undefined;
  refuseIfAny([
    match !== '' && versionText === '' && forbidden(MATCH, `${MATCH} is forbidden unless resourceVersion is provided`),
    match !== '' && continueToken !== undefined && MATCH_WITH_CONTINUE,
    !['Exact', 'NotOlderThan', ''].includes(match) && unsupported(match, '"Exact", "NotOlderThan", ""'),
    match === 'Exact' &&
      /^0+$/.test(versionText) &&
      forbidden(MATCH, `${MATCH} "exact" is forbidden for resourceVersion "0"`),
    query.has('sendInitialEvents') && forbidden('sendInitialEvents', 'sendInitialEvents is forbidden for list'),
  ]);
  if (continueToken !== undefined && versionText !== '' && versionText !== '0') {
    throw new StatusError('specifying resource version is not allowed when using continue');
  }
  const version = versionIn(query);
  const exact = match === 'Exact' || (match === '' && limit !== undefined);
  return {
    wanted: version === undefined ? LATEST : { match: exact ? 'exact' : 'notOlderThan', version },
    limit,
    continueToken,
  };
}

export function parseWatchOptions(query: URLSearchParams): WatchOptions {
  positiveIn(query, 'limit');
  const timeoutSeconds = positiveIn(query, 'timeoutSeconds');
  const match = query.get(MATCH) ?? '';
  const explicit = query.has('sendInitialEvents');
  refuseIfAny([
    explicit &&
      match !== 'NotOlderThan' &&
      forbidden(MATCH, `sendInitialEvents requires setting ${MATCH} to NotOlderThan`),
    match !== '' &&
      !explicit &&
      forbidden(MATCH, `${MATCH} is forbidden for watch unless sendInitialEvents is provided`),
    match !== '' && match !== 'NotOlderThan' && unsupported(match, '"NotOlderThan"'),
    match !== '' && Boolean(query.get('continue')) && MATCH_WITH_CONTINUE,
  ]);
  const version = versionIn(query);
  const bookmarks = flagIn(query, 'allowWatchBookmarks');
  const initialEvents = explicit ? flagIn(query, 'sendInitialEvents') : version === undefined;
  return {
    wanted: version === undefined ? LATEST : { match: initialEvents ? 'notOlderThan' : 'exact', version },
    initialEvents,
    initialBookmark: explicit && initialEvents && bookmarks,
    bookmarks,
    timeoutSeconds,
  };
}

type StatusCause = { reason: string; message: string; field: string };

const MATCH_WITH_CONTINUE = forbidden(MATCH, `${MATCH} is forbidden when continue is provided`);

function forbidden(field: string, why: string): StatusCause {
  return { reason: 'FieldValueForbidden', message: `Forbidden: ${why}`, field };
}

function unsupported(match: string, supported: string): StatusCause {
  const message = `Unsupported value: ${JSON.stringify(match)}: supported values: ${supported}`;
  return { reason: 'FieldValueNotSupported', message, field: MATCH };
}

function refuseIfAny(checks: (StatusCause | false)[]): void {
  const causes = checks.filter((cause) => cause !== false);
  if (causes.length === 0) return;
  const text = causes.map(({ field, message }) => `${field}: ${message}`).join(', ');
  throw new DetailedStatusError(
    `ListOptions.meta.k8s.io "" is invalid: ${causes.length > 1 ? `[${text}]` : text}`,
    422,
    {
      group: 'meta.k8s.io',
      kind: 'ListOptions',
      causes,
    },
  );
}

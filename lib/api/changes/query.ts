// The query parameters and continue tokens that the investigation routes share.
import { createHash } from 'node:crypto';
import * as v from 'valibot';
import { DETAILS } from '../../changes/shorten.ts';
import { StatusError } from '../../common/errors.ts';
import { parseRfc3339 } from '../../common/time.ts';
import { NamespaceName, Time, validate } from '../../common/validate.ts';
import { NOISES } from '../../contract/changes.ts';
import type { Call } from '../http.ts';

const MAX_LIMIT = 5000;
const PADDED_TO = 512;
const TOKEN_CONTEXT = 'a continue token';

export const Text = v.pipe(v.string(), v.maxLength(512, 'is too long'));
/** The server sets no limit on some names, such as a ClusterRole's. */
export const ObjectName = v.pipe(v.string(), v.excludes('/', 'cannot hold "/"'));
export const Flag = v.optional(
  v.pipe(
    v.picklist(['true', 'false']),
    v.transform((text) => text === 'true'),
  ),
  'false',
);
export const TimeText = v.pipe(
  v.string(),
  v.transform((text) => parseRfc3339(text) ?? -1),
  v.minValue(0, 'must be an RFC 3339 time, such as 2026-01-02T03:00:00Z'),
  Time,
);

export function count(most: number): v.GenericSchema<string, number> {
  const message = `must be a number from 1 to ${most}`;
  return v.pipe(v.string(), v.regex(/^[1-9]\d{0,8}$/, message), v.transform(Number), v.maxValue(most, message));
}

export const SCOPE = { namespace: v.optional(NamespaceName), continue: v.optional(v.string()) };

export const PAGING = {
  ...SCOPE,
  include: v.optional(
    v.pipe(
      v.string(),
      v.transform((text) => text.split(',').filter(Boolean)),
      v.array(v.picklist(NOISES, `must be some of ${NOISES.join(', ')}`)),
    ),
    '',
  ),
  manager: v.optional(Text),
  fields: v.optional(v.picklist(DETAILS), 'true'),
  limit: v.optional(count(MAX_LIMIT), '500'),
};

/** A misspelled filter would show everything, so an unknown parameter is refused. An empty one counts as absent. */
export function queryOf<E extends v.ObjectEntries>(
  call: Call,
  entries: E,
): v.InferOutput<v.StrictObjectSchema<E, undefined>> {
  const given = [...call.query].filter(([, value]) => value !== '');
  return validate(v.strictObject(entries), Object.fromEntries(given), 'the query');
}

/** Names the question, so that a token is not taken for a place in another. */
function questionOf({ segments, query }: Call): string {
  const asked = [...query].filter(([name, value]) => value !== '' && name !== 'continue' && name !== 'limit');
  const text = JSON.stringify([segments, asked.map((pair) => pair.join('=')).sort()]);
  return createHash('sha256').update(text).digest('base64url').slice(0, 12);
}

/**
 * A page can end on an object that the caller may not see, so the place is sealed, and padded to hide the length of
 * its name. What may be seen is still decided anew for each page.
 */
export async function tokenFor(call: Call, place: object): Promise<string> {
  const text = Buffer.from(JSON.stringify([questionOf(call), place]));
  const padded = Buffer.alloc(Math.ceil(text.length / PADDED_TO) * PADDED_TO, ' ');
  text.copy(padded);
  const [keyId, sealed = ''] = (await call.services.keyring.seal(padded, TOKEN_CONTEXT)).split(':');
  return `${keyId}:${Buffer.from(sealed, 'base64').toString('base64url')}`;
}

async function textOf({ services }: Call, token: string): Promise<string> {
  // The first release did not seal its tokens, and a reader may be between two pages during an upgrade.
  if (!token.includes(':')) return Buffer.from(token, 'base64url').toString();
  return services.keyring.open(token, TOKEN_CONTEXT).then(String, () => '');
}

export async function placeIn<S extends v.GenericSchema>(call: Call, schema: S): Promise<v.InferOutput<S> | undefined> {
  const token = call.query.get('continue');
  if (!token) return undefined;
  const result = v.safeParse(
    v.pipe(v.string(), v.parseJson(), v.strictTuple([v.literal(questionOf(call)), v.unknown()])),
    await textOf(call, token),
  );
  const place = result.success ? v.safeParse(schema, result.output[1]) : undefined;
  if (place?.success) return place.output;
  throw new StatusError('invalid continue token: repeat the parameters of the request that gave it');
}

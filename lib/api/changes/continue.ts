// The continue tokens of the changes, history and export routes.
import { createHash } from 'node:crypto';
import * as v from 'valibot';
import { StatusError } from '../../common/errors.ts';
import type { Paging } from '../../service/changes/input.ts';
import type { Call } from '../http.ts';

const PADDED_TO = 512;
const TOKEN_CONTEXT = 'a continue token';

/** Decodes the request's continue token, if it has one, and gives the use case a way to encode the next. */
export async function pagingOf<Cursor extends object>(
  call: Call,
  schema: v.GenericSchema<unknown, Cursor>,
): Promise<Paging<Cursor>> {
  return { cursor: await cursorIn(call, schema), tokenFor: (cursor) => tokenFor(call, cursor) };
}

/** A token holds this hash of the path and the filters, so that it cannot be used with a different request. */
function requestHash({ segments, query }: Call): string {
  const asked = [...query].filter(([name, value]) => value !== '' && name !== 'continue' && name !== 'limit');
  const text = JSON.stringify([segments, asked.map((pair) => pair.join('=')).sort()]);
  return createHash('sha256').update(text).digest('base64url').slice(0, 12);
}

/**
 * A page can end on an object that the caller may not see. So the cursor is encrypted, and padded to hide the length of
 * the object's name. A token grants nothing: the caller's scope is checked again for every page.
 */
async function tokenFor(call: Call, cursor: object): Promise<string> {
  const text = Buffer.from(JSON.stringify([requestHash(call), cursor]));
  const padded = Buffer.alloc(Math.ceil(text.length / PADDED_TO) * PADDED_TO, ' ');
  text.copy(padded);
  const [keyId, sealed = ''] = (await call.services.keyring.seal(padded, TOKEN_CONTEXT)).split(':');
  return `${keyId}:${Buffer.from(sealed, 'base64').toString('base64url')}`;
}

async function textOf({ services }: Call, token: string): Promise<string> {
  // The first release did not encrypt its tokens, and a client may be between two pages during an upgrade.
  if (!token.includes(':')) return Buffer.from(token, 'base64url').toString();
  return services.keyring.open(token, TOKEN_CONTEXT).then(String, () => '');
}

async function cursorIn<Cursor>(call: Call, schema: v.GenericSchema<unknown, Cursor>): Promise<Cursor | undefined> {
  const token = call.query.get('continue');
  if (!token) return undefined;
  const result = v.safeParse(
    v.pipe(v.string(), v.parseJson(), v.strictTuple([v.literal(requestHash(call)), v.unknown()])),
    await textOf(call, token),
  );
  const cursor = result.success ? v.safeParse(schema, result.output[1]) : undefined;
  if (cursor?.success) return cursor.output;
  throw new StatusError('invalid continue token: repeat the parameters of the request that gave it');
}

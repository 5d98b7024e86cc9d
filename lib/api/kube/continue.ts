import * as v from 'valibot';
import { StatusError } from '../../common/errors.ts';
import { VersionSchema } from '../../kube/version.ts';

const ContinueTokenSchema = v.strictObject({
  /** Identifies the list, so that the token cannot be used with a different one. */
  list: v.string(),
  /** This is absent in the token that replaces an expired one. That token continues at the latest version. */
  at: v.optional(
    v.strictObject({
      epoch: v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(999_999)),
      version: VersionSchema,
    }),
  ),
  /** The last key returned. It can only narrow the range that the path allows, so a token needs no signature. */
  after: v.pipe(v.string(), v.nonEmpty()),
});
export type ContinueToken = v.InferOutput<typeof ContinueTokenSchema>;

export function encodeContinue(position: ContinueToken): string {
  return Buffer.from(JSON.stringify(position)).toString('base64url');
}

export function decodeContinue(token: string, list: string): ContinueToken {
  const position = decode(token);
  if (position?.list === list) return position;
  const why = position === undefined ? 'it is not one that Tidemark gave out' : 'it belongs to another list';
  throw new StatusError(`invalid continue token: continue key is not valid: ${why}`);
}

function decode(token: string): ContinueToken | undefined {
  const result = v.safeParse(
    v.pipe(v.string(), v.parseJson(), ContinueTokenSchema),
    Buffer.from(token, 'base64url').toString(),
  );
  return result.success ? result.output : undefined;
}

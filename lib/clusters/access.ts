import * as v from 'valibot';

const MAX_CA_LENGTH = 32_768;

export const HttpsServer = v.pipe(
  v.string(),
  v.maxLength(2000),
  v.check((text) => {
    const url = URL.canParse(text) ? new URL(text) : undefined;
    return url?.protocol === 'https:' && url.username + url.password === '';
  }, 'must be an https:// URL with no user or password'),
);
export const EksName = v.pipe(v.string(), v.regex(/^[A-Za-z0-9][\w-]{0,99}$/, "is not an EKS cluster's name"));
export const Region = v.pipe(v.string(), v.regex(/^[a-z]{2,4}(-[a-z]{1,20}){1,2}-\d{1,2}$/, 'is not an AWS region'));

const Certificates = v.pipe(
  v.string(),
  v.maxLength(MAX_CA_LENGTH),
  v.check(
    (text) => text.includes('-----BEGIN CERTIFICATE-----') && !text.includes('PRIVATE KEY'),
    'must be certificates in PEM, and no key',
  ),
);

/** The kinds of access that the API can be given. None of them holds a credential. */
export const GivenAccess = v.variant('type', [
  v.strictObject({ type: v.literal('none') }),
  v.strictObject({
    type: v.literal('secret'),
    secretId: v.pipe(v.string(), v.regex(/^[\w:/+=.@-]{1,2048}$/, "is not a secret's ARN or name")),
  }),
  v.strictObject({ type: v.literal('eks'), eksName: EksName, region: Region, server: HttpsServer, ca: Certificates }),
]);
export type GivenAccess = v.InferOutput<typeof GivenAccess>;

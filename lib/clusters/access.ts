import * as v from 'valibot';

const MAX_CA_LENGTH = 32_768;

export const Certificates = v.pipe(
  v.string(),
  v.maxLength(MAX_CA_LENGTH),
  v.check(
    (text) => text.includes('-----BEGIN CERTIFICATE-----') && !text.includes('PRIVATE KEY'),
    'must be certificates in PEM, and no key',
  ),
);

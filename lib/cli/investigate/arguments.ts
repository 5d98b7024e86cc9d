import { StatusError } from '../../common/errors.ts';

/** `deploy/web`, `deploy web` or `deploy`, as kubectl takes them. */
export function parseSubject(first: string, second: string | undefined): { kind: string; name: string | undefined } {
  const [kind = '', name = second, ...more] = first.split('/');
  if (kind === '' || name === '' || more.length > 0 || (second !== undefined && first.includes('/'))) {
    throw new StatusError(
      `${JSON.stringify([first, second].filter(Boolean).join(' '))} is not KIND/NAME, such as deploy/web`,
    );
  }
  return { kind, name };
}

import { StatusError } from '../../common/errors.ts';
import { rfc3339 } from '../../common/time.ts';
import { parseTime } from '../../common/when.ts';
import { isVersion } from '../../kube/version.ts';

/** Parses `deploy/web`, `deploy web` or `deploy`, as kubectl does. */
export function parseSubject(first: string, second: string | undefined): { kind: string; name: string | undefined } {
  const [kind = '', name = second, ...more] = first.split('/');
  if (kind === '' || name === '' || more.length > 0 || (second !== undefined && first.includes('/'))) {
    throw new StatusError(
      `${JSON.stringify([first, second].filter(Boolean).join(' '))} is not KIND/NAME, such as deploy/web`,
    );
  }
  return { kind, name };
}

/** Turns the value of `--at` into what follows `/at/` in a URL: a resourceVersion or an RFC 3339 time. */
export function parseWhen(text: string): string {
  return isVersion(text) ? text : rfc3339(parseTime(text));
}

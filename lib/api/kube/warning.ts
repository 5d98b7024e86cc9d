import { StatusError } from '../../common/errors.ts';
import type { Call, Route } from '../http.ts';
import { DetailedStatusError, statusResponse } from '../status.ts';

const MAX_WARNING_LENGTH = 500;

/** A `Warning` header with each text that is given. kubectl prints them. */
export function warningHeaders(...texts: (string | undefined)[]): Record<string, string> {
  const values = texts.flatMap((text) =>
    text ? `299 - ${JSON.stringify(text.slice(0, MAX_WARNING_LENGTH).replace(/[^ -~]/g, '?'))}` : [],
  );
  return values.length === 0 ? {} : { warning: values.join(', ') };
}

/** For a reply with values of these resources. Piped into `kubectl replace`, a Secret from history destroys the live one. */
export function redactionWarning(resources: readonly string[]): string | undefined {
  return resources.includes('secrets')
    ? 'the values and annotations of Secrets in history are redacted: writing them to a cluster would destroy the real ones'
    : undefined;
}

/**
 * Helm keeps each release in a Secret with the label `owner=helm`, and skips in silence those that it cannot decode.
 * For its list, this puts the reason in front of the other warnings.
 */
export function withHelmWarning(
  headers: Record<string, string>,
  resource: string,
  query: URLSearchParams,
): Record<string, string> {
  const isForReleases = resource === 'secrets' && query.get('labelSelector')?.split(',').includes('owner=helm');
  if (!isForReleases) return headers;
  const { warning } = warningHeaders(
    'Helm finds no releases in history: it keeps them in Secrets, whose values are redacted. ' +
      'For their names, revisions and states, run: kubectl get secrets -A -l owner=helm --show-labels',
  );
  return { ...headers, warning: [warning, headers['warning']].filter(Boolean).join(', ') };
}

/**
 * kubectl drops the message of an error that it meets in discovery or in fetching schemas, and `describe` prints
 * "Events: <none>" for a list that was refused. It does print their warnings.
 */
function goesUnheard({ segments, headers }: Call, refusal: StatusError): boolean {
  if (/(^|\/)(apis?|version|openapi\/v\d(\/apis?\/.+)?)$/.test(segments.join('/'))) return true;
  const isMissingObject = refusal instanceof DetailedStatusError && 'name' in refusal.details;
  return headers['kubectl-command'] === 'kubectl describe' && !isMissingObject;
}

export function repeatingRefusals(handle: Route['handle']): Route['handle'] {
  return async (call) => {
    try {
      return await handle(call);
    } catch (error) {
      if (!(error instanceof StatusError) || !goesUnheard(call, error)) throw error;
      const response = statusResponse(error);
      return { ...response, headers: { ...response.headers, ...warningHeaders(error.message) } };
    }
  };
}

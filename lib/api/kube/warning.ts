// The `Warning` headers of replies, which kubectl prints.
import { StatusError } from '../../common/errors.ts';
import { rfc3339 } from '../../common/time.ts';
import type { Stream } from '../../history/model/streams.ts';
import { isCurrent } from '../../history/read/health.ts';
import type { ReadSource, VersionMatch } from '../../history/read/read.ts';
import { coversKind } from '../../kube/redaction-rules.ts';
import { isSensitiveResource } from '../../kube/sensitive.ts';
import { DetailedStatusError } from '../../kube/status-errors.ts';
import type { Call, Route } from '../http.ts';
import { statusResponse } from '../status.ts';
import type { Format } from './accept.ts';

const MAX_WARNING_LENGTH = 500;

/** Makes one `Warning` header of the texts that are defined. */
export function warningHeaders(...texts: (string | undefined)[]): Record<string, string> {
  const values = texts.flatMap((text) =>
    text ? `299 - ${JSON.stringify(text.slice(0, MAX_WARNING_LENGTH).replace(/[^ -~]/g, '?'))}` : [],
  );
  return values.length === 0 ? {} : { warning: values.join(', ') };
}

/** The headers of a successful read. They warn if the answer is stale, if its time is inexact, or if it is redacted. */
export function replyHeaders(
  { stream, maxVersion, warning, now }: ReadSource,
  wanted: VersionMatch,
  format: Format,
  hasRedacted: boolean,
): Record<string, string> {
  const stale = maxVersion === undefined && wanted.match !== 'exact' && !isCurrent(stream, now());
  const why = stream.problem ?? 'nothing has been heard of it since';
  const text = stale ? `this is ${stream.id.resource} as of ${rfc3339(stream.seenAt)}: ${why}` : warning;
  // A table's cells show no value of a Secret.
  const showsValues = format.as !== 'table' || format.include === 'Object';
  const redacted = showsValues ? redactionWarning([stream.id.resource], hasRedacted) : undefined;
  return { 'content-type': 'application/json', ...warningHeaders(text, redacted) };
}

/** For a reply whose headers are sent before all its objects are read, the rules are the only sign. */
export function isUnderRedactionRule({ forwarder, apiResource }: Stream): boolean {
  return coversKind(
    (forwarder?.redaction?.kinds ?? []).map((kind) => ({ kind })),
    apiResource.kind,
  );
}

/** The warning for a reply with redacted values. Piping one into `kubectl replace` would destroy the live values. */
export function redactionWarning(resources: readonly string[], hasRedacted: boolean): string | undefined {
  const hasSecrets = resources.some(isSensitiveResource);
  if (!hasSecrets && !hasRedacted) return undefined;
  const what = hasSecrets ? 'the values and annotations of Secrets' : 'some values of these objects';
  return `${what} in history are redacted: writing them to a cluster would destroy the real ones`;
}

/**
 * Helm keeps each release in a Secret with the label `owner=helm`, and silently skips those that it cannot decode. When
 * a list is Helm's, this explains the empty result, ahead of the other warnings.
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
 * Whether kubectl would hide this error from the user. It drops the message of an error in discovery or in fetching
 * schemas, and `describe` prints "Events: <none>" for a list that failed.
 */
function isHiddenByKubectl({ segments, headers }: Call, error: StatusError): boolean {
  if (/(^|\/)(apis?|version|openapi\/v\d(\/apis?\/.+)?)$/.test(segments.join('/'))) return true;
  const isMissingObject = error instanceof DetailedStatusError && 'name' in error.details;
  return headers['kubectl-command'] === 'kubectl describe' && !isMissingObject;
}

/** Repeats an error's message as a warning where kubectl would hide the error, because it does print warnings. */
export function withErrorWarnings(handle: Route['handle']): Route['handle'] {
  return async (call) => {
    try {
      return await handle(call);
    } catch (error) {
      if (!(error instanceof StatusError) || !isHiddenByKubectl(call, error)) throw error;
      const response = statusResponse(error);
      return { ...response, headers: { ...response.headers, ...warningHeaders(error.message) } };
    }
  };
}

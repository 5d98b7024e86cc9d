// lib/audit says who made a change, from the cluster's audit log. It may import history, clusters, store and the pure
// folders.
//
// This file reduces an audit event to the few facts that the join needs. No part of a body gets past it, but for the
// name, uid and resourceVersion of the object that was written.
import * as v from 'valibot';
import { StatusError } from '../common/errors.ts';
import { parseRfc3339 } from '../common/time.ts';
import { validate } from '../common/validate.ts';
import { getIn, listIn, textIn, type Json } from '../kube/json.ts';
import { resourceId } from '../kube/resource.ts';
import { isVersion, type Version } from '../kube/version.ts';
import { isIgnored, SUBRESOURCES, WRITE_VERBS } from './policy.ts';

/** A request that may have changed an object. It is stored, so its members keep their names. */
export interface AuditedWrite {
  user: string;
  impersonatedBy?: string;
  verb: 'create' | 'update' | 'delete';
  resource: string;
  namespace?: string;
  /** Absent for the deletion of a collection whose reply was not logged. `selector` is then its label selector. */
  name?: string;
  selector?: string;
  /** When the request began and ended, by the API server's clock. */
  start: number;
  end: number;
  /** The start of the name that the write would have in managedFields. */
  manager: string;
  uid?: string;
  /** The version in the reply. A request that changes nothing returns the version that was there. */
  version?: Version;
  /** The version that a PUT required. */
  basedOn?: Version;
  /** A deletion can ask for a dry run in its body, which was not logged. */
  mayBeDryRun?: true;
  /** It may not have touched the object, as after a timeout. It is never named, but keeps others from being named. */
  unsure?: true;
}

export const MANAGER_LENGTH = 40;
const MAX_USER_LENGTH = 256;
/** Some kinds have no limit on names. Writes to an object with a longer one are left out. */
const MAX_TEXT_LENGTH = 1024;

const Timestamp = v.pipe(
  v.string(),
  v.transform((text) => parseRfc3339(text) ?? -1),
  v.minValue(0, 'must be an RFC 3339 time'),
);
const OptionalText = v.optional(v.string());
const Subject = v.object({ username: OptionalText });
const Unchecked = v.optional(v.custom<Json>(() => true));

const AuditEventSchema = v.object({
  level: v.string(),
  stage: v.string(),
  verb: v.string(),
  requestURI: v.string(),
  user: Subject,
  impersonatedUser: v.nullish(Subject),
  userAgent: OptionalText,
  objectRef: v.nullish(
    v.object({
      apiGroup: OptionalText,
      resource: OptionalText,
      subresource: OptionalText,
      namespace: OptionalText,
      name: OptionalText,
      uid: OptionalText,
      resourceVersion: OptionalText,
    }),
  ),
  responseStatus: v.nullish(v.object({ code: v.optional(v.number()), details: Unchecked })),
  requestReceivedTimestamp: Timestamp,
  stageTimestamp: Timestamp,
  annotations: Unchecked,
  requestObject: Unchecked,
  responseObject: Unchecked,
});
type AuditLogEvent = v.InferOutput<typeof AuditEventSchema>;

const EventListSchema = v.object({
  apiVersion: v.literal('audit.k8s.io/v1'),
  kind: v.literal('EventList'),
  items: v.array(AuditEventSchema),
});

/** The writes in a batch from the API server's webhook. One malformed event refuses the whole batch. */
export function writesInBatch(body: Buffer): AuditedWrite[] {
  const what = 'the audit batch';
  return validate(EventListSchema, parse(body.toString(), what), what).items.flatMap(writesIn);
}

/** The writes in one line of an audit log. */
export function writesInLine(line: string): AuditedWrite[] {
  const what = 'the audit event';
  return writesIn(validate(AuditEventSchema, parse(line, what), what));
}

// `parseJson` limits depth, and one deep object would then cost the whole batch. No number of a body is used here.
function parse(text: string, what: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    // The parser's message quotes the text, which may hold a body.
    throw new StatusError(`${what} is not JSON`);
  }
}

function writesIn(event: AuditLogEvent): AuditedWrite[] {
  const { objectRef: ref, responseObject: reply, verb } = event;
  const code = event.responseStatus?.code ?? 0;
  const [caller, impersonated] = [event.user.username, event.impersonatedUser?.username];
  const isWrite = WRITE_VERBS.includes(verb) && ['ResponseComplete', 'Panic'].includes(event.stage);
  const isDone = code >= 200 && code < 300;
  if (!isWrite || !(isDone || code >= 500) || !caller || !ref?.resource) return [];
  const { apiGroup: group = '', resource: name, subresource } = ref;
  if (isIgnored(group, name) || (subresource && !SUBRESOURCES.includes(subresource))) return [];

  const [path = '', ...rest] = event.requestURI.split('?');
  const query = new URLSearchParams(rest.join('?'));
  const isDeletion = verb.startsWith('delete') || subresource === 'eviction';
  if (isDryRun(event, query)) return [];
  const write: AuditedWrite = {
    user: bounded(impersonated || caller),
    impersonatedBy: impersonated ? bounded(caller) : undefined,
    verb: isDeletion ? 'delete' : !subresource && (verb === 'create' || code === 201) ? 'create' : 'update',
    resource: resourceId({ group, name }),
    // objectRef has a namespace for a Namespace too, and for any cluster-scoped object whose manifest names one.
    namespace: path.includes(`/namespaces/${ref.namespace}/${name}`) ? ref.namespace : undefined,
    start: event.requestReceivedTimestamp,
    end: event.stageTimestamp,
    manager: (query.get('fieldManager') || event.userAgent?.split('/')[0] || 'unknown').slice(0, MANAGER_LENGTH),
    mayBeDryRun: (isDeletion && !hasRequestBody(event)) || undefined,
    unsure: !isDone || undefined,
  };
  if (verb === 'deletecollection') return deletionsOf(write, reply, query).filter(isWithinLimits);

  const version = textIn(reply, 'metadata', 'resourceVersion');
  const ofObject = {
    ...write,
    name: ref.name || textIn(reply, 'metadata', 'name'),
    uid: textIn(reply, 'metadata', 'uid') ?? textIn(event.responseStatus?.details, 'uid'),
    version: isVersion(version) ? version : undefined,
    basedOn: verb === 'update' && isVersion(ref.resourceVersion) ? ref.resourceVersion : undefined,
  };
  // With generateName and no reply, nothing says which object was made.
  return ofObject.name !== undefined && isWithinLimits(ofObject) ? [ofObject] : [];
}

function hasRequestBody({ level, annotations }: AuditLogEvent): boolean {
  return level.startsWith('Request') && getIn(annotations, 'audit.k8s.io/truncated') === undefined;
}

/** A deletion that has a body takes its options from there alone. An eviction takes them from either place. */
function isDryRun({ verb, objectRef, requestObject }: AuditLogEvent, query: URLSearchParams): boolean {
  if (verb.startsWith('delete') && requestObject) return listIn(requestObject, 'dryRun').length > 0;
  const isEviction = objectRef?.subresource === 'eviction';
  return query.has('dryRun') || (isEviction && listIn(requestObject, 'deleteOptions', 'dryRun').length > 0);
}

/** The reply lists the objects as they were before, so their versions are of no use. */
function deletionsOf(write: AuditedWrite, reply: Json | undefined, query: URLSearchParams): AuditedWrite[] {
  if (textIn(reply, 'kind')?.endsWith('List')) {
    return listIn(reply, 'items').flatMap((item) => {
      const name = textIn(item, 'metadata', 'name');
      return name === undefined ? [] : { ...write, name, uid: textIn(item, 'metadata', 'uid') };
    });
  }
  const selector = query.get('labelSelector') ?? '';
  const isKnown = selector.length <= MAX_TEXT_LENGTH && !query.get('fieldSelector') && !query.get('limit');
  return [isKnown ? { ...write, selector } : { ...write, unsure: true }];
}

function isWithinLimits({ resource, namespace, name, uid }: AuditedWrite): boolean {
  return [resource, namespace, name, uid].every((text = '') => text.length <= MAX_TEXT_LENGTH);
}

/** A name that was cut is longer than any that was not, so it cannot pass for another user's. */
function bounded(user: string): string {
  return user.length <= MAX_USER_LENGTH ? user : `${user.slice(0, MAX_USER_LENGTH).replace(/\p{Cs}$/u, '…')}…`;
}

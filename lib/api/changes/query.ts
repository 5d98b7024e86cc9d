// The query parameters of the changes, change, history and export routes.
import * as v from 'valibot';
import { DETAILS } from '../../changes/shorten.ts';
import { parseRfc3339 } from '../../common/time.ts';
import { Name, NamespaceName, Time, validate } from '../../common/validate.ts';
import { NOISES } from '../../contract/changes.ts';
import { ResourceIdSchema } from '../../kube/resource.ts';
import { VersionSchema } from '../../kube/version.ts';
import type { Call } from '../http.ts';

const MAX_LIMIT = 5000;

const Text = v.pipe(v.string(), v.maxLength(512, 'is too long'));
/** A name has no maximum length here, because the API server sets none for some kinds, such as ClusterRole. */
const ObjectName = v.pipe(v.string(), v.excludes('/', 'cannot hold "/"'));
const Flag = v.optional(
  v.pipe(
    v.picklist(['true', 'false']),
    v.transform((text) => text === 'true'),
  ),
  'false',
);
const TimeText = v.pipe(
  v.string(),
  v.transform((text) => parseRfc3339(text) ?? -1),
  v.minValue(0, 'must be an RFC 3339 time, such as 2026-01-02T03:00:00Z'),
  Time,
);

function count(most: number): v.GenericSchema<string, number> {
  const message = `must be a number from 1 to ${most}`;
  return v.pipe(v.string(), v.regex(/^[1-9]\d{0,8}$/, message), v.transform(Number), v.maxValue(most, message));
}

const SCOPE = { namespace: v.optional(NamespaceName), continue: v.optional(v.string()) };

const PAGING = {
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
  user: v.optional(Text),
  fields: v.optional(v.picklist(DETAILS), 'true'),
  limit: v.optional(count(MAX_LIMIT), '500'),
};

export const CHANGES_QUERY = {
  ...PAGING,
  since: TimeText,
  until: v.optional(TimeText),
  kind: v.optional(Text),
  name: v.optional(ObjectName),
  nameContains: v.optional(v.string()),
  managerContains: v.optional(Text),
  net: Flag,
  roots: Flag,
  bundle: v.optional(Name),
};

export const CHANGE_QUERY = {
  namespace: SCOPE.namespace,
  name: ObjectName,
  resource: ResourceIdSchema,
  epoch: count(999_999),
  version: VersionSchema,
  beforeVersion: v.optional(VersionSchema),
};

export const HISTORY_QUERY = {
  kind: Text,
  name: ObjectName,
  ...PAGING,
  epoch: v.optional(CHANGE_QUERY.epoch),
  version: v.optional(VersionSchema),
};

export const EXPORT_QUERY = { kind: Text, name: v.optional(ObjectName), at: v.optional(Text), ...SCOPE };

/** An unknown parameter is an error, because a misspelled filter would show everything. An empty one is ignored. */
export function queryOf<E extends v.ObjectEntries>(
  call: Call,
  entries: E,
): v.InferOutput<v.StrictObjectSchema<E, undefined>> {
  const given = [...call.query].filter(([, value]) => value !== '');
  return validate(v.strictObject(entries), Object.fromEntries(given), 'the query');
}

// The routes for investigating history. Each parses its query, calls a use case in lib/service/changes, and renders the
// result. This folder may import lib/service and every layer below it.
import { rolesFor } from '../../auth/policy.ts';
import { TimelinePositionSchema } from '../../changes/position.ts';
import type { ChangeDetail, TimelinePage } from '../../contract/changes.ts';
import { isRedacted } from '../../kube/sensitive.ts';
import { ExportCursorSchema, exportObjects } from '../../service/changes/export.ts';
import { ChangesCursorSchema, getChange, listChanges, listObjectHistory } from '../../service/changes/timelines.ts';
import { json, type ApiResponse, type Call, type Route } from '../http.ts';
import { parseAsOf } from '../kube/address.ts';
import { redactionWarning, warningHeaders } from '../kube/warning.ts';
import { pagingOf } from './continue.ts';
import { CHANGE_QUERY, CHANGES_QUERY, EXPORT_QUERY, HISTORY_QUERY, queryOf } from './query.ts';

export const changeRoutes: Route[] = [
  {
    method: 'GET',
    path: '/v1/clusters/:cluster/changes',
    roles: rolesFor('readHistory'),
    summary: 'Every change in a range of time, oldest first, with gaps in place',
    query: Object.keys(CHANGES_QUERY),
    handle: serveChanges,
  },
  {
    method: 'GET',
    path: '/v1/clusters/:cluster/change',
    roles: rolesFor('readHistory'),
    summary: 'One change in full, with the object before and after it',
    query: Object.keys(CHANGE_QUERY),
    handle: serveChange,
  },
  {
    method: 'GET',
    path: '/v1/clusters/:cluster/history',
    roles: rolesFor('readHistory'),
    summary: "One object's changes, newest first, across deletions and epochs",
    query: Object.keys(HISTORY_QUERY),
    handle: serveHistory,
  },
  {
    method: 'GET',
    path: '/v1/clusters/:cluster/export',
    roles: rolesFor('readHistory'),
    summary: 'Clean manifests of an object, a kind or a namespace, as they were',
    query: Object.keys(EXPORT_QUERY),
    handle: serveExport,
  },
];

async function serveChanges(call: Call): Promise<ApiResponse> {
  const input = { ...queryOf(call, CHANGES_QUERY), cluster: call.param('cluster') };
  return pageReply(await listChanges(call, input, await pagingOf(call, ChangesCursorSchema)));
}

async function serveChange(call: Call): Promise<ApiResponse> {
  const input = { ...queryOf(call, CHANGE_QUERY), cluster: call.param('cluster') };
  return reply(await getChange(call, input), [input.resource]);
}

async function serveHistory(call: Call): Promise<ApiResponse> {
  const input = { ...queryOf(call, HISTORY_QUERY), cluster: call.param('cluster') };
  return pageReply(await listObjectHistory(call, input, await pagingOf(call, TimelinePositionSchema)));
}

async function serveExport(call: Call): Promise<ApiResponse> {
  const query = queryOf(call, EXPORT_QUERY);
  const paging = await pagingOf(call, ExportCursorSchema);
  const asOf = query.at === undefined ? {} : parseAsOf(query.at);
  return json(await exportObjects(call, { ...query, cluster: call.param('cluster'), asOf }, paging));
}

function pageReply(page: TimelinePage): ApiResponse {
  const resources = page.items.flatMap((item) => (item.type === 'change' ? item.resource : []));
  return reply(page, resources);
}

/** `resources` are those whose values the reply holds. A warning says if some are redacted. */
function reply(body: TimelinePage | ChangeDetail, resources: readonly string[]): ApiResponse {
  const response = json(body);
  return {
    ...response,
    headers: { ...response.headers, ...warningHeaders(redactionWarning(resources, isRedacted(body))) },
  };
}

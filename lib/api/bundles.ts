import * as v from 'valibot';
import { rolesFor } from '../auth/policy.ts';
import { StatusError } from '../common/errors.ts';
import { Name, validate } from '../common/validate.ts';
import { PauseRequestSchema, PauseScopeSchema } from '../contract/pauses.ts';
import { PromoteRequestSchema } from '../contract/rollouts.ts';
import { applyBundle } from '../service/bundles/apply.ts';
import { compareRevisions } from '../service/bundles/compare.ts';
import { deleteBundle } from '../service/bundles/delete.ts';
import { startDiff, startRollbackDiff } from '../service/bundles/diff.ts';
import { getDrift } from '../service/bundles/drift.ts';
import { getFleetStatus } from '../service/bundles/fleet-status.ts';
import { pause, previewResume, resume } from '../service/bundles/pauses.ts';
import { promote } from '../service/bundles/promote.ts';
import {
  ApplyRequestSchema,
  ChunkRequestSchema,
  DeletionOptionsSchema,
  PlanRequestSchema,
  RollbackDiffRequestSchema,
  RollbackPlanRequestSchema,
  RollbackRequestSchema,
} from '../service/bundles/requests.ts';
import { planRollback, rollBack } from '../service/bundles/rollback.ts';
import { getManifests, listRevisions, MAX_REVISIONS_PER_PAGE } from '../service/bundles/show.ts';
import { getBundleStatus } from '../service/bundles/status.ts';
import { planUpload, uploadChunk } from '../service/bundles/uploads.ts';
import type { Caller } from '../service/caller.ts';
import { getJob, startCapabilities, startVerify } from '../service/jobs.ts';
import { deletionOptionsOf, ResumeQuery, scopeToResume } from './delete-requests.ts';
import { bodyOf, json, type ApiResponse, type Call, type Route } from './http.ts';

export const bundleRoutes: Route[] = [
  {
    method: 'GET',
    path: '/v1/bundles',
    roles: rolesFor('readStatus'),
    summary: 'The status of every bundle, and the pauses in force. With `limit`, for at most that many clusters',
    query: ['cluster', 'limit', 'after'],
    handle: fleetStatus,
  },
  {
    method: 'GET',
    path: '/v1/bundles/:bundle',
    roles: rolesFor('readStatus'),
    summary: 'The status of each object of a bundle, in each cluster',
    query: ['cluster', 'askedAt'],
    handle: status,
  },
  {
    method: 'DELETE',
    path: '/v1/bundles/:bundle',
    roles: rolesFor('writeBundle'),
    summary: 'Delete a bundle, and with prune its objects',
    query: Object.keys(DeletionOptionsSchema.entries),
    body: DeletionOptionsSchema,
    handle: remove,
  },
  {
    method: 'POST',
    path: '/v1/bundles/:bundle/plans',
    roles: rolesFor('diffBundle'),
    summary: 'Check a list of objects, and learn which manifests are stored already',
    ...withBody(PlanRequestSchema, planUpload),
  },
  {
    method: 'POST',
    path: '/v1/bundles/:bundle/pieces',
    roles: rolesFor('diffBundle'),
    summary: 'Upload manifests',
    body: ChunkRequestSchema,
    handle: async (call) => json(await uploadChunk(call, bundleName(call), bodyOf(call, ChunkRequestSchema))),
  },
  {
    method: 'POST',
    path: '/v1/bundles/:bundle/revisions',
    roles: rolesFor('writeBundle'),
    summary: 'Make a revision of uploaded manifests',
    ...withBody(ApplyRequestSchema, applyBundle),
  },
  {
    method: 'GET',
    path: '/v1/bundles/:bundle/revisions',
    roles: rolesFor('readRevisions'),
    summary: 'List the revisions of a bundle, newest first',
    query: ['before', 'limit'],
    handle: revisions,
  },
  {
    method: 'GET',
    path: '/v1/bundles/:bundle/manifests',
    roles: rolesFor('readRevisions'),
    summary: "A page of a revision's manifests, with Secret values hidden",
    query: ['revision', 'cluster', 'from'],
    handle: manifests,
  },
  {
    method: 'GET',
    path: '/v1/bundles/:bundle/comparison',
    roles: rolesFor('readRevisions'),
    summary: 'A page of the manifests that differ between two revisions, with Secret values hidden',
    query: ['from', 'to', 'start'],
    handle: comparison,
  },
  {
    method: 'GET',
    path: '/v1/bundles/:bundle/drift',
    roles: rolesFor('readRevisions'),
    summary: "The live (`old`) and wanted (`new`) values of the fields that an object's status names",
    query: ['cluster', 'apiVersion', 'kind', 'namespace', 'name'],
    handle: drift,
  },
  {
    method: 'POST',
    path: '/v1/bundles/:bundle/promote',
    roles: rolesFor('writeBundle'),
    summary: "End the current stage of the bundle's rollout, if its clusters are healthy",
    ...withBody(PromoteRequestSchema, promote),
  },
  {
    method: 'POST',
    path: '/v1/bundles/:bundle/rollback',
    roles: rolesFor('writeBundle'),
    summary: 'Make an earlier revision the next one',
    ...withBody(RollbackRequestSchema, rollBack),
  },
  {
    method: 'POST',
    path: '/v1/bundles/:bundle/rollback/plans',
    roles: rolesFor('writeBundle'),
    summary: 'Check a rollback, and learn what it would end',
    ...withBody(RollbackPlanRequestSchema, planRollback),
  },
  {
    method: 'POST',
    path: '/v1/bundles/:bundle/rollback/diffs',
    roles: rolesFor('writeBundle'),
    summary: 'Start jobs that find what a rollback would do, in each targeted cluster or some of them',
    ...withBody(RollbackDiffRequestSchema, startRollbackDiff, 202),
  },
  {
    method: 'POST',
    path: '/v1/bundles/:bundle/diffs',
    roles: rolesFor('diffBundle'),
    summary: 'Start jobs that find what applying uploaded manifests would do',
    ...withBody(ApplyRequestSchema, startDiff, 202),
  },
  {
    method: 'PUT',
    path: '/v1/pauses',
    roles: rolesFor('pause'),
    summary: 'Pause a bundle, a cluster or everything',
    body: PauseRequestSchema,
    handle: async (call) => json(await pause(call, bodyOf(call, PauseRequestSchema))),
  },
  {
    method: 'DELETE',
    path: '/v1/pauses',
    roles: rolesFor('pause'),
    summary: 'End a pause',
    query: Object.keys(ResumeQuery.entries),
    body: PauseScopeSchema,
    handle: async (call) => json(await resume(call, scopeToResume(call))),
  },
  {
    method: 'POST',
    path: '/v1/pauses/diffs',
    roles: rolesFor('pause'),
    summary: 'Start jobs that find what ending a pause would undo',
    body: PauseScopeSchema,
    handle: async (call) => json(await previewResume(call, bodyOf(call, PauseScopeSchema)), 202),
  },
  {
    method: 'POST',
    path: '/v1/clusters/:cluster/verifications',
    roles: rolesFor('verifyHistory'),
    summary: 'Start a job that compares history with the live cluster',
    handle: async (call) => json(await startVerify(call, call.param('cluster')), 202),
  },
  {
    method: 'POST',
    path: '/v1/clusters/:cluster/capabilities',
    roles: rolesFor('readCapabilities'),
    summary: "Start a job that fetches the cluster's version and APIs, for rendering a chart",
    handle: async (call) => json(await startCapabilities(call, call.param('cluster')), 202),
  },
  {
    method: 'GET',
    path: '/v1/clusters/:cluster/jobs/:job',
    roles: rolesFor('readJob'),
    summary: 'The result of a job that this token started, after a short wait',
    handle: async (call) => json(await getJob(call, call.param('cluster'), call.param('job'), call.deadline)),
  },
];

function bundleName(call: Call): string {
  return validate(Name, call.param('bundle'), "the bundle's name");
}

/** Serves a use case that takes the bundle's name and the request's body. */
function withBody<S extends v.GenericSchema & { entries: v.ObjectEntries }>(
  schema: S,
  useCase: (caller: Caller, bundle: string, request: v.InferOutput<S>) => Promise<object>,
  code: number = 200,
): Pick<Route, 'body' | 'handle'> {
  const handle = async (call: Call): Promise<ApiResponse> => {
    const request = bodyOf(call, schema);
    return json(await useCase(call, bundleName(call), request), code);
  };
  return { body: schema, handle };
}

function numberIn({ query }: Call, name: string, pattern: RegExp, message: string): number | undefined {
  const text = query.get(name);
  return text === null ? undefined : Number(validate(v.pipe(v.string(), v.regex(pattern, message)), text, name));
}

function revisionIn(call: Call, name: string): number | undefined {
  return numberIn(call, name, /^[1-9]\d{0,8}$/, 'must be the number of a revision');
}

async function fleetStatus(call: Call): Promise<ApiResponse> {
  const limit = numberIn(call, 'limit', /^[1-9]\d{0,3}$/, 'must be from 1 to 9999');
  const [cluster, after] = [call.query.get('cluster') ?? undefined, call.query.get('after') ?? undefined];
  return json(await getFleetStatus(call, { cluster, limit, after }));
}

async function status(call: Call): Promise<ApiResponse> {
  const askedAt = numberIn(call, 'askedAt', /^\d{1,15}$/, 'must be a time in milliseconds');
  const cluster = call.query.get('cluster') ?? undefined;
  return json(await getBundleStatus(call, bundleName(call), { cluster, askedAt }));
}

async function revisions(call: Call): Promise<ApiResponse> {
  const before = revisionIn(call, 'before');
  const limit = numberIn(call, 'limit', /^([1-9]\d?|100)$/, `must be from 1 to ${MAX_REVISIONS_PER_PAGE}`);
  return json(await listRevisions(call, bundleName(call), { before, limit }));
}

async function manifests(call: Call): Promise<ApiResponse> {
  const revision = revisionIn(call, 'revision');
  const from = numberIn(call, 'from', /^\d{1,9}$/, 'must be a number');
  const cluster = call.query.get('cluster') ?? undefined;
  return json(await getManifests(call, bundleName(call), { revision, cluster, from }));
}

async function comparison(call: Call): Promise<ApiResponse> {
  const [from, to] = [revisionIn(call, 'from'), revisionIn(call, 'to')];
  if (from === undefined || to === undefined) throw new StatusError('from and to must each name a revision');
  const start = numberIn(call, 'start', /^\d{1,9}$/, 'must be a number');
  return json(await compareRevisions(call, bundleName(call), { from, to, start }));
}

const Given = v.pipe(v.string(), v.minLength(1), v.maxLength(2000));
const DriftQuery = v.object({
  cluster: Given,
  apiVersion: Given,
  kind: Given,
  namespace: v.optional(Given),
  name: Given,
});

async function drift(call: Call): Promise<ApiResponse> {
  const { cluster, ...object } = validate(DriftQuery, Object.fromEntries(call.query), 'the query');
  return json(await getDrift(call, bundleName(call), cluster, object));
}

async function remove(call: Call): Promise<ApiResponse> {
  const asked = deletionOptionsOf(call);
  const committed = await deleteBundle(call, bundleName(call), asked ?? v.parse(DeletionOptionsSchema, {}));
  if (asked === undefined)
    committed.warnings.push('the request did not say whether to prune, so its objects go on running');
  return json(committed);
}

import * as v from 'valibot';
import { bodyOf, json, type ApiResponse, type Call } from '../../api/http.ts';
import { bundleName, checkCovers, covers, requireBundle } from '../../auth/policy.ts';
import { findRevision, revisionsFrom } from '../../bundles/bundles.ts';
import { StatusError } from '../../common/errors.ts';
import { validate } from '../../common/validate.ts';
import { OptionsSchema, type RevisionPage, type RollbackPlan } from '../../contract/bundles.ts';
import { digest } from '../../kube/digest.ts';
import { commitApply, commitDeletion, commitRollback, draftRollback, infoOf, type DeletionOptions } from './commit.ts';
import { GUARDS, largePrunes, ReportPrune } from './guards.ts';
import { findEndings } from './notices.ts';
import { ProposalSchema, readProposal } from './uploads.ts';

export async function applyBundle(call: Call): Promise<ApiResponse> {
  const body = bodyOf(call, ProposalSchema);
  const { draft } = await readProposal(call, bundleName(call), body);
  return json(await commitApply(call, draft, body));
}

export const RollbackSchema = v.strictObject({
  to: v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(1))),
  ...GUARDS,
});
export const RollbackPlanSchema = v.strictObject({ ...RollbackSchema.entries, reportPrune: ReportPrune });

export async function rollBack(call: Call): Promise<ApiResponse> {
  const body = bodyOf(call, RollbackSchema);
  return json(await commitRollback(call, bundleName(call), body));
}

export async function planRollback(call: Call): Promise<ApiResponse> {
  const body = bodyOf(call, RollbackPlanSchema);
  const current = await requireBundle(call.services.table, bundleName(call));
  const draft = await draftRollback(call, current, body);
  const prunes = await largePrunes(call, draft, current, body.reportPrune);
  const ends = await findEndings(call.services, draft, current);
  return json({ restores: draft.restores, ends, prunes } satisfies RollbackPlan);
}

export const DeletionSchema = v.pick(OptionsSchema, ['prune', 'allowDelete', 'takeOver']);

/** Some proxies drop the body of a DELETE, so the same flags are taken from the query. */
export async function deleteBundle(call: Call): Promise<ApiResponse> {
  const inBody = call.body.length === 0 ? undefined : bodyOf(call, DeletionSchema);
  const inQuery = deletionIn(call.query);
  if (inBody && inQuery && digest(inBody) !== digest(inQuery)) {
    throw new StatusError('the query and the request body ask for different things');
  }
  const asked = inQuery ?? inBody;
  // A client that never meant to send a body has no reason to give its type.
  if (asked === undefined && call.headers['content-type'] !== undefined) {
    throw new StatusError(
      'the request has a content-type and no body, which a proxy may have dropped, so nothing was deleted: ' +
        'use a newer tidemark command, or put prune=true or prune=false in the query',
    );
  }
  const committed = await commitDeletion(call, bundleName(call), asked ?? v.parse(DeletionSchema, {}));
  if (asked === undefined)
    committed.warnings.push('the request did not say whether to prune, so its objects go on running');
  return json(committed);
}

function deletionIn(query: URLSearchParams): DeletionOptions | undefined {
  if (!Object.keys(DeletionSchema.entries).some((name) => query.has(name))) return undefined;
  const flag = (name: string): boolean | string | undefined => {
    const text = query.has(name) ? query.getAll(name).join() : undefined;
    return text === 'true' || text === 'false' ? text === 'true' : text;
  };
  const allowDelete = query
    .getAll('allowDelete')
    .flatMap((kinds) => kinds.split(','))
    .filter(Boolean);
  return validate(DeletionSchema, { prune: flag('prune'), allowDelete, takeOver: flag('takeOver') }, 'the query');
}

const PAGE = 100;
export const RevisionParameter = v.nullable(
  v.pipe(v.string(), v.regex(/^[1-9]\d{0,8}$/, 'must be the number of a revision'), v.transform(Number)),
);
const Limit = v.nullable(
  v.pipe(v.string(), v.regex(/^([1-9]\d?|100)$/, `must be from 1 to ${PAGE}`), v.transform(Number)),
);

/** Newest first. A scoped token sees the revisions that lie within its scope. */
export async function listRevisions(call: Call): Promise<ApiResponse> {
  const { table } = call.services;
  const before = validate(RevisionParameter, call.query.get('before'), 'before');
  const limit = validate(Limit, call.query.get('limit'), 'limit') ?? PAGE;
  const current = await requireBundle(table, bundleName(call));
  checkCovers(call.token, current);
  const first = await findRevision(table, current, Math.min(current.number, (before ?? Infinity) - 1));
  const page: RevisionPage = { revisions: [] };
  for await (const revision of first === undefined ? [] : revisionsFrom(table, first)) {
    if (covers(call.token, revision)) page.revisions.push(infoOf(revision));
    if (page.revisions.length === limit && revision.number > 1) return json({ ...page, next: revision.number });
  }
  return json(page);
}

// Some proxies drop the body of a DELETE request, so these two routes also take their input from the query. Neither may
// mistake a request that lost its body for one that asks for the defaults.
import * as v from 'valibot';
import { StatusError } from '../common/errors.ts';
import { validate } from '../common/validate.ts';
import { PauseScopeSchema, type PauseScope } from '../contract/pauses.ts';
import { digest } from '../kube/digest.ts';
import { DeletionOptionsSchema, type DeletionOptions } from '../service/bundles/requests.ts';
import { bodyOf, type Call } from './http.ts';

/** Reads the options for deleting a bundle. Returns undefined if the client gave none. */
export function deletionOptionsOf(call: Call): DeletionOptions | undefined {
  const inBody = call.body.length === 0 ? undefined : bodyOf(call, DeletionOptionsSchema);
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
  return asked;
}

function deletionIn(query: URLSearchParams): DeletionOptions | undefined {
  if (!Object.keys(DeletionOptionsSchema.entries).some((name) => query.has(name))) return undefined;
  const flag = (name: string): boolean | string | undefined => {
    const text = query.has(name) ? query.getAll(name).join() : undefined;
    return text === 'true' || text === 'false' ? text === 'true' : text;
  };
  const allowDelete = query
    .getAll('allowDelete')
    .flatMap((kinds) => kinds.split(','))
    .filter(Boolean);
  return validate(
    DeletionOptionsSchema,
    { prune: flag('prune'), allowDelete, takeOver: flag('takeOver') },
    'the query',
  );
}

export const ResumeQuery = v.strictObject({ ...PauseScopeSchema.entries, all: v.optional(v.literal('true')) });

/** Reads which pause to end. The pause of everything must be named explicitly, with `all=true` or the body `{}`. */
export function scopeToResume(call: Call): PauseScope {
  const inBody = bodyOf(call, PauseScopeSchema);
  if (call.query.size === 0) {
    if (call.body.length > 0) return inBody;
    throw new StatusError(
      'the request names no pause: pass bundle, cluster or all=true in the query. If a proxy dropped its body, upgrade the tidemark command',
    );
  }
  if (new Set(call.query.keys()).size < call.query.size) throw new StatusError('the query repeats a parameter');
  const { all, ...scope } = validate(ResumeQuery, Object.fromEntries(call.query), 'the query');
  if (all && !isEverything(scope)) throw new StatusError('all=true cannot go with a bundle or a cluster');
  if (!isEverything(inBody) && (inBody.cluster !== scope.cluster || inBody.bundle !== scope.bundle)) {
    throw new StatusError('the query and the body name different pauses');
  }
  return scope;
}

function isEverything({ cluster, bundle }: PauseScope): boolean {
  return cluster === undefined && bundle === undefined;
}

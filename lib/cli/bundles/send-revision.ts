import { StatusError } from '../../common/errors.ts';
import type { Committed } from '../../contract/bundles.ts';
import type { GitSource } from '../../contract/git.ts';
import { route, type ApiClient } from '../api-client.ts';
import { note } from '../output.ts';

/** The last step of an apply. The server of an earlier release refuses `git` before it stores anything. */
export async function sendRevision(
  api: ApiClient,
  bundle: string,
  request: object,
  git: GitSource | undefined,
): Promise<Committed> {
  const path = route`/v1/bundles/${bundle}/revisions`;
  try {
    return await api.send<Committed>('POST', path, { ...request, git });
  } catch (error) {
    if (!(error instanceof StatusError && error.message.endsWith(': git: is not a known field'))) throw error;
    note('No git commit is recorded: the server is of an earlier release');
    return api.send<Committed>('POST', path, request);
  }
}

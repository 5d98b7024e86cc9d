// What must hold before a release is adopted. Each check throws if it does not.
import { StatusError } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import { sleep } from '../../common/wait.ts';
import type { RevisionPage } from '../../contract/bundles.ts';
import type { DiffResult } from '../../contract/diff.ts';
import { getJson, type KubeClient } from '../../kube/client.ts';
import { jsonEqual, textIn, type Json } from '../../kube/json.ts';
import { describeObject } from '../../manifests/manifests.ts';
import { route, type ApiClient } from '../api-client.ts';
import type { HelmRelease } from './release.ts';

const HISTORY_ATTEMPTS = 6;
const HISTORY_PAUSE = 500;

/**
 * The release is read with the user's kubeconfig and written with Tidemark's access, so both must reach one cluster.
 * Any object that both can read settles that by its uid. With access to one namespace, only the release's Secret can,
 * and history may take a moment to record it.
 */
export async function checkSameCluster(
  api: ApiClient,
  client: KubeClient,
  cluster: string,
  release: HelmRelease,
): Promise<void> {
  const uidOf = (object: Json | undefined): string | undefined => textIn(object, 'metadata', 'uid');
  const paths = ['/api/v1/namespaces/kube-system', route`/api/v1/namespaces/${release.namespace}`, release.path];
  const uids = await Promise.all(paths.map((path) => getJson(client, { path }).then(uidOf, () => undefined)));
  const advice = 'pass the --context or --kubeconfig of that cluster';
  let problem = 'your kubeconfig could not read it';
  for (let attempt = 0; attempt < HISTORY_ATTEMPTS; attempt++) {
    if (attempt > 0) await sleep(HISTORY_PAUSE);
    for (const [i, path] of paths.entries()) {
      if (uids[i] === undefined) continue;
      const recorded = await api.get<Json>(route`/clusters/${cluster}` + path).then(uidOf, (error: unknown) => {
        if (!(error instanceof StatusError)) throw error;
        problem = error.message;
        return undefined;
      });
      if (recorded === uids[i]) return;
      if (recorded !== undefined) throw new StatusError(`${client.server} is not the cluster "${cluster}": ${advice}`);
    }
  }
  throw new StatusError(
    `cannot tell whether ${client.server} is the cluster "${cluster}", since its history does not show the release's ` +
      `Secret (${problem}): ${advice}, or have its Namespaces or Secrets recorded`,
  );
}

/**
 * The revision that the adoption may follow: none, a deletion, or this same adoption, which is known by its `message`.
 */
export async function replaceableRevision(
  api: ApiClient,
  bundle: string,
  cluster: string,
  message: string,
): Promise<number> {
  let page: RevisionPage;
  try {
    page = await api.get(route`/v1/bundles/${bundle}/revisions`, { limit: '1' });
  } catch (error) {
    if (error instanceof StatusError && error.code === 404) return 0;
    throw error;
  }
  const [current] = page.revisions;
  if (current === undefined) return 0;
  const isRepeat = current.message === message && jsonEqual(current.target, { clusters: [cluster] });
  if (isRepeat || current.action === 'delete') return current.number;
  throw new StatusError(
    `the bundle "${bundle}" exists already, at revision ${current.number} by ${current.author}, and adopting would ` +
      `replace it. If that is what you want, first run "tidemark delete ${bundle}", which leaves its objects running`,
    409,
  );
}

/** Takes a diff that was made without `--take-over`, in which each object that a tool manages fails with its name. */
export function checkOnlyHelmManages({ name, owner }: HelmRelease, { differences }: DiffResult): void {
  const signs = differences.flatMap(({ object, action, reason = '' }) =>
    action === 'fail' && /^(Flux|Argo CD) manages it/.test(reason) ? `${describeObject(object)}: ${reason}` : [],
  );
  if (owner !== undefined) signs.unshift(`${owner} owns its Secret`);
  if (signs.length === 0) return;
  throw new StatusError(
    `a controller may still drive the release "${name}" (${listSome(signs, 2)}): stop that, then pass --take-over`,
    409,
  );
}

// Connects to a cluster and asks what Tidemark may do there, like `kubectl auth can-i`. This changes nothing, because
// the API server does not store a SelfSubjectAccessReview.
import pMap from 'p-map';
import * as v from 'valibot';
import { messageOf } from '../common/errors.ts';
import { msSince } from '../contract/doctor-checks.ts';
import { getJson, ApiServerError, Unreachable, type KubeClient } from '../kube/client.ts';
import { discoverVersion } from '../kube/discovery.ts';
import { getIn, parseJson, textIn } from '../kube/json.ts';
import { splitApiVersion, type Resource } from '../kube/resource.ts';

export const RightSchema = v.object({
  verbs: v.array(v.string()),
  /** A bundle names kinds, and a stamp rule names a resource. */
  on: v.union([
    v.object({ apiVersion: v.string(), kind: v.string() }),
    v.object({ group: v.string(), resource: v.string() }),
  ]),
  namespace: v.optional(v.string()),
  /** The name of one of the objects, because a role can be limited with `resourceNames`. */
  name: v.optional(v.string()),
});
export type Right = v.InferOutput<typeof RightSchema>;

interface ReviewRequest {
  rights: readonly Right[];
  timeoutMs: number;
}

export interface ClusterFailure {
  error: string;
  cause: 'credentials' | 'network' | 'unauthorized' | 'server';
}

interface ReviewedRights {
  allowed: number;
  /** Each entry reads like `patch deployments.apps in shop`. */
  denied: string[];
  /** These kinds are not in discovery, so their rights could not be checked. */
  unknownKinds: string[];
}

export interface ClusterReview {
  /** The result of connecting and asking for `/version`, and how long that took. */
  reach: { ms: number } & ({ version: string } | ClusterFailure);
  /** This is absent if the cluster could not be reached. */
  rights?: { ms: number } & (ReviewedRights | ClusterFailure);
}

interface ReviewAttributes {
  verb: string;
  group: string;
  resource: string;
  namespace?: string | undefined;
  name?: string | undefined;
}

const REVIEWS = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
const CONCURRENCY = 8;

export async function reviewCluster(
  connect: () => Promise<KubeClient>,
  { rights, timeoutMs }: ReviewRequest,
): Promise<ClusterReview> {
  const start = performance.now();
  let client: KubeClient;
  let reach: ClusterReview['reach'];
  try {
    client = withDeadline(await connect(), start + timeoutMs);
    const version = textIn(await getJson(client, { path: '/version' }), 'gitVersion') ?? 'unknown';
    reach = { version: version.slice(0, 100), ms: msSince(start) };
  } catch (error) {
    return { reach: { ...failureOf(error), ms: msSince(start) } };
  }
  const reachedAt = performance.now();
  const reviewed = await reviewRights(client, rights).catch(failureOf);
  return { reach, rights: { ...reviewed, ms: msSince(reachedAt) } };
}

function withDeadline(client: KubeClient, end: number): KubeClient {
  const timeLeft = (): number => Math.max(1, Math.round(end - performance.now()));
  return { ...client, send: (request) => client.send({ ...request, timeoutMs: timeLeft() }) };
}

function failureOf(error: unknown): ClusterFailure {
  const message = messageOf(error).slice(0, 1000);
  if (error instanceof ApiServerError)
    return { error: message, cause: error.status === 401 ? 'unauthorized' : 'server' };
  return { error: message, cause: error instanceof Unreachable ? 'network' : 'credentials' };
}

async function reviewRights(client: KubeClient, rights: readonly Right[]): Promise<ReviewedRights> {
  const apiVersions = new Set(rights.flatMap(({ on }) => ('kind' in on ? on.apiVersion : [])));
  const discover = async (apiVersion: string): Promise<[string, Resource[]]> => [
    apiVersion,
    await discoverVersion(client, apiVersion),
  ];
  const discovery = new Map(await pMap(apiVersions, discover, { concurrency: CONCURRENCY }));
  const unknownKinds = new Set<string>();
  const questions = rights.flatMap(({ verbs, on, namespace, name }): ReviewAttributes[] => {
    if (!('kind' in on)) return verbs.map((verb) => ({ verb, ...on, namespace }));
    const found = discovery.get(on.apiVersion)?.find(({ kind }) => kind === on.kind);
    if (found === undefined) {
      unknownKinds.add(on.kind);
      return [];
    }
    const { group } = splitApiVersion(on.apiVersion);
    const target = { group, resource: found.name, namespace: found.namespaced ? namespace : undefined };
    // The API server does not know the name when it authorizes a create.
    return verbs.map((verb) => ({ verb, ...target, name: verb === 'create' ? undefined : name }));
  });
  const answers = await pMap(questions, (question) => isAllowed(client, question), { concurrency: CONCURRENCY });
  const denied = questions.filter((_, i) => !answers[i]).map(describe);
  return { allowed: questions.length - denied.length, denied, unknownKinds: [...unknownKinds] };
}

async function isAllowed(client: KubeClient, resourceAttributes: ReviewAttributes): Promise<boolean> {
  const review = { apiVersion: 'authorization.k8s.io/v1', kind: 'SelfSubjectAccessReview' };
  const body = JSON.stringify({ ...review, spec: { resourceAttributes } });
  const reply = await client.send({ method: 'POST', path: REVIEWS, body });
  if (reply.status >= 300) throw new ApiServerError(reply);
  return getIn(parseJson(reply.body), 'status', 'allowed') === true;
}

function describe({ verb, group, resource, namespace }: ReviewAttributes): string {
  return `${verb} ${resource}${group && `.${group}`}${namespace === undefined ? '' : ` in ${namespace}`}`;
}

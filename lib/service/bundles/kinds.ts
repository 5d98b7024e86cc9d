import pMap from 'p-map';
import { isActiveIn, listBundles } from '../../bundles/bundles.ts';
import { readRevisionIndex } from '../../bundles/contents.ts';
import type { Cluster } from '../../clusters/clusters.ts';
import { SECOND } from '../../common/time.ts';
import { clusterHealth } from '../../history/read/health.ts';
import { kindNamed } from '../../kube/kind-names.ts';
import { apiVersionOf, type Resource } from '../../kube/resource.ts';
import { defines, type Header, type Typed } from '../../manifests/manifests.ts';
import type { Services } from '../../store/services.ts';
import { startJob, takeResult } from '../../work/jobs.ts';
import type { Caller } from '../caller.ts';

/**
 * A kind is `missing` only if every targeted cluster has answered that it does not serve it. For an `unsure` kind, the
 * `reconcile` function finds the scope later, in each cluster.
 */
type KindScope = 'namespaced' | 'cluster-wide' | 'unsure' | 'missing';

const MAX_CLUSTERS_ASKED = 10;
const MAX_KINDS_ASKED = 200;
const ANSWER_WAIT = 5 * SECOND;

function keyOf({ apiVersion, kind }: Typed): string {
  return `${apiVersion} ${kind}`;
}

function scopeOf(namespaced: boolean | undefined): KindScope {
  return namespaced === undefined ? 'unsure' : namespaced ? 'namespaced' : 'cluster-wide';
}

/**
 * Finds out whether each kind in a bundle exists and is namespaced. History knows most kinds. It does not know
 * resources that are excluded or newly defined, and it records only one version of each. For the rest we look at the
 * bundles' CustomResourceDefinitions, and then ask the clusters themselves.
 */
export async function resolveKinds(
  caller: Caller,
  bundle: string,
  clusters: readonly Cluster[],
  headers: readonly Header[],
): Promise<(object: Typed) => KindScope> {
  const unresolved = new Map(
    headers.map(({ apiVersion, kind }) => [keyOf({ apiVersion, kind }), { apiVersion, kind }]),
  );
  const scopes = new Map<string, KindScope>();
  const decide = (key: string, scope: KindScope): void => {
    if (unresolved.delete(key)) scopes.set(key, scope);
  };
  const learnServed = (resources: readonly Resource[]): void => {
    for (const at of resources) decide(keyOf({ apiVersion: apiVersionOf(at), kind: at.kind }), scopeOf(at.namespaced));
  };
  const learnDefined = (objects: readonly Header[]): void => {
    for (const definition of objects.filter((object) => object.defines !== undefined)) {
      for (const [key, kind] of unresolved)
        if (defines(definition, kind)) decide(key, scopeOf(definition.defines?.namespaced));
    }
  };

  const asked = clusters.slice(0, MAX_CLUSTERS_ASKED);
  for (const { name } of asked) {
    if (unresolved.size > 0)
      learnServed((await clusterHealth(caller.services, name)).streams.map(({ apiResource }) => apiResource));
  }
  learnDefined(headers);
  if (unresolved.size > 0) learnDefined(await objectsOfOthers(caller.services, bundle, asked));
  if (unresolved.size > 0 && asked.length > 0) {
    const kinds = [...unresolved.values()].slice(0, MAX_KINDS_ASKED);
    const answers = await pMap(asked, ({ name }) => askCluster(caller, name, kinds));
    learnServed(answers.flatMap((answer) => answer ?? []));
    if (asked.length === clusters.length && !answers.includes(undefined)) {
      for (const kind of kinds) decide(keyOf(kind), 'missing');
    }
  }
  return (object) => scopes.get(keyOf(object)) ?? 'unsure';
}

/**
 * Expands the kinds in ignore rules, since rules are matched by an object's full kind. For example,
 * `deploy/web:spec.replicas` becomes `Deployment/web:spec.replicas`.
 */
export async function withFullKinds(
  services: Services,
  ignoreRules: string[],
  clusters: readonly Cluster[],
  headers: readonly Header[],
): Promise<string[]> {
  const inBundle = new Set(['*', ...headers.map(({ kind }) => kind.toLowerCase())]);
  const kindOf = (rule: string): string => rule.split(/[/:]/, 1)[0] ?? '';
  const isFull = (rule: string): boolean => inBundle.has(kindOf(rule).toLowerCase());
  if (ignoreRules.every(isFull)) return ignoreRules;
  const healths = await pMap(clusters.slice(0, MAX_CLUSTERS_ASKED), ({ name }) => clusterHealth(services, name));
  const resources = healths.flatMap(({ streams }) => streams.map(({ apiResource }) => apiResource));
  return ignoreRules.map((rule) =>
    isFull(rule) ? rule : kindNamed(resources, kindOf(rule)) + rule.slice(kindOf(rule).length),
  );
}

/** Another bundle may define a kind that it has not yet written to the cluster. */
async function objectsOfOthers(services: Services, bundle: string, clusters: readonly Cluster[]): Promise<Header[]> {
  const others = (await listBundles(services.table)).filter(
    (other) => other.bundle !== bundle && clusters.some((cluster) => isActiveIn(other, cluster)),
  );
  const indexes = await pMap(others, (other) => readRevisionIndex(services, other), { concurrency: 8 });
  return indexes.flatMap(({ entries }) => entries);
}

/** Runs discovery in the cluster. Returns undefined if the cluster did not answer in time. */
async function askCluster(
  { services, token }: Caller,
  cluster: string,
  kinds: Typed[],
): Promise<Resource[] | undefined> {
  const job = await startJob(services, cluster, { kind: 'discover', kinds }, token.id);
  return takeResult(services.table, job, ANSWER_WAIT);
}

// The checks of `--substitute` that are made before a revision is stored.
import { targets, type Desired } from '../../bundles/bundles.ts';
import { readManifest, type IndexEntry } from '../../bundles/contents.ts';
import { listClusters, type Cluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import { MAX_VALUES_BYTES } from '../../contract/clusters.ts';
import { getIn, isObject, printReadableJson, type JsonObject } from '../../kube/json.ts';
import { isSecret } from '../../kube/resource.ts';
import { describeObject, MAX_MANIFEST_BYTES, type Header } from '../../manifests/manifests.ts';
import { findVariables, mentionsCluster, substitute, type VariableUse } from '../../manifests/substitute.ts';
import { OPENING, whyUnresolved } from '../../manifests/variables.ts';
import type { Services } from '../../store/services.ts';

type Substituting = Pick<Desired, 'target' | 'options'>;
type WithVariables = Header & Pick<IndexEntry, 'leftOut' | 'variables'> & { source?: string };

/** The clusters whose values the revision would use. */
export async function substitutedClusters({ table }: Services, { target, options }: Substituting): Promise<Cluster[]> {
  return options.substitute ? (await listClusters(table)).filter((cluster) => targets(target, cluster)) : [];
}

function placeOf(object: WithVariables): string {
  return object.source === undefined ? describeObject(object) : `${object.source}: ${describeObject(object)}`;
}

/** Describes the first object for which a cluster has a missing or ill-typed value. */
export function describeUnresolved(
  objects: readonly WithVariables[],
  clusters: readonly Cluster[],
): string | undefined {
  const resolved = new Set<string>();
  for (const object of objects.filter(({ leftOut }) => leftOut === undefined)) {
    const variables = object.variables?.filter((variable) => !resolved.has(variable)) ?? [];
    if (variables.length === 0) continue;
    const [first, ...others] = clusters.filter((cluster) => whyUnresolved(variables, cluster) !== undefined);
    if (first !== undefined) {
      const also = others.length === 0 ? '' : `. It would also fail in ${listSome(others.map(({ name }) => name))}`;
      return `${placeOf(object)}: ${whyUnresolved(variables, first)}${also}`;
    }
    for (const variable of variables) resolved.add(variable);
  }
  return undefined;
}

/** Refuses a plan by the variables that the client lists, so that a missing value is found before any upload. */
export async function checkPlannedValues(
  services: Services,
  desired: Substituting,
  objects: readonly WithVariables[],
): Promise<void> {
  const problem = describeUnresolved(objects, await substitutedClusters(services, desired));
  if (problem !== undefined) throw new StatusError(problem, 409);
}

/**
 * Makes the index entries of uploaded manifests, each with the variables that it uses. It refuses the revision unless
 * every cluster that it targets can be given every manifest.
 */
export async function withVariables(
  services: Services,
  bundle: string,
  desired: Substituting,
  objects: readonly (IndexEntry & { source: string })[],
): Promise<{ headers: IndexEntry[]; warnings: string[] }> {
  const clusters = await substitutedClusters(services, desired);
  const entries: (typeof objects)[number][] = [];
  const unsubstituted: string[] = [];
  for (const object of objects) {
    const manifest = await readManifest(services, bundle, object);
    const use = desired.options.substitute && findVariables(manifest, placeOf(object));
    entries.push(use ? { ...object, variables: use.variables } : object);
    if (object.leftOut !== undefined) continue;
    if (use && mayFailWithValues(manifest, use)) tryInEach(manifest, clusters, placeOf(object));
    const staysText = desired.options.substitute ? hasEncodedVariable(manifest) : mentionsCluster(manifest);
    if (staysText) unsubstituted.push(`${describeObject(object)} (${object.source})`);
  }
  const problem = describeUnresolved(entries, clusters);
  if (problem !== undefined) throw new StatusError(problem, 409);

  const remedy = desired.options.substitute ? 'it is in base64: put it under stringData' : '--substitute is not given';
  const warning = `${OPENING}…} is written as it stands in ${listSome(unsubstituted)}, because ${remedy}`;
  return {
    headers: entries.map(({ source: _source, ...entry }) => entry),
    warnings: unsubstituted.length > 0 ? [warning] : [],
  };
}

/**
 * Once its values are there, a manifest can fail only by its keys or its size. Trying the others in every cluster would
 * make an apply to a large fleet slow. JSON needs at most six bytes for one byte of a value.
 */
function mayFailWithValues(manifest: JsonObject, { count, inKeys }: VariableUse): boolean {
  return inKeys || Buffer.byteLength(printReadableJson(manifest)) + count * 6 * MAX_VALUES_BYTES > MAX_MANIFEST_BYTES;
}

function tryInEach(manifest: JsonObject, clusters: readonly Cluster[], place: string): void {
  try {
    for (const cluster of clusters) substitute(manifest, cluster);
  } catch (error) {
    throw error instanceof StatusError ? new StatusError(`${place}: ${error.message}`, 409) : error;
  }
}

/** A chart that passes `${cluster.name}` through `b64enc` hides it from substitution. */
function hasEncodedVariable(manifest: JsonObject): boolean {
  const data = isSecret(manifest) ? getIn(manifest, 'data') : undefined;
  return Object.values(isObject(data) ? data : {}).some(
    (value) => typeof value === 'string' && Buffer.from(value, 'base64').includes(OPENING),
  );
}

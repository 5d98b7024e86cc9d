import pMap from 'p-map';
import { authorize } from '../auth/policy.ts';
import { checkCluster, checkNamespace, seesCluster, seesNamespace } from '../auth/scope.ts';
import { authorOf } from '../auth/tokens.ts';
import { listClusters, requireCluster } from '../clusters/clusters.ts';
import { StatusError } from '../common/errors.ts';
import type { StampRule, StampRuleRequest } from '../contract/stamps.ts';
import { clusterHealth } from '../history/read/health.ts';
import { kindNamed } from '../kube/kind-names.ts';
import { parseLabelSelector } from '../kube/labels.ts';
import { findResource, resourceId } from '../kube/resource.ts';
import { listStampRules, MAX_RULES_PER_CLUSTER, stampRuleKey } from '../stamps/rules.ts';
import { changeDoc, readDoc } from '../store/documents.ts';
import { queueSync } from '../work/sync.ts';
import type { Caller } from './caller.ts';

/** Lists the rules of the named cluster, or of all clusters. */
export async function getStampRules({ services: { table }, token }: Caller, named?: string): Promise<StampRule[]> {
  authorize(token, 'listStampRules');
  if (named !== undefined) checkCluster(token, named);
  const clusters = named === undefined ? await listClusters(table) : [await requireCluster(table, named)];
  const visible = clusters.filter(({ name }) => seesCluster(token, name));
  const rules = await pMap(visible, ({ name }) => listStampRules(table, name), { concurrency: 8 });
  return rules.flat().flatMap(({ value }) => (seesNamespace(token, value.namespace) ? value : []));
}

export async function setStampRule(
  { services, token }: Caller,
  cluster: string,
  name: string,
  request: StampRuleRequest,
): Promise<StampRule> {
  authorize(token, 'writeStampRule', cluster);
  checkNamespace(token, request.namespace);
  parseLabelSelector(request.selector ?? '');
  const { access } = await requireCluster(services.table, cluster);
  if (access.type === 'none')
    throw new StatusError(`"${cluster}" is only recorded: Tidemark has no credentials for it`, 409);

  const { streams } = await clusterHealth(services, cluster);
  const apiResources = streams.map(({ apiResource }) => apiResource);
  const resource = findResource(apiResources, request.resource);
  const ownerKind = request.ownerKind && kindNamed(apiResources, request.ownerKind);
  if (resource === undefined) throw new StatusError(`"${cluster}" has no recorded resource "${request.resource}"`, 404);
  if (!resource.namespaced && request.namespace !== undefined)
    throw new StatusError(`${resource.name} have no namespace`);
  const others = (await listStampRules(services.table, cluster)).filter(({ value }) => value.name !== name);
  if (others.length >= MAX_RULES_PER_CLUSTER)
    throw new StatusError(`a cluster may have ${MAX_RULES_PER_CLUSTER} stamp rules`);

  const rule = await changeDoc<StampRule>(services.table, stampRuleKey(cluster, name), (current) => {
    if (current !== undefined) checkNamespace(token, current.namespace);
    return { name, cluster, ...request, ownerKind, resource: resourceId(resource), author: authorOf(token) };
  });
  await queueSync(services, [cluster], `rule ${name} ${services.now()}`);
  return rule;
}

export async function removeStampRule(
  { services: { table }, token }: Caller,
  cluster: string,
  name: string,
): Promise<StampRule> {
  authorize(token, 'writeStampRule', cluster);
  await requireCluster(table, cluster);
  const rule = await readDoc<StampRule>(table, stampRuleKey(cluster, name));
  if (rule === undefined) throw new StatusError(`"${cluster}" has no stamp rule "${name}"`, 404);
  checkNamespace(token, rule.value.namespace);
  await table.delete(rule.key);
  return rule.value;
}

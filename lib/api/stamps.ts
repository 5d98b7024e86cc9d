import pMap from 'p-map';
import * as v from 'valibot';
import { checkCluster, checkNamespace, seesCluster, seesNamespace } from '../auth/scope.ts';
import { authorOf } from '../auth/tokens.ts';
import { listClusters, requireCluster } from '../clusters/clusters.ts';
import { StatusError } from '../common/errors.ts';
import { SECOND } from '../common/time.ts';
import { Name, NamespaceName, validate } from '../common/validate.ts';
import type { StampRule } from '../contract/stamps.ts';
import { clusterHealth } from '../history/read/health.ts';
import { kindNamed } from '../kube/kind-names.ts';
import { parseLabelSelector } from '../kube/labels.ts';
import { findResource, resourceId } from '../kube/resource.ts';
import { listStampRules, MAX_RULES_PER_CLUSTER, stampRuleKey } from '../stamps/rules.ts';
import { changeDoc, readDoc } from '../store/documents.ts';
import { queueSync } from '../work/sync.ts';
import { bodyOf, json, READERS, WRITERS, type ApiResponse, type Call, type Route } from './http.ts';

// An empty value, as from an unset shell variable, would otherwise select everything.
const Text = v.pipe(v.string(), v.trim(), v.nonEmpty('must not be empty'), v.maxLength(4096));
const RuleBody = v.strictObject({
  resource: Text,
  namespace: v.optional(NamespaceName),
  selector: v.optional(Text),
  ownerKind: v.optional(Text),
  bundle: v.optional(Name),
  everyMs: v.pipe(v.number(), v.safeInteger(), v.minValue(SECOND, 'must be at least a second')),
});

export const stampRoutes: Route[] = [
  {
    method: 'GET',
    path: '/v1/stamps',
    roles: READERS,
    summary: 'Stamp rules, each with its last run',
    query: ['cluster'],
    handle: list,
  },
  {
    method: 'PUT',
    path: '/v1/clusters/:cluster/stamps/:rule',
    roles: WRITERS,
    summary: 'Set a stamp rule',
    body: RuleBody,
    handle: set,
  },
  {
    method: 'DELETE',
    path: '/v1/clusters/:cluster/stamps/:rule',
    roles: WRITERS,
    summary: 'Remove a stamp rule. The stamps that it wrote stay',
    handle: remove,
  },
];

async function list({ services: { table }, token, query }: Call): Promise<ApiResponse> {
  const named = query.get('cluster');
  if (named !== null) checkCluster(token, named);
  const clusters = named === null ? await listClusters(table) : [await requireCluster(table, named)];
  const visible = clusters.filter(({ name }) => seesCluster(token, name));
  const rules = await pMap(visible, ({ name }) => listStampRules(table, name), { concurrency: 8 });
  return json({ rules: rules.flat().flatMap(({ value }) => (seesNamespace(token, value.namespace) ? value : [])) });
}

async function set(call: Call): Promise<ApiResponse> {
  const { services, token } = call;
  const name = validate(Name, call.param('rule'), "the rule's name");
  const body = bodyOf(call, RuleBody);
  checkNamespace(token, body.namespace);
  parseLabelSelector(body.selector ?? '');
  const { name: cluster, access } = await requireCluster(services.table, call.param('cluster'));
  if (access.type === 'none')
    throw new StatusError(`"${cluster}" is only recorded: Tidemark has no credentials for it`, 409);

  const { streams } = await clusterHealth(services, cluster);
  const shapes = streams.map(({ apiResource: shape }) => shape);
  const resource = findResource(shapes, body.resource);
  const ownerKind = body.ownerKind && kindNamed(shapes, body.ownerKind);
  if (resource === undefined) throw new StatusError(`"${cluster}" has no recorded resource "${body.resource}"`, 404);
  if (!resource.namespaced && body.namespace !== undefined) throw new StatusError(`${resource.name} have no namespace`);
  const others = (await listStampRules(services.table, cluster)).filter(({ value }) => value.name !== name);
  if (others.length >= MAX_RULES_PER_CLUSTER)
    throw new StatusError(`a cluster may have ${MAX_RULES_PER_CLUSTER} stamp rules`);

  const rule = await changeDoc<StampRule>(services.table, stampRuleKey(cluster, name), (current) => {
    if (current !== undefined) checkNamespace(token, current.namespace);
    return { name, cluster, ...body, ownerKind, resource: resourceId(resource), author: authorOf(token) };
  });
  await queueSync(services, [cluster], `rule ${name} ${services.now()}`);
  return json(rule);
}

async function remove({ services: { table }, param, token }: Call): Promise<ApiResponse> {
  const name = validate(Name, param('rule'), "the rule's name");
  const { name: cluster } = await requireCluster(table, param('cluster'));
  const rule = await readDoc<StampRule>(table, stampRuleKey(cluster, name));
  if (rule === undefined) throw new StatusError(`"${cluster}" has no stamp rule "${name}"`, 404);
  checkNamespace(token, rule.value.namespace);
  await table.delete(rule.key);
  return json(rule.value);
}

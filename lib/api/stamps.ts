import { rolesFor } from '../auth/policy.ts';
import { Name, validate } from '../common/validate.ts';
import { StampRuleRequestSchema } from '../contract/stamps.ts';
import { getStampRules, removeStampRule, setStampRule } from '../service/stamps.ts';
import { bodyOf, json, type Call, type Route } from './http.ts';

export const stampRoutes: Route[] = [
  {
    method: 'GET',
    path: '/v1/stamps',
    roles: rolesFor('listStampRules'),
    summary: 'Stamp rules, each with its last run',
    query: ['cluster'],
    handle: async (call) => json({ rules: await getStampRules(call, call.query.get('cluster') ?? undefined) }),
  },
  {
    method: 'PUT',
    path: '/v1/clusters/:cluster/stamps/:rule',
    roles: rolesFor('writeStampRule'),
    summary: 'Set a stamp rule',
    body: StampRuleRequestSchema,
    handle: async (call) =>
      json(await setStampRule(call, call.param('cluster'), ruleName(call), bodyOf(call, StampRuleRequestSchema))),
  },
  {
    method: 'DELETE',
    path: '/v1/clusters/:cluster/stamps/:rule',
    roles: rolesFor('writeStampRule'),
    summary: 'Remove a stamp rule. The stamps that it wrote stay',
    handle: async (call) => json(await removeStampRule(call, call.param('cluster'), ruleName(call))),
  },
];

function ruleName(call: Call): string {
  return validate(Name, call.param('rule'), "the rule's name");
}

import { rolesFor } from '../auth/policy.ts';
import { getAuditSource, receiveAuditBatch } from '../service/audit.ts';
import { json, type Route } from './http.ts';

export const auditRoutes: Route[] = [
  {
    method: 'GET',
    path: '/v1/clusters/:cluster/audit',
    roles: rolesFor('manageCluster'),
    summary: 'Since when audit events are kept, and which EKS cluster may send them',
    handle: async (call) => json(await getAuditSource(call, call.param('cluster'))),
  },
  {
    method: 'POST',
    path: '/v1/clusters/:cluster/audit',
    roles: rolesFor('sendAudit'),
    summary: "The API server's audit webhook. It takes an `audit.k8s.io/v1` `EventList`",
    handle: async (call) => json(await receiveAuditBatch(call, call.param('cluster'), call.body)),
  },
];

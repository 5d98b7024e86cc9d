// Answers the requests by which a client asks who it is and what it may do. k9s shows nothing until it has asked.
import * as v from 'valibot';
import { StatusError } from '../../common/errors.ts';
import { validate } from '../../common/validate.ts';
import { epochOf } from '../../history/read/read.ts';
import type { JsonObject } from '../../kube/json.ts';
import type { Resource } from '../../kube/resource.ts';
import { bodyOf, json, type ApiResponse, type Call } from '../http.ts';
import { negotiate } from './accept.ts';
import type { ClusterAddress } from './address.ts';
import { apiResourcesAt } from './definition.ts';
import type { ObjectsPath } from './paths.ts';
import { nonResourceDenial, resourceDenial, rulesIn, SELF_REVIEWS } from './permissions.ts';
import { decodeObject, PROTOBUF, type Fields } from './protobuf.ts';

type Review = keyof typeof SELF_REVIEWS;

const Text = v.optional(v.string());
const AccessSpec = v.object({
  resourceAttributes: v.nullish(
    v.object({
      namespace: Text,
      verb: Text,
      group: Text,
      version: Text,
      resource: Text,
      subresource: Text,
      name: Text,
    }),
  ),
  nonResourceAttributes: v.nullish(v.object({ path: Text, verb: Text })),
});
const RulesSpec = v.object({ namespace: v.pipe(v.string(), v.nonEmpty('is required')) });

// The numbers are those of k8s.io/api/authorization/v1/generated.proto.
const ACCESS_FIELDS: Fields = {
  1: [
    'resourceAttributes',
    { 1: 'namespace', 2: 'verb', 3: 'group', 4: 'version', 5: 'resource', 6: 'subresource', 7: 'name' },
  ],
  2: ['nonResourceAttributes', { 1: 'path', 2: 'verb' }],
};
const RULES_FIELDS: Fields = { 1: 'namespace' };

const ANSWERS: Record<Review, (call: Call, address: ClusterAddress, kind: string) => Promise<JsonObject>> = {
  selfsubjectaccessreviews: reviewAccess,
  selfsubjectrulesreviews: reviewRules,
  selfsubjectreviews: reviewUser,
};

export function isSelfReview(path: ObjectsPath): path is ObjectsPath & { resource: Review } {
  const isCollection = path.namespace === undefined && path.name === undefined && !path.watch;
  const isNamed = Object.entries(SELF_REVIEWS).some(([name, is]) => name === path.resource && is.group === path.group);
  return isCollection && isNamed && path.version === 'v1';
}

export async function answerReview(call: Call, address: ClusterAddress, review: Review): Promise<ApiResponse> {
  // The answer would describe the token, but the client would take it to describe the impersonated user.
  if (Object.keys(call.headers).some((name) => name.startsWith('impersonate-'))) {
    throw new StatusError('Tidemark knows only its own tokens. To ask about another user, use the cluster itself', 403);
  }
  // Clients that send protobuf accept JSON in return.
  negotiate(call.headers['accept'], call.query, false);
  const { group, kind } = SELF_REVIEWS[review];
  const answer = await ANSWERS[review](call, address, kind);
  return json({ kind, apiVersion: `${group}/v1`, metadata: {}, ...answer }, 201);
}

async function reviewAccess(call: Call, address: ClusterAddress, kind: string): Promise<JsonObject> {
  const spec = specOf(call, kind, AccessSpec, ACCESS_FIELDS);
  const { resourceAttributes, nonResourceAttributes } = spec;
  if (Boolean(resourceAttributes) === Boolean(nonResourceAttributes)) {
    throw new StatusError('spec: exactly one of nonResourceAttributes or resourceAttributes must be specified', 422);
  }
  // Which resources are namespaced matters only for a token that is limited to namespaces.
  const recorded = call.token.namespaces === undefined ? [] : await recordedAt(call, address);
  const reason = resourceAttributes
    ? resourceDenial(call.token, resourceAttributes, recorded)
    : nonResourceDenial(nonResourceAttributes ?? {});
  return { spec: spec as JsonObject, status: reason === undefined ? { allowed: true } : { allowed: false, reason } };
}

async function reviewRules(call: Call, address: ClusterAddress, kind: string): Promise<JsonObject> {
  const spec = specOf(call, kind, RulesSpec, RULES_FIELDS);
  return { spec, status: rulesIn(call.token, spec.namespace, await recordedAt(call, address)) };
}

async function reviewUser(call: Call, _address: ClusterAddress, kind: string): Promise<JsonObject> {
  specOf(call, kind, v.unknown(), {});
  const { name, id, role, clusters, namespaces } = call.token;
  const extra = {
    ...(clusters && { 'tidemark.dev/clusters': clusters }),
    ...(namespaces && { 'tidemark.dev/namespaces': namespaces }),
  };
  return { status: { userInfo: { username: name, uid: id, groups: [`tidemark:${role}`], extra } } };
}

function specOf<S extends v.GenericSchema>(call: Call, kind: string, spec: S, fields: Fields): v.InferOutput<S> {
  const isProtobuf = call.headers['content-type']?.toLowerCase().startsWith(PROTOBUF);
  const body = isProtobuf ? decodeObject(call.body, { 2: ['spec', fields] }) : bodyOf(call, v.unknown());
  const Envelope = v.object({ kind: v.optional(v.literal(kind)), spec: v.optional(v.unknown(), {}) });
  return validate(spec, validate(Envelope, body, 'the request body').spec, 'the request body: spec');
}

async function recordedAt({ services: { table } }: Call, { cluster, asOf }: ClusterAddress): Promise<Resource[]> {
  return apiResourcesAt(table, await epochOf(table, cluster, asOf), asOf);
}

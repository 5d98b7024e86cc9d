// Finds out whether a dropped object still exists. A wrong "gone" would leave it running and forgotten.
import { sendPatiently } from '../../apply/requests.ts';
import type { Cluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { backoff, sleep } from '../../common/wait.ts';
import { openLatest, readLatest, type RecordedObject } from '../../history/read/latest.ts';
import { ApiServerError, statusMessage, type KubeReply } from '../../kube/client.ts';
import { isObject, parseJson, textIn, type JsonObject } from '../../kube/json.ts';
import { OBJECT_METADATA } from '../../kube/list.ts';
import { objectKey, resourcePath, type Resource } from '../../kube/resource.ts';
import type { Identity } from '../../manifests/manifests.ts';
import { isObjectFailure, type ReconcileContext } from '../context.ts';
import { mayHoldSensitive } from '../redaction.ts';

const MOST_TRIES = 5;

export interface LiveObject {
  /** The object's path, at a version that the cluster serves. */
  path: string;
  uid: string;
  object: JsonObject;
}

/** The live object, at whichever version is served. Undefined only if it is surely gone. */
export async function lookUp(
  { cluster, client, kinds }: ReconcileContext,
  identity: Identity,
  part: 'metadata' | 'whole' = 'metadata',
): Promise<LiveObject | undefined> {
  for (let tries = 1; ; tries++) {
    const resource = await kinds.findAnyVersion(identity);
    if (resource === undefined) return undefined;
    const path = resourcePath(resource, resource.namespaced ? identity.namespace : undefined, identity.name);
    const reply = await sendPatiently(client, { path, headers: part === 'metadata' ? OBJECT_METADATA : {} });
    if (reply.status === 200) {
      const object = parseJson(reply.body);
      const uid = textIn(object, 'metadata', 'uid');
      if (!isObject(object) || uid === undefined) throw new StatusError('the API server answered with no uid');
      return { path, uid, object };
    }
    if (isObjectMissing(reply)) return undefined;
    if (reply.status !== 404 || tries === MOST_TRIES) throw errorOf(cluster, identity, reply);
    // Our discovery is out of date, and the server's own can be a moment behind a change to a definition.
    await sleep(backoff(tries, 20, 500));
    kinds.forget(identity);
  }
}

/**
 * The API server answers 404 in two senses:
 *
 *   widgets.example.com "w" not found                                    the object is gone
 *   404 page not found; the server could not find the requested resource   this version is not served
 */
function isObjectMissing({ status, body }: KubeReply): boolean {
  const isStatus = body.toString('utf8', 0, 1) === '{';
  return status === 404 && isStatus && statusMessage(body) !== 'the server could not find the requested resource';
}

/** History can be behind the object's creation, so the cluster has the last word. */
export async function isKnownGone(context: ReconcileContext, object: Identity): Promise<boolean> {
  try {
    const resource = await context.kinds.findAnyVersion(object);
    if (resource === undefined) return true;
    return (
      (await readRecorded(context, resource, object)).kind === 'absent' && (await lookUp(context, object)) === undefined
    );
  } catch (error) {
    if (isObjectFailure(error)) return false;
    throw error;
  }
}

/** The object's resourceVersion, if history has it. */
export async function recordedVersion(context: ReconcileContext, object: Identity): Promise<string | undefined> {
  try {
    const resource = await context.kinds.find(object);
    const live = resource && (await readRecorded(context, resource, object));
    return live?.kind === 'found' ? textIn(live.object, 'metadata', 'resourceVersion') : undefined;
  } catch (error) {
    if (isObjectFailure(error)) return undefined;
    throw error;
  }
}

async function readRecorded(
  { services, cluster }: ReconcileContext,
  resource: Resource,
  object: Identity,
): Promise<RecordedObject> {
  return readLatest(await openLatest(services, cluster.name, resource), objectKey(object.namespace, object.name));
}

/** A webhook's refusal may quote the object, so for a sensitive one only the status code is kept. */
export function errorOf(cluster: Cluster, object: Identity, reply: KubeReply): Error {
  return mayHoldSensitive(cluster, object)
    ? new StatusError(`the API server answered ${reply.status}`)
    : new ApiServerError(reply);
}

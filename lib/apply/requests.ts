import { SECOND } from '../common/time.ts';
import { backoff, sleep } from '../common/wait.ts';
import { FIELD_MANAGER } from '../kube/annotations.ts';
import type { KubeClient, KubeReply, KubeRequest } from '../kube/client.ts';
import { isObject, parseJson, printJson, printReadableJson, textIn, type JsonObject } from '../kube/json.ts';
import { resourcePath } from '../kube/resource.ts';
import type { PatchRequest } from '../patch/encode.ts';
import { RejectedRequest, rejectionOf } from './errors.ts';
import type { ApplyState } from './state.ts';
import type { ApplyInput } from './types.ts';
import { warningsIn } from './warnings.ts';

type RequestTarget = Pick<ApplyInput, 'client' | 'resource' | 'manifest' | 'redactor'>;

interface Writer {
  input: RequestTarget;
  noteWarnings(warnings: string[]): void;
}

const MOST_WAITS = 4;
const LONGEST_WAIT = 5 * SECOND;

/**
 * Sends a request, and sends it again a few times after a 429. The server has not acted on it, so that is always safe.
 */
export async function sendPatiently(client: KubeClient, request: KubeRequest): Promise<KubeReply> {
  for (let waits = 0; ; waits++) {
    const reply = await client.send(request);
    if (reply.status !== 429 || waits === MOST_WAITS) return reply;
    const asked = Number(reply.headers['retry-after']) * SECOND;
    await sleep(Math.min(LONGEST_WAIT, asked > 0 ? asked : backoff(waits, 200, LONGEST_WAIT)));
  }
}

export async function fetchObject(target: RequestTarget): Promise<JsonObject | undefined> {
  const reply = await sendPatiently(target.client, { path: objectPath(target) });
  return reply.status === 404 ? undefined : objectIn(reply, target);
}

export async function fetchLive(state: ApplyState): Promise<void> {
  state.live = await fetchObject(state.input);
  state.fetched = true;
}

/** Gives false if the object is gone, or fails a precondition. Some kinds would leave their pods behind by default. */
export async function deleteObject(
  target: RequestTarget,
  preconditions: { uid: string; resourceVersion: string | undefined },
): Promise<boolean> {
  const body = printJson({ preconditions, propagationPolicy: 'Background' });
  const reply = await sendPatiently(target.client, { method: 'DELETE', path: objectPath(target), body });
  if (reply.status === 404 || reply.status === 409) return false;
  if (reply.status < 300) return true;
  const rejection = rejectionOf(reply, target.manifest, target.redactor);
  throw rejection.reworded(`it could not be deleted: ${rejection.message}`);
}

export async function createObject(writer: Writer, manifest: JsonObject, dryRun: boolean): Promise<JsonObject> {
  const path = resourcePath(writer.input.resource, textIn(manifest, 'metadata', 'namespace'));
  const request: KubeRequest = { method: 'POST', path, query: writeQuery(dryRun), body: printReadableJson(manifest) };
  return sendWrite(writer, request);
}

export async function writeObject(writer: Writer, write: PatchRequest, dryRun: boolean): Promise<JsonObject> {
  const how: Partial<KubeRequest> =
    write.form === 'put'
      ? { method: 'PUT' }
      : { method: 'PATCH', headers: { 'content-type': 'application/json-patch+json' } };
  const request = { ...how, path: objectPath(writer.input), query: writeQuery(dryRun), body: write.body };
  return sendWrite(writer, request);
}

async function sendWrite(writer: Writer, request: KubeRequest): Promise<JsonObject> {
  const reply = await sendPatiently(writer.input.client, request);
  writer.noteWarnings(warningsIn(reply, writer.input.manifest, writer.input.redactor));
  return objectIn(reply, writer.input);
}

function objectPath({ resource, manifest }: RequestTarget): string {
  return resourcePath(resource, textIn(manifest, 'metadata', 'namespace'), textIn(manifest, 'metadata', 'name'));
}

function writeQuery(dryRun: boolean): KubeRequest['query'] {
  return { fieldManager: FIELD_MANAGER, fieldValidation: 'Strict', dryRun: dryRun ? 'All' : undefined };
}

function objectIn(reply: KubeReply, { manifest, redactor }: RequestTarget): JsonObject {
  if (reply.status < 200 || reply.status > 299) throw rejectionOf(reply, manifest, redactor);
  try {
    const object = parseJson(reply.body);
    if (isObject(object) && isObject(object.metadata)) {
      redactor?.learn(object);
      return object;
    }
  } catch {
    // Invalid JSON gets the same error as any other answer that is not an object.
  }
  throw new RejectedRequest('the answer of the API server is not a Kubernetes object that Tidemark can read', 502);
}

import { SECOND } from '../common/time.ts';
import { backoff, sleep } from '../common/wait.ts';
import { FIELD_MANAGER } from '../kube/annotations.ts';
import type { KubeClient, KubeReply, KubeRequest } from '../kube/client.ts';
import { isObject, parseJson, printReadableJson, textIn, type JsonObject } from '../kube/json.ts';
import { resourcePath } from '../kube/resource.ts';
import type { PatchRequest } from '../patch/encode.ts';
import { Rejection, rejectionOf } from './errors.ts';
import type { ConvergeInput } from './types.ts';
import { warningsIn } from './warnings.ts';

type Target = Pick<ConvergeInput, 'client' | 'resource' | 'manifest'>;

interface Writer {
  input: Target;
  noteWarnings(warnings: string[]): void;
}

const MOST_WAITS = 4;
const LONGEST_WAIT = 5 * SECOND;

/** Waits out a 429, for a while. The server has done nothing yet, so any request is safe to repeat. */
export async function sendPatiently(client: KubeClient, request: KubeRequest): Promise<KubeReply> {
  for (let waits = 0; ; waits++) {
    const reply = await client.send(request);
    if (reply.status !== 429 || waits === MOST_WAITS) return reply;
    const asked = Number(reply.headers['retry-after']) * SECOND;
    await sleep(Math.min(LONGEST_WAIT, asked > 0 ? asked : backoff(waits, 200, LONGEST_WAIT)));
  }
}

export async function fetchObject(target: Target): Promise<JsonObject | undefined> {
  const reply = await sendPatiently(target.client, { path: objectPath(target) });
  return reply.status === 404 ? undefined : objectIn(reply, target);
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
  writer.noteWarnings(warningsIn(reply, writer.input.manifest));
  return objectIn(reply, writer.input);
}

function objectPath({ resource, manifest }: Target): string {
  return resourcePath(resource, textIn(manifest, 'metadata', 'namespace'), textIn(manifest, 'metadata', 'name'));
}

function writeQuery(dryRun: boolean): KubeRequest['query'] {
  return { fieldManager: FIELD_MANAGER, fieldValidation: 'Strict', dryRun: dryRun ? 'All' : undefined };
}

function objectIn(reply: KubeReply, { manifest }: Target): JsonObject {
  if (reply.status < 200 || reply.status > 299) throw rejectionOf(reply, manifest);
  try {
    const object = parseJson(reply.body);
    if (isObject(object) && isObject(object.metadata)) return object;
  } catch {
    // Reported below, as any other answer that is not an object.
  }
  throw new Rejection('the answer of the API server is not a Kubernetes object that Tidemark can read', 502);
}

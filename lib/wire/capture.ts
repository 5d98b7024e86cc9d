import * as v from 'valibot';
import { validate } from '../common/validate.ts';
import { objectKey, resourceId, type Resource } from '../kube/resource.ts';
import { membersOf } from '../kube/scan.ts';
import { VersionSchema } from '../kube/version.ts';
import { typePrefix, type Entry } from './entries.ts';
import { withReadDefaults } from './read-defaults.ts';
import { redactSecret } from './redact.ts';

// A record schema would drop labels named `constructor` or `prototype`.
const Labels = v.custom<Record<string, string>>(
  (labels) => typeof labels === 'object' && Object.values(labels ?? {}).every((value) => typeof value === 'string'),
);
const Metadata = v.object({
  name: v.string(),
  namespace: v.optional(v.string()),
  resourceVersion: VersionSchema,
  labels: v.nullish(Labels, {}),
});

export type Capture = (object: Buffer) => Entry;

/** The one way from a server's object, in a list or a watch, to an entry. Secrets are redacted here. */
export function captureFor(resource: Resource, digestKey: Buffer): Capture {
  const prefix = Buffer.from(typePrefix(resource));
  const id = resourceId(resource);
  return (object) => {
    // The server puts this before a built-in object in a watch, and not in a list.
    const typed = prefix.compare(object, 0, Math.min(prefix.length, object.length)) === 0;
    const body = typed ? Buffer.concat([Buffer.from('{'), object.subarray(prefix.length)]) : object;
    let bare = true;
    for (const [name, value] of membersOf(body)) {
      if (name === 'kind' || name === 'apiVersion') bare = false;
      if (name !== 'metadata') continue;
      const metadata = validate(Metadata, JSON.parse(value.toString()), `an object of ${id}: metadata`);
      const key = objectKey(metadata.namespace, metadata.name);
      const kept = id === 'secrets' ? redactSecret(body, key, digestKey) : withReadDefaults(id, body);
      return { key, version: metadata.resourceVersion, labels: metadata.labels, bare, body: kept };
    }
    throw new Error(`an object of ${id} has no metadata`);
  };
}

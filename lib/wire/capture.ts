import * as v from 'valibot';
import { validate } from '../common/validate.ts';
import { redactedPaths, type RedactionRule } from '../kube/redaction-rules.ts';
import { objectKey, resourceId, type Resource } from '../kube/resource.ts';
import { membersOf } from '../kube/scan.ts';
import { isSensitiveResource } from '../kube/sensitive.ts';
import { VersionSchema } from '../kube/version.ts';
import { typePrefix, type Entry } from './entries.ts';
import { withReadDefaults } from './read-defaults.ts';
import { redactEntry, redactSecret } from './redact.ts';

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

/** Every object from a list or a watch becomes an entry through this function, so all redaction happens here. */
export function captureFor(resource: Resource, digestKey: Buffer, rules: readonly RedactionRule[] = []): Capture {
  const prefix = Buffer.from(typePrefix(resource));
  const id = resourceId(resource);
  return (object) => {
    // A built-in object has `kind` and `apiVersion` in a watch, but not in a list. Entries keep the list's form.
    const typed = prefix.compare(object, 0, Math.min(prefix.length, object.length)) === 0;
    const body = typed ? Buffer.concat([Buffer.from('{'), object.subarray(prefix.length)]) : object;
    let bare = true;
    for (const [name, value] of membersOf(body)) {
      if (name === 'kind' || name === 'apiVersion') bare = false;
      if (name !== 'metadata') continue;
      const metadata = validate(Metadata, JSON.parse(value.toString()), `an object of ${id}: metadata`);
      const key = objectKey(metadata.namespace, metadata.name);
      const kept = isSensitiveResource(id) ? redactSecret(body, key, digestKey) : withReadDefaults(id, body);
      const entry = { key, version: metadata.resourceVersion, labels: metadata.labels, bare, body: kept };
      const paths = redactedPaths(rules, { kind: resource.kind, name: metadata.name });
      return paths.length === 0 ? entry : redactEntry(entry, id, digestKey, paths);
    }
    throw new Error(`an object of ${id} has no metadata`);
  };
}

import type { LastApplied } from '../../apply/last-applied.ts';
import { resolvedManifest, schemaFor } from '../../apply/plan.ts';
import { createObject } from '../../apply/requests.ts';
import { ApplyState } from '../../apply/state.ts';
import { HOOK_RUN_ANNOTATION } from '../../kube/annotations.ts';
import { getIn, isObject, type JsonObject } from '../../kube/json.ts';
import { fieldsOf } from '../../patch/applied.ts';
import { applyInputFor, withoutSecretsInErrors } from '../apply-input.ts';
import type { ReconcileContext } from '../context.ts';
import type { ServedObject } from '../locate.ts';

/** All that can fail before a hook's POST has been done, so that its intent is stored only just before that is sent. */
export interface HookCreation {
  manifest: JsonObject;
  /** If a later revision makes the hook an ordinary object, this says which of its fields are Tidemark's to remove. */
  lastApplied: LastApplied;
  /** Throws `RejectedRequest` or `Unreachable`. */
  send(requestId: string): Promise<JsonObject>;
  dryRun(): Promise<JsonObject>;
}

export async function prepareCreation(context: ReconcileContext, hook: ServedObject): Promise<HookCreation> {
  return withoutSecretsInErrors(context, hook, async () => {
    const copy = { recorded: { kind: 'unknown', reason: 'it is created anew' }, epoch: 0 } as const;
    const state = new ApplyState(await applyInputFor(context, hook, undefined, copy));
    const [manifest, schema] = [await resolvedManifest(state), await schemaFor(state, undefined, 'write')];
    return {
      manifest,
      lastApplied: { applied: fieldsOf(manifest, schema) },
      send: (requestId) => createObject(state, withRequestId(manifest, requestId), false),
      dryRun: () => createObject(state, manifest, true),
    };
  });
}

function withRequestId(manifest: JsonObject, id: string): JsonObject {
  const [metadata, annotations] = [manifest['metadata'], getIn(manifest, 'metadata', 'annotations')];
  const marked = { ...(isObject(annotations) && annotations), [HOOK_RUN_ANNOTATION]: id };
  return { ...manifest, metadata: { ...(isObject(metadata) && metadata), annotations: marked } };
}

import type { ApplyInput } from '../apply/types.ts';
import { objectOptionsOf } from '../bundles/object-options.ts';
import { readLastApplied } from '../inventory/last-applied.ts';
import type { ObjectRecord } from '../inventory/records.ts';
import { isSensitive } from '../kube/sensitive.ts';
import { KEEP_MARK_KEYS } from '../manifests/keep-marks.ts';
import { isObjectFailure, type ReconcileContext } from './context.ts';
import { manifestFor, type ServedObject } from './locate.ts';
import { isAutoscaled, type RecordedCopy } from './recorded.ts';
import { recreateInputFor } from './recreate.ts';
import { mayHoldSensitive, redactorFor } from './redaction.ts';

/** Gathers what lib/apply needs for one object. A caller that means to write must supply its own `saveIntent`. */
export async function applyInputFor(
  context: ReconcileContext,
  object: ServedObject,
  record: ObjectRecord | undefined,
  { recorded, epoch }: RecordedCopy,
): Promise<ApplyInput> {
  const { services, cluster } = context;
  const { observe, takeOver } = context.desired.options;
  const { strict, recreate, createOnly } = objectOptionsOf(object.entry, context.desired.options) ?? {};
  return {
    client: context.client,
    resource: object.resource,
    lastApplied: record && (await readLastApplied(services, cluster.name, record)),
    manifest: await manifestFor(context, object),
    recorded,
    epoch,
    ignore: context.ignore,
    autoscaled: () => isAutoscaled(context, object.identity),
    mode: observe ? 'dry-run' : 'write',
    observe,
    asked: context.asked,
    takeOver,
    strict: strict && { keptKeys: KEEP_MARK_KEYS },
    recreate: recreate && recreateInputFor(context, object),
    createOnly,
    redactor: await redactorFor(context, object),
    now: services.now(),
    saveIntent: () => Promise.reject(new Error('a comparison has no intent to save')),
  };
}

/** JavaScript's own errors can quote the value that caused them. A sensitive one must not reach status. */
export async function withoutSecretsInErrors<T>(
  { cluster }: ReconcileContext,
  { identity }: ServedObject,
  work: () => Promise<T>,
): Promise<T> {
  try {
    return await work();
  } catch (error) {
    const mayQuote = error instanceof TypeError || error instanceof SyntaxError || error instanceof RangeError;
    if (!mayQuote || !mayHoldSensitive(cluster, identity) || !isObjectFailure(error)) throw error;
    const quotable = isSensitive(identity) ? 'the Secret' : 'a redacted value';
    throw new Error(`an unexpected ${error.name}, whose message is withheld as it may quote ${quotable}`, {
      cause: error,
    });
  }
}

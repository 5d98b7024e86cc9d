import { authorize } from '../../auth/policy.ts';
import type { Desired, Revision } from '../../bundles/bundles.ts';
import { readRevisionIndex, storeIndex, type IndexEntry } from '../../bundles/contents.ts';
import type { Committed } from '../../contract/bundles.ts';
import { withNumbers } from '../../contract/revision-ranges.ts';
import { digest } from '../../kube/digest.ts';
import { objectId } from '../../manifests/manifests.ts';
import type { Services } from '../../store/services.ts';
import type { BlobRef } from '../../wire/blob.ts';
import type { Caller } from '../caller.ts';
import { scheduleRevisionSweep } from '../revision-sweep.ts';
import { commit } from './commit.ts';
import { checkGuards } from './guards.ts';
import { planExpiry } from './history-limit.ts';
import { noticesOf } from './notices.ts';
import type { ApplyRequest } from './requests.ts';
import { checkBase, draftApply } from './uploads.ts';

/** The last step of an apply: it makes a revision of the uploaded manifests, unless they match the current one. */
export async function applyBundle(caller: Caller, bundle: string, request: ApplyRequest): Promise<Committed> {
  authorize(caller.token, 'writeBundle');
  const { services } = caller;
  const { message, git } = request;
  const { draft } = await draftApply(caller, bundle, request);
  const { desired, headers } = draft;
  let index: BlobRef | undefined;
  return commit(caller, bundle, async (current) => {
    checkBase(current, request.base);
    await checkGuards(caller, draft, current, request);
    const notices = await noticesOf(services, draft, current);
    if (current !== undefined && (await isSame(services, current, desired, headers))) {
      if (message && message !== current.message) notices.warnings.push('nothing changed, so the message is not kept');
      return { notices };
    }
    index ??= await storeIndex(services, bundle, headers);
    const { numbers, warnings } = await planExpiry(caller, draft, current);
    notices.warnings.push(...warnings);
    const expired = numbers.length === 0 ? undefined : withNumbers(current?.expired ?? [], numbers);
    if (expired !== undefined) await scheduleRevisionSweep(services, bundle, (current?.number ?? 0) + 1);
    return { notices, change: { ...desired, index, expired, action: 'apply', message: message || undefined, git } };
  });
}

export async function isSame(
  services: Services,
  current: Revision,
  next: Omit<Desired, 'index'>,
  entries: readonly IndexEntry[],
): Promise<boolean> {
  const summary = ({ target, options }: typeof next, objects: readonly IndexEntry[]): string =>
    digest([target, options, objects.map((entry) => `${objectId(entry)} ${entry.digest}`).sort()]);
  // Applying the same again after a failure is a new attempt.
  if (current.rollout?.phase === 'Failed') return false;
  // A token with another namespace limit may write objects that the current revision could not, so it needs a new one.
  if (current.confinedTo !== undefined && current.confinedTo.join() !== next.confinedTo?.join()) return false;
  return summary(current, (await readRevisionIndex(services, current)).all) === summary(next, entries);
}

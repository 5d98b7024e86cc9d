// Turns the outcome of applying an object into what `status` and `diff` show.
import { ABSENCE, differsIn, keepsChanging } from '../patch/drift-reason.ts';
import type { FieldsLeftAlone } from '../apply/last-applied.ts';
import type { Outcome, Recorded } from '../apply/types.ts';
import type { ObjectDiff } from '../contract/diff.ts';
import type { Repair, SyncStatus, WriteRecord } from '../contract/status.ts';
import { PAUSED_ANNOTATION } from '../kube/annotations.ts';
import { printReadableJson } from '../kube/json.ts';
import { hasPurgedValues } from '../kube/purged-values.ts';
import { HIDDEN } from '../kube/sensitive.ts';

const MAX_REASON_LENGTH = 2000;
const MAX_PATCH_LENGTH = 2000;

export function failure(reason: string, retryAt?: number): SyncStatus {
  return { state: 'Failed', reason: reason.slice(0, MAX_REASON_LENGTH), retryAt };
}

export function statusOf(outcome: Outcome): SyncStatus {
  const { warnings, managedBy } = outcome;
  return namingTool({ ...stateOf(outcome), warnings, managedBy });
}

/** If another tool manages the object, this says so in the reason. */
export function namingTool(status: SyncStatus): SyncStatus {
  const { managedBy } = status;
  if (managedBy === undefined) return status;
  return { ...status, reason: [status.reason, whose(managedBy)].filter(Boolean).join('; ') };
}

function whose(tool: string): string {
  return `${tool} manages it`;
}

function stateOf(outcome: Outcome): SyncStatus {
  switch (outcome.kind) {
    case 'patched':
      if (outcome.shortfall !== undefined) return failure(outcome.shortfall);
      return { state: 'InSync', ...leftAloneIn(outcome) };
    case 'unchanged':
      return { state: 'InSync', ...leftAloneIn(outcome) };
    case 'created':
      return { state: 'InSync' };
    case 'finished':
      return { state: 'InSync', reason: 'it ran, and was removed when its time to live ended' };
    case 'would-create':
      return { state: 'Drifted', reason: ABSENCE.missing };
    case 'would-patch':
      return { state: 'Drifted', reason: differsIn(outcome.fields), ...leftAloneIn(outcome) };
    case 'would-recreate':
      return { state: 'Drifted', reason: differsIn(outcome.fields) };
    case 'failed':
      return { ...failure(outcome.message, outcome.retryAt), permanent: outcome.permanent };
    case 'refused':
      return { ...failure(`${outcome.message} (apply with --take-over to manage it all the same)`), permanent: true };
    case 'contested': {
      const reason = outcome.deleted
        ? `${ABSENCE.contested}: stop whatever deletes it, or take it out of the bundle`
        : `${keepsChanging(outcome.manager, outcome.fields)}: stop it, or apply with --ignore`;
      return { state: 'Contested', reason, retryAt: outcome.retryAt };
    }
    case 'paused':
      return { state: 'Paused', reason: `it has the annotation ${PAUSED_ANNOTATION}` };
    case 'terminating':
      return { state: 'Pending', reason: `${ABSENCE.terminating}, and is created again once it is gone` };
  }
}

/** The action is `none` if applying would send nothing. */
export type ExpectedChange = Omit<ObjectDiff, 'object'> | { action: 'none'; managedBy: string | undefined };

/** What a dry run's outcome means in a diff. */
export function diffOf(outcome: Outcome): ExpectedChange {
  const { warnings, managedBy } = outcome;
  if (outcome.kind === 'would-create') return { action: 'create', warnings, after: outcome.after };
  if (outcome.kind === 'would-patch') {
    const { fields, patch, before, after, shortfall } = outcome;
    const reason = [shortfall, managedBy && whose(managedBy)].filter(Boolean).join('; ') || undefined;
    return { action: 'patch', reason, warnings, fields, patch, before, after };
  }
  if (outcome.kind === 'would-recreate') {
    const { fields, before, after, cascade } = outcome;
    const reason = `--recreate then creates it again, since ${outcome.reason}`;
    return { action: 'delete', recreate: true, reason, warnings, cascade, fields, before, after };
  }
  const { state, reason } = statusOf(outcome);
  if (state === 'InSync') return { action: 'none', managedBy };
  return { action: state === 'Failed' ? 'fail' : 'skip', reason, warnings };
}

function leftAloneIn({ extra, yielded }: FieldsLeftAlone): Pick<SyncStatus, 'extra' | 'yielded'> {
  return { extra: extra.length > 0 ? extra : undefined, yielded: yielded.length > 0 ? yielded : undefined };
}

export type WrittenOutcome = Extract<Outcome, { kind: 'created' | 'patched' }>;

export function isWritten(outcome: Outcome): outcome is WrittenOutcome {
  return outcome.kind === 'created' || outcome.kind === 'patched';
}

export function repairOf(
  outcome: WrittenOutcome,
  { bundle: _bundle, cause: _cause, ...write }: WriteRecord,
  drifted: Recorded,
): Repair {
  if (outcome.kind === 'created') return { ...write, fields: [], patch: '', truncated: false, bytes: 0 };
  const { fields, bytes } = outcome;
  // The patch tests the live values, which would bring a purged one back.
  if (drifted.kind === 'found' && hasPurgedValues(drifted.object))
    return { ...write, fields, patch: HIDDEN, truncated: true, bytes };
  const patch = printReadableJson(outcome.patch);
  return {
    ...write,
    fields,
    patch: patch.slice(0, MAX_PATCH_LENGTH),
    truncated: patch.length > MAX_PATCH_LENGTH,
    bytes,
  };
}

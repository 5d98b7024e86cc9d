// The buttons that start an action. Each is absent for a token that may not take it.
import type { VNode } from 'preact';
import { describeScope, type Pause, type PauseScope } from '../../contract/pauses.ts';
import type { BundleStatus } from '../../contract/status.ts';
import { mayPause, mayWrite, useToken } from './allowed.ts';
import { ask } from './dialog.tsx';
import { PauseDialog } from './pause.tsx';
import { PromoteDialog } from './promote.tsx';
import { ResumeDialog } from './resume.tsx';
import { RollbackDialog } from './rollback.tsx';

interface OpenerProps {
  label: string;
  /** Completes the label for a screen reader, since a list can have many buttons with one label. */
  of: string;
  dialog: VNode;
  isPrimary?: boolean;
}

function Opener({ label, of, dialog, isPrimary }: OpenerProps): VNode {
  const open = ({ currentTarget }: { currentTarget: HTMLElement }): void => {
    // Safari does not focus a button that is clicked, and the focus must have somewhere to return to.
    currentTarget.focus();
    ask(dialog);
  };
  return (
    <button
      class={isPrimary ? 'primary' : undefined}
      aria-haspopup="dialog"
      aria-label={`${label} ${of}`}
      onClick={open}
    >
      {label}…
    </button>
  );
}

/** With `status` it pauses that bundle, everywhere or in a cluster. Otherwise it pauses `cluster`, or everything. */
export function PauseButton({ status, cluster }: { status?: BundleStatus; cluster?: string }): VNode | null {
  const token = useToken();
  const asked: PauseScope = { bundle: status?.bundle, cluster };
  const others = (status?.clusters ?? []).map((one) => ({ ...asked, cluster: one.cluster }));
  const [first, ...rest] = [asked, ...others.filter((one) => one.cluster !== cluster)].filter((scope) =>
    mayPause(token, scope, status),
  );
  if (first === undefined) return null;
  return <Opener label="Pause" of={describeScope(asked)} dialog={<PauseDialog scopes={[first, ...rest]} />} />;
}

/** `status` is that of the pause's bundle, if it has one. */
export function ResumeButton({ pause, status }: { pause: Pause; status?: BundleStatus | undefined }): VNode | null {
  if (!mayPause(useToken(), pause, status)) return null;
  return <Opener label="Resume" of={describeScope(pause)} dialog={<ResumeDialog pause={pause} />} />;
}

export function PromoteButton({ status }: { status: BundleStatus }): VNode | null {
  const { rollout, bundle } = status;
  if (!mayWrite(useToken(), status) || (rollout?.phase !== 'AwaitingPromotion' && rollout?.phase !== 'Soaking')) {
    return null;
  }
  const dialog = <PromoteDialog status={status} rollout={rollout} />;
  return <Opener label="Promote" of={bundle} dialog={dialog} isPrimary={rollout.phase === 'AwaitingPromotion'} />;
}

/** Without `to`, it goes back one revision. That is not offered after an automatic rollback, which it would undo. */
export function RollbackButton({ status, to }: { status: BundleStatus; to?: number }): VNode | null {
  const { bundle, revision, rolledBack } = status;
  const hasTarget = to === undefined ? revision > 1 && rolledBack === undefined : to < revision;
  if (!mayWrite(useToken(), status) || !hasTarget) return null;
  const dialog = <RollbackDialog bundle={bundle} from={revision} to={to} clusters={status.clusters} />;
  return <Opener label="Roll back" of={to === undefined ? bundle : `to revision ${to}`} dialog={dialog} />;
}

import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { messageOf, StatusError } from '../../common/errors.ts';
import { ShellCommand } from '../copy.tsx';
import { sentence } from '../format.ts';

let show: ((dialog: VNode) => void) | undefined;

/**
 * Opens an action's dialog. Its props stay as they are now, so it acts on what the user was looking at, whatever later
 * refreshes bring. It also outlasts its button.
 */
export function ask(dialog: VNode): void {
  show?.(dialog);
}

/** Holds the one open dialog. The browser keeps the focus inside it, and gives it back to the button afterwards. */
export function ActionHost(): VNode | null {
  const [content, setContent] = useState<VNode>();
  const dialog = useRef<HTMLDialogElement>(null);
  const opener = useRef<Element | null>(null);
  useLayoutEffect(() => void (show = setContent), []);
  useLayoutEffect(() => {
    opener.current = document.activeElement;
    dialog.current?.showModal();
    dialog.current?.querySelector('h2')?.focus();
  }, [content]);
  // The outcome is shown nowhere else, so the dialog stays until there is one.
  const isSending = (): boolean => Boolean(dialog.current?.querySelector('[data-sending=true]'));
  const cancelled = (event: Event): void => {
    if (isSending()) event.preventDefault();
  };
  const closed = (): void => {
    // A browser lets a page refuse only the first Esc.
    if (isSending()) return dialog.current?.showModal();
    if (!opener.current?.isConnected) focusHeading();
    setContent(undefined);
  };
  if (content === undefined) return null;
  return (
    <dialog ref={dialog} class="action" aria-labelledby="action-title" onCancel={cancelled} onClose={closed}>
      {content}
    </dialog>
  );
}

function focusHeading(): void {
  const heading = document.querySelector('h1');
  heading?.setAttribute('tabindex', '-1');
  heading?.focus({ preventScroll: true });
}

/** One request, and the command that sends the same. */
export interface PreparedAction {
  command: string[];
  /** Returns what happened, in the words of the server's messages. */
  send: () => Promise<string[]>;
  /** The user must tick each of these first. */
  consents?: string[];
}

interface ActionFormProps {
  title: string;
  verb: string;
  /** Absent until the user has been shown what it will do. */
  action: PreparedAction | undefined;
  children: ComponentChildren;
}

type Sending = { state: 'asking' | 'sending' } | { state: 'done' | 'refused' | 'failed'; lines: string[] };

export function ActionForm({ title, verb, action, children }: ActionFormProps): VNode {
  const [sending, setSending] = useState<Sending>({ state: 'asking' });
  // State changes only at the next render, which a second click can precede.
  const isSent = useRef(false);
  const form = useRef<HTMLFormElement>(null);
  const closer = useRef<HTMLButtonElement>(null);
  const isOver = sending.state === 'done' || sending.state === 'refused';
  const isSending = sending.state === 'sending';
  useLayoutEffect(() => {
    if (isOver) closer.current?.focus();
  }, [isOver]);

  const submit = async (): Promise<void> => {
    if (action === undefined || isSent.current) return;
    isSent.current = true;
    setSending({ state: 'sending' });
    try {
      setSending({ state: 'done', lines: await action.send() });
    } catch (error) {
      // After a conflict, what the dialog shows is no longer true. Anything else may be tried again, under the guards.
      isSent.current = error instanceof StatusError && error.code === 409;
      setSending({ state: isSent.current ? 'refused' : 'failed', lines: [messageOf(error)] });
    }
  };
  const onSubmit = (event: Event): void => {
    event.preventDefault();
    void submit();
  };

  return (
    <form ref={form} data-sending={String(isSending)} onSubmit={onSubmit} onClickCapture={ignoreSecondClick}>
      <h2 id="action-title" tabIndex={-1}>
        {title}
      </h2>
      {!isOver && (
        <div class="plan" tabIndex={0} role="group" aria-label="What it will do">
          <fieldset disabled={isSending}>{children}</fieldset>
        </div>
      )}
      <div class="decision">
        {!isOver &&
          action?.consents?.map((consent) => (
            <label key={consent} class="consent">
              <input type="checkbox" required />
              {consent}
            </label>
          ))}
        {'lines' in sending && <Outcome {...sending} />}
        {action && !isOver && (
          <div class="equivalent">
            <p class="muted">The same from a terminal</p>
            <ShellCommand words={['tidemark', ...action.command]} />
          </div>
        )}
        <div class="choices">
          <button
            ref={closer}
            type="button"
            disabled={isSending}
            onClick={() => form.current?.closest('dialog')?.close()}
          >
            {sending.state === 'asking' ? 'Cancel' : 'Close'}
          </button>
          {!isOver && (
            <button class="primary" aria-disabled={action === undefined || isSending}>
              {isSending && <span class="spinner" />}
              {verb}
            </button>
          )}
        </div>
      </div>
    </form>
  );
}

/** The second click of a double click lands on whichever button has appeared under the pointer since the first. */
function ignoreSecondClick(event: MouseEvent): void {
  if (event.detail < 2 || !(event.target instanceof Element && event.target.closest('.choices'))) return;
  event.preventDefault();
  event.stopPropagation();
}

function Outcome({ state, lines }: Extract<Sending, { lines: string[] }>): VNode {
  const [first = '', ...rest] = lines.map(sentence);
  return (
    <div role="alert" class="outcome">
      <p class={state === 'done' ? 'notice done' : 'notice bad'}>
        <span>
          {state === 'refused' && <strong>Refused. </strong>}
          {first}
        </span>
      </p>
      {rest.map((line) => (
        <p class="notice">{line}</p>
      ))}
    </div>
  );
}

/** Returns the flag with its value, or nothing if there is no value. */
export function flag(name: string, value: string | number | undefined): string[] {
  return value === undefined ? [] : [name, String(value)];
}

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { shellCommand } from '../common/shell.ts';
import { SECOND } from '../common/time.ts';

interface CopyButtonProps {
  text: () => string;
  label?: string;
  title?: string;
  class?: string;
}

export function CopyButton({ text, label = 'Copy', ...attributes }: CopyButtonProps): VNode {
  const [isCopied, setCopied] = useState(false);
  const copy = async (): Promise<void> => {
    try {
      await navigator.clipboard.writeText(text());
      setCopied(true);
      setTimeout(() => setCopied(false), 2 * SECOND);
    } catch {
      prompt('Copy this:', text());
    }
  };
  return (
    <button type="button" aria-live="polite" onClick={() => void copy()} {...attributes}>
      {isCopied ? 'Copied' : label}
    </button>
  );
}

/** Shows a command to copy. It takes words and quotes them itself, so that no name can become a second command. */
export function ShellCommand({ words }: { words: readonly string[] }): VNode {
  const command = shellCommand(words);
  return (
    <div class="command">
      <code>{command.split(/( )/).map((part) => (part.includes('-') ? <span>{part}</span> : part))}</code>
      <CopyButton key={command} text={() => command} title="Copy this command" />
    </div>
  );
}

import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { sentence } from './format.ts';
import { Brand } from './icons.tsx';
import { isProxied, signIn } from './session.ts';

export function SignIn({ ended }: { ended?: string }): VNode {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => input.current?.focus(), []);
  const submit = (event: Event): void => {
    event.preventDefault();
    signIn(input.current?.value ?? '');
  };
  return (
    <main class="sign-in">
      <form class="card" onSubmit={submit}>
        <Brand />
        <h1>Sign in</h1>
        {ended !== undefined && (
          <p class="notice bad" role="alert">
            {sentence(ended)}
          </p>
        )}
        <label for="token">Token</label>
        <input id="token" ref={input} type="password" autocomplete="off" required />
        <button class="primary">Sign in</button>
        <p class="muted">
          Paste{' '}
          {isProxied && (
            <>
              the link that <code>tidemark ui</code> prints, or{' '}
            </>
          )}
          a token from <code>tidemark token create NAME --role viewer</code>. It is kept in this tab only.
        </p>
      </form>
    </main>
  );
}

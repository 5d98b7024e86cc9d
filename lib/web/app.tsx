import type { VNode } from 'preact';
import { useEffect, useErrorBoundary, useRef } from 'preact/hooks';
import { messageOf } from '../common/errors.ts';
import type { Token } from '../contract/tokens.ts';
import { ActionHost } from './actions/dialog.tsx';
import { sharedAddress, urlOf, useGet } from './api.ts';
import { BundleView } from './bundle/bundle.tsx';
import { CopyButton } from './copy.tsx';
import { Fleet } from './fleet/fleet.tsx';
import { zoneNote } from './format.ts';
import { Brand } from './icons.tsx';
import { signOut, useSession } from './session.ts';
import { SignIn } from './sign-in.tsx';
import { Failure } from './states.tsx';
import { Timeline } from './timeline/timeline.tsx';
import { hashOf, useView, type PageState } from './view.ts';

export function App(): VNode {
  const { token, ended } = useSession();
  return token === undefined ? <SignIn ended={ended} /> : <SignedIn key={token} />;
}

function SignedIn(): VNode {
  const view = useView();
  const me = useGet<Token>(urlOf(['whoami'])).data;
  const [crash, retry]: [unknown, () => void] = useErrorBoundary();
  // A copied link must hold absolute times, so this keeps what a range such as "the last hour" now means.
  const shownRange = useRef<PageState>({});
  const isTimeline = view.view === 'timeline';
  const bundle = view.view === 'bundle' ? view.bundle : undefined;
  const title = isTimeline ? 'Timeline' : (bundle ?? 'Fleet');
  useEffect(() => void (document.title = `${title} · Tidemark`), [title]);
  const link = (): string => `${sharedAddress()}${hashOf(isTimeline ? { ...view, ...shownRange.current } : view)}`;

  return (
    <div class="app">
      <header class="top">
        <Brand />
        <nav aria-label="Views">
          <a
            href={hashOf({ ...view, view: 'fleet', bundle: undefined })}
            aria-current={isTimeline || bundle ? undefined : 'page'}
          >
            Fleet
          </a>
          <a href={hashOf({ ...view, view: 'timeline' })} aria-current={isTimeline ? 'page' : undefined}>
            Timeline
          </a>
        </nav>
        <span class="muted zone">{zoneNote()}</span>
        <CopyButton class="copy" label="Copy link" title="A link to this view, with no token in it" text={link} />
        {me && <span class="muted who">{me.name === me.role ? me.name : `${me.name} (${me.role})`}</span>}
        <button onClick={() => signOut()}>Sign out</button>
      </header>
      {crash !== undefined ? (
        <Failure what="this view" error={messageOf(crash)} retry={retry} />
      ) : isTimeline ? (
        <Timeline view={view} shownRange={shownRange} />
      ) : bundle ? (
        <BundleView key={bundle} bundle={bundle} view={view} />
      ) : (
        <Fleet view={view} />
      )}
      <ActionHost />
    </div>
  );
}

import type { VNode } from 'preact';
import type { Identity } from '../../manifests/manifests.ts';
import { fullName, kubectlKind } from '../format.ts';
import { hashOf, type PageState } from '../view.ts';

interface TimelineLinkProps {
  object: Omit<Identity, 'apiVersion'> & { apiVersion?: string };
  /** The timeline's cluster and range. */
  at: PageState;
}

export function TimelineLink({ object, at }: TimelineLinkProps): VNode {
  const { apiVersion = 'v1', kind, namespace, name } = object;
  return (
    <a href={hashOf({ view: 'timeline', ...at, kind: kubectlKind({ apiVersion, kind }), namespace, name })}>
      <span class="muted">{kind}</span> {fullName(object)}
    </a>
  );
}

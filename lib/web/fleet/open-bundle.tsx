import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { objectGravity, type BundleDetails } from '../../contract/status.ts';
import type { Fetched } from '../api.ts';
import { localTime } from '../format.ts';
import { IconButton } from '../icons.tsx';
import { Loaded } from '../states.tsx';
import { go, hashOf } from '../view.ts';
import { Badge, HealthBadge } from './badge.tsx';
import { worstFirst } from './model.ts';
import { ObjectList } from './objects.tsx';
import { usePaged } from './pager.tsx';
import { hasKeptLink } from './place.ts';
import type { PlacedObject } from './problem-kinds.ts';

const OBJECTS_SHOWN = 25;

/** Every object of the bundle that the address names. It takes the focus, which scrolls to it. */
export function OpenBundle({ bundle, fetched }: { bundle: string; fetched: Fetched<BundleDetails> }): VNode {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    if (!hasKeptLink()) heading.current?.focus();
  }, []);
  return (
    <section class="open-bundle" aria-label={bundle}>
      <header>
        <h2 ref={heading} tabIndex={-1}>
          Objects of <a href={hashOf({ view: 'bundle', bundle })}>{bundle}</a>
        </h2>
        <IconButton icon="close" label="Close" onClick={() => go({ bundle: undefined })} />
      </header>
      <Loaded what="the objects" fetched={fetched}>
        {(details) => <AllObjects {...details} />}
      </Loaded>
    </section>
  );
}

function AllObjects({ bundle, state, health, revision, author, createdAt, partial, clusters }: BundleDetails): VNode {
  const all = clusters.flatMap(({ cluster, objects, dropped }) =>
    [...objects, ...dropped].map((object): PlacedObject => ({ cluster, object })),
  );
  const rank = ({ object }: PlacedObject): number =>
    'state' in object ? objectGravity(object) : object.failed ? 99 : 0.5;
  const [shown, pager] = usePaged('objects', worstFirst(all, rank), OBJECTS_SHOWN);
  return (
    <div class="card">
      <div class="about">
        <Badge state={state} />
        <HealthBadge health={health} />
        {partial && <span class="tag">partial view</span>}
        <span class="muted">
          Revision {revision} by {author}, {localTime(createdAt)}
        </span>
        {pager}
      </div>
      <ObjectList objects={shown} valuesFrom={partial ? undefined : bundle} />
    </div>
  );
}

import { SECOND } from '../common/time.ts';
import type { Noise, ObjectChange, TimelineItem } from '../contract/changes.ts';
import { describe } from './describe.ts';
import type { TimelinePosition } from './position.ts';
import { shortened, type Detail } from './shorten.ts';
import type { TimelineStep, Transition } from './steps.ts';
import type { WriteMarker } from './writes.ts';

/** Adds to a change that has passed the other filters, or leaves it out. */
export type Refinement = (change: ObjectChange, transition: Transition) => Promise<ObjectChange | undefined>;

export interface PageOptions {
  refine?: Refinement;
  include: readonly Noise[];
  manager?: string;
  /** Only changes that this user made, under their own name or as someone else. */
  user?: string;
  fields: Detail;
  limit: number;
}

export interface FilledPage {
  items: TimelineItem[];
  /** Where the next page continues. This is absent on the last page. */
  last?: TimelinePosition;
}

// A filter can hide nearly everything, so a page also ends when it has read too much or taken too long.
const MAX_COST = 64 * 2 ** 20;
const MAX_TIME = 10 * SECOND;
const TIME_TO_REPLY = 2 * SECOND;

export async function fillPage(
  steps: AsyncIterable<TimelineStep>,
  marker: WriteMarker,
  options: PageOptions,
  deadline: number,
): Promise<FilledPage> {
  const { include, manager, user, fields, limit } = options;
  const items: TimelineItem[] = [];
  const stopAt = Math.min(Date.now() + MAX_TIME, deadline - TIME_TO_REPLY);
  let spent = 0;
  let last: TimelinePosition | undefined;
  for await (const { position, cost, item } of steps) {
    if (last !== undefined && (items.length >= limit || spent > MAX_COST || Date.now() > stopAt))
      return { items, last };
    [last, spent] = [position, spent + cost];
    if (item?.type === 'gap') items.push(item);
    if (item?.type !== 'transition') continue;
    const described = describe(item, include);
    const change = described && (await marker.mark(described, item));
    if (change === undefined || (manager !== undefined && !change.managers.includes(manager))) continue;
    if (user !== undefined && user !== change.user?.name && user !== change.user?.impersonatedBy) continue;
    const refined = options.refine === undefined ? change : await options.refine(change, item);
    if (refined !== undefined) items.push({ ...refined, fields: shortened(refined.fields, fields) });
  }
  return { items };
}

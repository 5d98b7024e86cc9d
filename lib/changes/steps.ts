// The steps that a walk through history yields. Objects are not parsed yet, because most may be filtered out.
import type { GapItem } from '../contract/changes.ts';
import type { Stream } from '../history/model/streams.ts';
import type { Version } from '../kube/version.ts';
import type { Entry } from '../wire/entries.ts';
import type { ApiResource } from '../wire/messages.ts';
import type { TimelinePosition } from './position.ts';

/** An object's stored entry, with the discovery entry that is needed to parse it. */
export interface ObjectVersion {
  entry: Entry;
  apiResource: ApiResource;
}

/** The change of one object from one state to the next. A state is absent if the object did not exist. */
export interface Transition {
  type: 'transition';
  stream: Stream;
  key: string;
  time: number;
  version: Version;
  /** This is absent at the start of history, where nothing is known of the earlier state. */
  beforeVersion?: Version;
  before?: ObjectVersion;
  after?: ObjectVersion;
  /**
   * This is set if the transition stands for any number of writes: those in a gap, or in the range of a `net` query.
   */
  summarises?: 'gap' | 'range';
  /** The start of the gap that it summarises. */
  earliest?: number;
}

/** A step without an item only reports how far the walk has come, so that a page can end there. */
export interface TimelineStep {
  position: TimelinePosition;
  /** Roughly how many bytes were read for this step. */
  cost: number;
  item?: Transition | GapItem;
}

export function stateOf(entry: Entry | undefined, apiResource: ApiResource): ObjectVersion | undefined {
  return entry && { entry, apiResource };
}

const ENTRY_COST = 200;

export function costOf(entries: readonly (Entry | undefined)[]): number {
  return entries.reduce((sum, entry) => sum + (entry?.body.length ?? 0) + ENTRY_COST, 0);
}

/** Which objects of a stream are wanted. */
export interface ObjectFilter {
  /** If this is absent, all namespaces and cluster-scoped objects match. A Namespace counts as being inside itself. */
  namespaces?: readonly string[];
  name?: string;
  /** A part of the name or, with a slash, of `namespace/name`. Case does not matter. */
  nameContains?: string;
}

export function hasPart(text: string, part: string): boolean {
  return text.toLowerCase().includes(part.toLowerCase());
}

export function isWanted({ id }: Stream, key: string, filter: ObjectFilter): boolean {
  const { namespaces, name, nameContains: part } = filter;
  const slash = key.indexOf('/');
  if (name !== undefined && key.slice(slash + 1) !== name) return false;
  if (part !== undefined && !hasPart(part.includes('/') ? key : key.slice(slash + 1), part)) return false;
  if (namespaces === undefined) return true;
  return id.resource === 'namespaces'
    ? namespaces.includes(key)
    : slash >= 0 && namespaces.includes(key.slice(0, slash));
}

// What a walk through history gives, before anything is parsed.
import type { GapItem } from '../contract/changes.ts';
import type { Stream } from '../history/model/streams.ts';
import type { Version } from '../kube/version.ts';
import type { Entry } from '../wire/entries.ts';
import type { ApiResource } from '../wire/messages.ts';
import type { Order } from './position.ts';

/** An object as one apiVersion has it. */
export interface ObjectVersion {
  entry: Entry;
  shape: ApiResource;
}

/** One object going from one state to the next. A state is absent where the object did not exist. */
export interface Transition {
  type: 'transition';
  stream: Stream;
  key: string;
  time: number;
  version: Version;
  /** Absent where history begins, so that nothing is known of what came before. */
  beforeVersion?: Version;
  before?: ObjectVersion;
  after?: ObjectVersion;
  /** It stands for any number of writes: those in a gap, or those between the two ends of `net`. */
  summarises?: 'gap' | 'range';
}

/** A step with no item says how far a walk has come, so that a page can end there. */
export interface TimelineStep {
  order: Order;
  /** About the bytes that were read for it. */
  cost: number;
  item?: Transition | GapItem;
}

export function stateOf(entry: Entry | undefined, shape: ApiResource): ObjectVersion | undefined {
  return entry && { entry, shape };
}

const ENTRY_COST = 200;

export function costOf(entries: readonly (Entry | undefined)[]): number {
  return entries.reduce((sum, entry) => sum + (entry?.body.length ?? 0) + ENTRY_COST, 0);
}

/** Which objects of a stream are wanted. */
export interface ObjectFilter {
  /** Absent: all, and cluster-scoped objects too. A Namespace counts as inside itself. */
  namespaces?: readonly string[];
  name?: string;
}

export function isWanted({ id }: Stream, key: string, { namespaces, name }: ObjectFilter): boolean {
  const slash = key.indexOf('/');
  if (name !== undefined && key.slice(slash + 1) !== name) return false;
  if (namespaces === undefined) return true;
  return id.resource === 'namespaces'
    ? namespaces.includes(key)
    : slash >= 0 && namespaces.includes(key.slice(0, slash));
}

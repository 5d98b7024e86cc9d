import { StatusError } from '../../common/errors.ts';
import type { WatchStep } from '../../history/read/follow.ts';
import { openView, type View } from '../../history/read/view.ts';
import { getIn, isObject, parseJson, printJson } from '../../kube/json.ts';
import type { Version } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import type { Change, Entry } from '../../wire/entries.ts';
import type { ObjectSelection } from './selection.ts';

export interface FilteredEvent {
  type: Change['type'] | 'BOOKMARK';
  entry: Entry;
}

/** An entry keeps its whole batch in memory, so this limit counts every change seen, and not only those kept. */
const MAX_REMEMBERED_BYTES = 16 * 2 ** 20;

/**
 * Turns changes into what a watch with a selector sees. With `app=web`:
 *
 *   12 MODIFIED app=db → web    ADDED
 *   15 MODIFIED app=web → web   MODIFIED
 *   19 MODIFIED app=web → db    DELETED, with the content of 15 and the version 19
 */
export class WatchFilter {
  readonly #table: Table;
  readonly #selection: ObjectSelection;
  /** An object's previous state is in `#since` if it has changed since `#base` was opened, and otherwise in `#base`. */
  #base: View | undefined;
  readonly #since = new Map<string, Entry>();
  #bytes = 0;

  constructor(table: Table, selection: ObjectSelection) {
    this.#table = table;
    this.#selection = selection;
  }

  async eventsOf(step: WatchStep): Promise<FilteredEvent[]> {
    const { includes, includesKey, readsContent } = this.#selection;
    const changes = step.changes.filter(({ key }) => includesKey(key));
    if (!readsContent || changes.length === 0) return changes.map((entry) => ({ type: entry.type, entry }));

    const base = await this.#baseFor(step);
    const events: FilteredEvent[] = [];
    for (const change of changes) {
      const { type, key } = change;
      const before = type === 'MODIFIED' ? (this.#since.get(key) ?? (await base.get(key))) : undefined;
      const wasIn = before !== undefined && includes(before);
      if (includes(change)) events.push({ type: type === 'MODIFIED' && !wasIn ? 'ADDED' : type, entry: change });
      else if (wasIn) events.push({ type: 'DELETED', entry: atVersion(before, change.version) });
      this.#since.set(key, change);
    }
    return events;
  }

  async #baseFor({ stream, after, changes }: WatchStep): Promise<View> {
    if (this.#base === undefined || this.#bytes > MAX_REMEMBERED_BYTES) {
      const opened = await openView(this.#table, stream, after);
      if (opened.kind !== 'view') throw new StatusError(`too old resource version: ${after} (${stream.floor})`, 410);
      [this.#base, this.#bytes] = [opened.view, 0];
      this.#since.clear();
    }
    this.#bytes += changes.reduce((sum, { body }) => sum + body.length, 0);
    return this.#base;
  }
}

function atVersion(entry: Entry, version: Version): Entry {
  const object = parseJson(entry.body);
  const metadata = getIn(object, 'metadata');
  if (isObject(metadata)) metadata['resourceVersion'] = version;
  return { ...entry, version, body: Buffer.from(printJson(object)) };
}

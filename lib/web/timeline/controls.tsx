import type { VNode } from 'preact';
import { useLayoutEffect, useMemo, useState } from 'preact/hooks';
import { parseRfc3339, rfc3339 } from '../../common/time.ts';
import { NOISES, type Noise, type ObjectChange } from '../../contract/changes.ts';
import { kubectlKind, localTime } from '../format.ts';
import { go, type PageState } from '../view.ts';
import { DEFAULT_SINCE, isFixed, parseEnd, parseStart, type TimeRange } from './range.ts';

const PRESETS = ['15m', '1h', '6h', '24h', '7d'];
const NOISE_LABELS: Record<Noise, string> = { status: 'Status', events: 'Events', stamps: 'Stamps' };
const MOST_SUGGESTIONS = 50;

interface FieldProps {
  label: string;
  value?: string;
  placeholder: string;
  hint?: string;
  suggestions?: string[];
  onCommit: (text: string) => void;
}

/** A text input whose value is committed on Enter, or when it loses the focus. */
function Field({ label, value = '', placeholder, hint, suggestions, onCommit }: FieldProps): VNode {
  const [draft, setDraft] = useState(value);
  useLayoutEffect(() => setDraft(value), [value]);
  const list = suggestions && `suggestions-${label}`;
  return (
    <>
      <label class="field" title={hint}>
        <span>{label}</span>
        <input
          type="text"
          value={draft}
          placeholder={placeholder}
          list={list}
          spellcheck={false}
          autocomplete="off"
          autocapitalize="off"
          onInput={({ currentTarget }) => setDraft(currentTarget.value)}
          onChange={({ currentTarget }) => onCommit(currentTarget.value.trim())}
        />
      </label>
      {suggestions && (
        <datalist id={list}>
          {suggestions.map((each) => (
            <option value={each} />
          ))}
        </datalist>
      )}
    </>
  );
}

/**
 * "03:00" means another time to a reader in another zone, so a link holds it as RFC 3339. "2h ago" is kept as it is.
 */
function forLink(text: string, parse: (now: number) => number): string | undefined {
  try {
    return isFixed(text) ? rfc3339(parse(Date.now())) : text === 'now' ? undefined : text;
  } catch {
    return text;
  }
}

function forField(text: string | undefined, meant?: number): string | undefined {
  const time = parseRfc3339(text ?? '');
  return time === undefined ? text?.replace(/^\d+[a-z]+$/, '$& ago') : localTime(meant ?? time);
}

interface TimeControlsProps {
  view: PageState;
  /** Absent if the view's range is invalid. */
  range: TimeRange | undefined;
  onRefresh: () => void;
}

export function TimeControls({ view, range, onRefresh }: TimeControlsProps): VNode {
  const { since = DEFAULT_SINCE, until } = view;
  const hint = 'Such as 03:00, 2026-12-25 03:00 or 10m ago';
  const set = (change: PageState): void => {
    go(change);
    onRefresh();
  };
  // On a phone, From, To and the zoom would push the chart off the first screen. A range that is wrong needs them.
  const [isOpen, setOpen] = useState(range === undefined);
  return (
    <>
      <div class="joined" role="group" aria-label="The last">
        {PRESETS.map((last) => (
          <button aria-pressed={since === last && !until} onClick={() => set({ since: last, until: undefined })}>
            {last}
          </button>
        ))}
      </div>
      <button class="disclose" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        Range
      </button>
      <Field
        label="From"
        value={forField(since)}
        placeholder="03:00"
        hint={hint}
        onCommit={(text) => set({ since: forLink(text, (now) => parseStart(text, until ?? 'now', now)) })}
      />
      <Field
        label="To"
        value={forField(until, range?.to)}
        placeholder="now"
        hint={hint}
        onCommit={(text) => set({ until: forLink(text, (now) => parseEnd(text, since, now)) })}
      />
    </>
  );
}

const FILTERS = ['namespace', 'kind', 'name', 'user', 'manager', 'bundle'] as const;
const NO_FILTERS: PageState = Object.fromEntries(FILTERS.map((key) => [key, undefined]));

export function countFilters(view: PageState): number {
  return FILTERS.filter((key) => view[key]).length;
}

export function Filters({ view, changes }: { view: PageState; changes: ObjectChange[] }): VNode {
  const seen = useMemo(() => {
    const some = (values: string[]): string[] => [...new Set(values)].slice(0, MOST_SUGGESTIONS).sort();
    return {
      namespace: some(changes.flatMap(({ namespace }) => namespace ?? [])),
      kind: some(changes.map(kubectlKind)),
      name: undefined,
      user: some(changes.flatMap(({ user }) => user?.name ?? [])),
      bundle: some(changes.flatMap(({ write, drift }) => (write ?? drift)?.bundle ?? [])),
      manager: some(changes.flatMap(({ managers }) => managers)),
    };
  }, [changes]);
  const field = (key: keyof typeof seen, label: string, hint?: string): VNode => (
    <Field
      label={label}
      value={view[key]}
      placeholder="any"
      hint={hint}
      suggestions={seen[key]}
      onCommit={(text) => go({ [key]: text })}
    />
  );
  const included = view.include?.split(',') ?? [];
  const toggle = (noise: Noise): void =>
    go({ include: NOISES.filter((each) => included.includes(each) !== (each === noise)).join(',') });
  // A phone has no room for the fields until they are asked for.
  const [isOpen, setOpen] = useState(false);
  const count = countFilters(view);
  return (
    <div class="bar filters" role="search" aria-label="Filters">
      <button class="disclose" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        {count > 0 ? `Filters (${count})` : 'Filters'}
      </button>
      {field('namespace', 'Namespace')}
      {field('kind', 'Kind', 'As kubectl names it, such as deploy or cm')}
      {field('name', 'Name', 'A part of the name, or of namespace/name')}
      {field('user', 'User', "The whole name, as the cluster's audit log has it")}
      {field('manager', 'Manager', "A part of a field manager, which is a program's name for itself")}
      {field('bundle', 'Bundle', "A bundle's objects, and what they own")}
      <div class="checks" role="group" aria-label="Also show">
        <span class="muted">Also show</span>
        {NOISES.map((noise) => (
          <label>
            <input type="checkbox" checked={included.includes(noise)} onChange={() => toggle(noise)} />
            {NOISE_LABELS[noise]}
          </label>
        ))}
      </div>
      {count > 0 && <button onClick={() => go(NO_FILTERS)}>Clear filters</button>}
    </div>
  );
}

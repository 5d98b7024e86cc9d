import type { VNode } from 'preact';
import { useLayoutEffect, useMemo, useState } from 'preact/hooks';
import { parseRfc3339, rfc3339 } from '../../common/time.ts';
import { formatLocal, parseTime } from '../../common/when.ts';
import { NOISES, type Noise, type ObjectChange } from '../../contract/changes.ts';
import { kubectlKind } from '../format.ts';
import { go, type PageState } from '../view.ts';
import { DEFAULT_SINCE } from './range.ts';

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
function forLink(text: string): string | undefined {
  try {
    return /[:-]/.test(text) ? rfc3339(parseTime(text)) : text === 'now' ? undefined : text;
  } catch {
    return text;
  }
}

function forField(text: string | undefined): string | undefined {
  const time = parseRfc3339(text ?? '');
  return time === undefined ? text?.replace(/^\d+[a-z]+$/, '$& ago') : formatLocal(time);
}

export function TimeControls({ view, onRefresh }: { view: PageState; onRefresh: () => void }): VNode {
  const { since = DEFAULT_SINCE, until } = view;
  const hint = 'Such as 03:00, 2026-12-25 03:00 or 10m ago';
  const set = (change: PageState): void => {
    go(change);
    onRefresh();
  };
  return (
    <>
      <div class="joined" role="group" aria-label="The last">
        {PRESETS.map((last) => (
          <button aria-pressed={since === last && !until} onClick={() => set({ since: last, until: undefined })}>
            {last}
          </button>
        ))}
      </div>
      <Field
        label="From"
        value={forField(since)}
        placeholder="03:00"
        hint={hint}
        onCommit={(text) => set({ since: forLink(text) })}
      />
      <Field
        label="To"
        value={forField(until)}
        placeholder="now"
        hint={hint}
        onCommit={(text) => set({ until: forLink(text) })}
      />
    </>
  );
}

const NO_FILTERS: PageState = { namespace: undefined, kind: undefined, name: undefined, manager: undefined };

export function isFiltered({ namespace, kind, name, manager }: PageState): boolean {
  return [namespace, kind, name, manager].some(Boolean);
}

export function Filters({ view, changes }: { view: PageState; changes: ObjectChange[] }): VNode {
  const seen = useMemo(() => {
    const some = (values: string[]): string[] => [...new Set(values)].slice(0, MOST_SUGGESTIONS).sort();
    return {
      namespace: some(changes.flatMap(({ namespace }) => namespace ?? [])),
      kind: some(changes.map(kubectlKind)),
      name: undefined,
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
  return (
    <div class="bar filters" role="search" aria-label="Filters">
      {field('namespace', 'Namespace')}
      {field('kind', 'Kind', 'As kubectl names it, such as deploy or cm')}
      {field('name', 'Name', 'The whole name')}
      {field('manager', 'Manager', "A field manager is a program's name for itself, not a person")}
      <div class="checks" role="group" aria-label="Also show">
        <span class="muted">Also show</span>
        {NOISES.map((noise) => (
          <label>
            <input type="checkbox" checked={included.includes(noise)} onChange={() => toggle(noise)} />
            {NOISE_LABELS[noise]}
          </label>
        ))}
      </div>
      {isFiltered(view) && <button onClick={() => go(NO_FILTERS)}>Clear filters</button>}
    </div>
  );
}
